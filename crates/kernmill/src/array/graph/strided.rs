//! Index arithmetic: every view is one of these.

use smallvec::SmallVec;

pub type Dims = SmallVec<[usize; 4]>;
pub type Strides = SmallVec<[i64; 4]>;

/// Takes a position to a flat, row-major index: the offset, plus each coordinate times its stride.
/// An axis of one element has the stride 0, as has any beyond the end of the list.
#[derive(Clone, Debug, Default)]
pub struct Strided {
    pub offset: i64,
    pub strides: Strides,
}

impl PartialEq for Strided {
    fn eq(&self, other: &Self) -> bool {
        let axes = self.strides.len().max(other.strides.len());
        self.offset == other.offset && (0..axes).all(|axis| self.stride(axis) == other.stride(axis))
    }
}

impl Strided {
    /// The position's own flat index.
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides = Strides::from_elem(0, shape.len());
        let mut stride = 1i64;
        for (axis, &len) in shape.iter().enumerate().rev().filter(|&(_, &len)| len > 1) {
            strides[axis] = stride;
            stride *= len as i64;
        }
        Self { offset: 0, strides }
    }

    pub fn stride(&self, axis: usize) -> i64 {
        self.strides.get(axis).copied().unwrap_or(0)
    }

    /// This map, over positions within `shape`, followed by `view`, if the two together are strided.
    ///
    /// Think of a flat index as a number whose digits are its coordinates in the view's shape. The two
    /// compose unless some step of this map carries from one digit into the next.
    pub fn then(&self, shape: &[usize], view: &StridedView) -> Option<Self> {
        let digits = |mut number: i64| {
            let mut digits = Strides::from_elem(0, view.shape.len());
            for (digit, &len) in digits.iter_mut().zip(&view.shape).rev() {
                *digit = number % len as i64;
                number /= len as i64;
            }
            (number == 0).then_some(digits)
        };
        let place = |digits: &[i64]| {
            digits.iter().zip(&view.map.strides).map(|(digit, stride)| digit * stride).sum::<i64>()
        };
        let start = digits(self.offset)?;
        let mut least = start.clone();
        let mut greatest = start.clone();
        let mut strides = Strides::new();
        for (&stride, &len) in self.strides.iter().zip(shape) {
            let step = digits(stride)?;
            let end = if stride > 0 { &mut greatest } else { &mut least };
            end.iter_mut().zip(&step).for_each(|(end, step)| *end += step * (len as i64 - 1));
            strides.push(place(&step));
        }
        let inside =
            view.shape.iter().enumerate().all(|(axis, &len)| least[axis] >= 0 && greatest[axis] < len as i64);
        inside.then(|| Self { offset: view.map.offset + place(&start), strides })
    }
}

/// Takes a flat index within `shape` to another.
#[derive(Clone, Debug, PartialEq)]
pub struct StridedView {
    pub shape: Dims,
    pub map: Strided,
}

impl StridedView {
    /// It keeps as few axes as it can, so that more of them compose.
    pub fn new(shape: &[usize], map: &Strided) -> Self {
        let mut view =
            Self { shape: Dims::new(), map: Strided { offset: map.offset, strides: Strides::new() } };
        for (axis, &len) in shape.iter().enumerate().filter(|&(_, &len)| len > 1) {
            match (view.shape.last_mut(), view.map.strides.last_mut()) {
                (Some(outer), Some(stride)) if *stride == map.stride(axis) * len as i64 => {
                    *outer *= len;
                    *stride = map.stride(axis);
                }
                _ => {
                    view.shape.push(len);
                    view.map.strides.push(map.stride(axis));
                }
            }
        }
        view
    }

    /// Whether it keeps each of `len` elements in its place.
    pub fn is_identity(&self, len: usize) -> bool {
        self.map.offset == 0
            && self.shape.iter().product::<usize>() == len
            && self.map.strides.iter().all(|&stride| stride == 1)
            && self.shape.len() <= 1
    }
}
