//! New arrays.

use kernmill_lang::device_fn::Erased;
use kernmill_lang::number::Wide;

use crate::array::build::handle::validate_shape;
use crate::array::graph::node::NodeOp;
use crate::ops::numbers::{CastIndex, Class, class};
use crate::{Array, Buffer, Device, DeviceFn, Element, Float, Number, Numeric, device_fn};

impl Device {
    /// An array with a copy of `elements`, in row-major order.
    #[track_caller]
    pub fn array<T: Element>(&self, elements: &[T], shape: impl AsRef<[usize]>) -> Array<T> {
        Array::attempt("array", self, &[], || {
            fit(elements.len(), shape.as_ref())?;
            Ok(Array::stored(self.upload_now(elements)?, shape.as_ref()))
        })
    }

    /// An array with no axes. This is how a number or a random key goes into a [`compile`](crate::compile)d
    /// function.
    pub fn scalar<T: Element>(&self, value: T) -> Array<T> {
        Array::constant(self, &[], value)
    }
}

impl<T: Element> Buffer<T> {
    /// Its elements as an array, in row-major order. They are copied only if a
    /// [`Recording`](crate::Recording) uses them, since an array never changes. [`Array::into_buffer`] then
    /// gives this buffer back, and the recording goes on using it.
    #[track_caller]
    pub fn into_array(self, shape: impl AsRef<[usize]>) -> Array<T> {
        Array::attempt("into_array", &self.device().clone(), &[], || {
            fit(self.len(), shape.as_ref())?;
            let rule = "a recording writes it, and arrays are computed at once: use `compile`";
            Ok(Array::stored(self.frozen()?.ok_or(rule)?, shape.as_ref()))
        })
    }
}

fn fit(len: usize, shape: &[usize]) -> Result<(), String> {
    match validate_shape(shape)? {
        wanted if wanted == len => Ok(()),
        wanted => Err(format!("the shape {shape:?} has {wanted} elements, but there are {len}")),
    }
}

impl<T: Element> Array<T> {
    /// Every element is `value`. It takes no memory until it is read.
    #[track_caller]
    pub fn full(device: &Device, shape: impl AsRef<[usize]>, value: T) -> Self {
        Self::attempt("full", device, &[], || {
            Ok(validate_shape(shape.as_ref()).map(|_| Self::constant(device, shape.as_ref(), value))?)
        })
    }

    /// Every byte of every element is zero.
    #[track_caller]
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Self {
        let zero = T::decode(&mut kernmill_lang::data::Reader(&[]));
        Self::attempt("zeros", device, &[], || {
            Ok(validate_shape(shape.as_ref()).map(|_| Self::constant(device, shape.as_ref(), zero))?)
        })
    }

    /// `function` takes a flat index as `index / 4` and `index % 4`.
    pub(super) fn generate(
        device: &Device,
        shape: &[usize],
        function: DeviceFn<fn(usize, usize) -> T>,
    ) -> Self {
        Self::lazy(device, shape, NodeOp::Generate(Erased::new(&function)), [])
    }
}

impl<T: Numeric> Array<T> {
    /// Every element is one.
    #[track_caller]
    pub fn ones(device: &Device, shape: impl AsRef<[usize]>) -> Self {
        Self::attempt("ones", device, &[], || {
            Ok(validate_shape(shape.as_ref())
                .map(|_| Self::constant(device, shape.as_ref(), T::UNITS.0[1]))?)
        })
    }

    /// The identity matrix of this side.
    #[track_caller]
    pub fn eye(device: &Device, side: usize) -> Self {
        let [zero, one] = T::UNITS.0;
        Self::attempt("eye", device, &[], || {
            validate_shape(&[side, side])?;
            let place = Array::<u32>::places(device, &[side]);
            Ok(place.expand_dims(1).zip(
                "eye",
                place,
                device_fn!(|row: u32, column: u32| if row == column { one } else { zero }),
                false,
            ))
        })
    }
}

impl<T: Number> Array<T> {
    /// Each element's own flat index.
    pub(crate) fn places(device: &Device, shape: &[usize]) -> Self {
        Self::generate(
            device,
            shape,
            device_fn!(|vec4: usize, component: usize| (4 * vec4 + component).cast::<T>()),
        )
    }

