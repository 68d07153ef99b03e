//! Combining elements with Rust's meaning, by the types and operations on which MPIs agree.

use bytemuck::Pod;
use kernmill::untyped::ElementType;
use kernmill::{Error, ErrorKind, Result, bf16, f16};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// A reduction goes in parts of about this many bytes for each rank, which stay in the cache.
const PART: usize = 256 << 10;

/// How [`Group::all_reduce`](crate::Group::all_reduce) combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Of numbers, complex ones too. Integers wrap as `+` of arrays does, and `f16` and `bf16` are added in `f32`.
    Sum,
    /// Of floats, complex ones too.
    Mean,
    /// Of real numbers or `bool`s. It is NaN if any is.
    Min,
    /// As `Min`.
    Max,
}

#[derive(Clone, Copy)]
pub struct Reducer {
    element: ElementType,
    reduction: Reduction,
}

/// Whether the element is made of any of these types.
macro_rules! is_made_of {
    ($element:expr, $($ty:ty),*) => { $($element.is_made_of::<$ty>())||* };
}

impl Reducer {
    pub fn new(element: ElementType, reduction: Reduction) -> Result<Self> {
        let is_float = is_made_of!(element, f16, bf16, f32, f64);
        let is_number = is_float || is_made_of!(element, u8, i8, u16, i16, u32, i32, u64, i64);
        let suits = match reduction {
            Reduction::Sum => is_number,
            Reduction::Mean => is_float,
            Reduction::Min | Reduction::Max => {
                is_number && !element.is_complex() || element.is_made_of::<bool>()
            }
        };
        if !suits {
            let message =
                format!("all_reduce: `{element}` has no `{reduction:?}`: cast it to a type that has");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self { element, reduction })
    }

    pub fn run(&self, ranks: &SimpleCommunicator, bytes: &mut [u8]) {
        let Self { element, reduction } = *self;
        let count = ranks.size();
        let operation = match reduction {
            Reduction::Sum | Reduction::Mean => SystemOperation::sum(),
            Reduction::Min => SystemOperation::min(),
            Reduction::Max => SystemOperation::max(),
        };
        let job = Job { ranks, operation, bytes };
        // MPI leaves open what a NaN does to `min` and `max`, so those go by integers in the floats' order.
        let nan = if reduction == Reduction::Min { i64::MIN } else { i64::MAX };
        let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
        let key = |x: f64| if x.is_nan() { nan } else { flip(x.to_bits() as i64) };
        let value = |key: i64| f64::from_bits(flip(key) as u64);
        macro_rules! floats {
            ($bits:ty, $wide:ty, $widen:expr, $narrow:expr) => {
                match reduction {
                    Reduction::Sum => job.through::<$bits, $wide>($widen, $narrow),
                    Reduction::Mean => {
                        job.through::<$bits, $wide>($widen, |sum| $narrow(sum / count as $wide))
                    }
                    _ => job
                        .through::<$bits, i64>(|x| key($widen(x).into()), |key| $narrow(value(key) as $wide)),
                }
            };
        }
        match element {
            _ if element.is_made_of::<f16>() => {
                floats!(u16, f32, |x| f16::from_bits(x).to_f32(), |x| f16::from_f32(x).to_bits())
            }
            _ if element.is_made_of::<bf16>() => {
                floats!(u16, f32, |x| bf16::from_bits(x).to_f32(), |x| bf16::from_f32(x).to_bits())
            }
            _ if element.is_made_of::<f32>() && reduction == Reduction::Sum => job.plainly::<f32>(),
            _ if element.is_made_of::<f64>() && reduction == Reduction::Sum => job.plainly::<f64>(),
            _ if element.is_made_of::<f32>() => floats!(f32, f32, f32::from, f32::from),
            _ if element.is_made_of::<f64>() => floats!(f64, f64, f64::from, f64::from),
            // Open MPI's vector code saturates sums of 8 and 16 bits.
            _ if is_made_of!(element, bool, u8) => job.through::<u8, u32>(u32::from, |wide| wide as u8),
            _ if element.is_made_of::<i8>() => job.through::<i8, i32>(i32::from, |wide| wide as i8),
            _ if element.is_made_of::<u16>() => job.through::<u16, u32>(u32::from, |wide| wide as u16),
            _ if element.is_made_of::<i16>() => job.through::<i16, i32>(i32::from, |wide| wide as i16),
            // MPICH 4.0 compares unsigned integers as signed. With the top bit flipped, signed ones have their order.
            _ if element.is_made_of::<u32>() && reduction != Reduction::Sum => {
                job.through::<i32, i32>(|bits| bits ^ i32::MIN, |key| key ^ i32::MIN)
            }
            _ if element.is_made_of::<u64>() && reduction != Reduction::Sum => {
                job.through::<i64, i64>(|bits| bits ^ i64::MIN, |key| key ^ i64::MIN)
            }
            _ if element.is_made_of::<u32>() => job.plainly::<u32>(),
            _ if element.is_made_of::<i32>() => job.plainly::<i32>(),
            _ if element.is_made_of::<u64>() => job.plainly::<u64>(),
            // `new` has refused all else but `i64`.
            _ => job.plainly::<i64>(),
        }
    }
}

struct Job<'a> {
    ranks: &'a SimpleCommunicator,
    operation: SystemOperation,
    /// They are aligned for their elements.
    bytes: &'a mut [u8],
}

impl<'a> Job<'a> {
    fn parts<T: Pod>(
        ranks: &SimpleCommunicator,
        bytes: &'a mut [u8],
    ) -> impl Iterator<Item = &'a mut [T]> + use<'a, T> {
        bytes.chunks_mut(PART * (ranks.size() as usize).min(1024)).map(bytemuck::cast_slice_mut)
    }

    fn plainly<T: Pod + Equivalence>(self) {
        let mut own = vec![];
        for part in Self::parts::<T>(self.ranks, self.bytes) {
            part.clone_into(&mut own);
            self.ranks.all_reduce_into(&own[..], part, self.operation);
        }
    }

    fn through<T: Pod, W: Pod + Equivalence>(self, widen: impl Fn(T) -> W, narrow: impl Fn(W) -> T) {
        let mut own = vec![];
        let mut all = vec![];
        for part in Self::parts::<T>(self.ranks, self.bytes) {
            own.clear();
            own.extend(part.iter().map(|&element| widen(element)));
            all.resize(part.len(), W::zeroed());
            self.ranks.all_reduce_into(&own[..], &mut all[..], self.operation);
            part.iter_mut().zip(&all).for_each(|(element, &wide)| *element = narrow(wide));
        }
    }
}