    /// `start`, `start + step` and so on, up to but not including `stop`.
    #[track_caller]
    pub fn arange(device: &Device, start: T, stop: T, step: T) -> Self {
        Self::attempt("arange", device, &[], || {
            let count = match [start, stop, step].map(T::widen) {
                _ if step == T::ZERO => f64::NAN,
                [Wide::Integer(start), Wide::Integer(stop), Wide::Integer(step)] => {
                    ((stop - start + step - step.signum()) / step) as f64
                }
                _ if size_of::<T>() < 8 => {
                    ((stop.cast::<f32>() - start.cast::<f32>()) / step.cast::<f32>()).ceil().into()
                }
                _ => ((stop.cast::<f64>() - start.cast::<f64>()) / step.cast::<f64>()).ceil(),
            };
            if count.is_nan() {
                return Err(format!(
                    "from {start} to {stop} by {step}: the step must not be zero, nor any of them NaN"
                )
                .into());
            }
            let shape = [count as usize];
            validate_shape(&shape)?;
            Ok(Self::generate(device, &shape, stepping(start, step)))
        })
    }
}

/// An integer's multiple of the step may leave its type, though the sum does not.
fn stepping<T: Number>(start: T, step: T) -> DeviceFn<fn(usize, usize) -> T> {
    macro_rules! within {
        ($ty:ty, |$i:ident| $value:expr) => {
            device_fn!(|vec4: usize, component: usize| {
                let $i = (4 * vec4 + component) as $ty;
                $value.cast::<T>()
            })
        };
    }
    match const { class::<T>() } {
        Class::Integer => within!(u32, |i| start.cast::<u32>().wrapping_add(i.wrapping_mul(step.cast()))),
        Class::WideInteger => within!(u64, |i| start.cast::<u64>().wrapping_add(i.wrapping_mul(step.cast()))),
        Class::Float => within!(f32, |i| i.mul_add(step.cast(), start.cast())),
        Class::WideFloat => within!(f64, |i| i.mul_add(step.cast(), start.cast())),
    }
}

impl<T: Float> Array<T> {
    /// The frequency of each element of an [`fft`](Array::fft) of `len` samples that are `spacing` apart, in cycles for each unit.
    #[track_caller]
    pub fn fftfreq(device: &Device, len: usize, spacing: f64) -> Self {
        Self::frequencies("fftfreq", device, [len, len, len.div_ceil(2)], spacing)
    }

    /// The same for an [`rfft`](Array::rfft), which has `len / 2 + 1`.
    #[track_caller]
    pub fn rfftfreq(device: &Device, len: usize, spacing: f64) -> Self {
        Self::frequencies("rfftfreq", device, [len, len / 2 + 1, len / 2 + 1], spacing)
    }

    /// `count` frequencies of `len` samples, of which those from `first_negative` on are negative.
    #[track_caller]
    fn frequencies(
        name: &'static str,
        device: &Device,
        [len, count, first_negative]: [usize; 3],
        spacing: f64,
    ) -> Self {
        let unit: T::Working = (len as f64 * spacing).recip().cast();
        let frequency = device_fn!(|vec4: usize, component: usize| {
            let k = 4 * vec4 + component;
            let cycles =
                if k < first_negative { k.cast::<T::Working>() } else { -(len - k).cast::<T::Working>() };
            (cycles * unit).cast::<T>()
        });
        Self::attempt(name, device, &[], || match unit.is_finite() {
            true => Ok(validate_shape(&[count]).map(|_| Self::generate(device, &[count], frequency))?),
            false => Err(format!("{len} samples that are {spacing} apart have no frequencies").into()),
        })
    }

    /// `count` evenly spaced numbers from `start` to `stop`, both of which are exact.
    #[track_caller]
    pub fn linspace(device: &Device, start: T, stop: T, count: usize) -> Self {
        let last = count.saturating_sub(1).max(1);
        let [from, to] = [start, stop].map(Number::cast::<f64>);
        let gaps = last as f64;
        // The span may overflow where neither end does.
        let step = if (to - from).is_finite() { (to - from) / gaps } else { to / gaps - from / gaps };
        let step: T::Working = if count > 2 { step } else { 0.0 }.cast();
        let function = device_fn!(|vec4: usize, component: usize| {
            let i = 4 * vec4 + component;
            // Each half counts from its own end.
            let (end, steps) = if i <= last / 2 {
                (start, i.cast::<T::Working>())
            } else {
                (stop, -(last - i).cast::<T::Working>())
            };
            (end.cast::<T::Working>() + steps * step).cast::<T>()
        });
        Self::attempt("linspace", device, &[], || {
            Ok(validate_shape(&[count]).map(|_| Self::generate(device, &[count], function))?)
        })
    }
}
