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
pub struct Reducer(Scalar, Reduction);

/// The numbers that an element is made of.
#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    fn of(element: ElementType) -> Option<Self> {
        let candidates = [
            (element.is_made_of::<bool>(), Self::Bool),
            (element.is_made_of::<u8>(), Self::U8),
            (element.is_made_of::<i8>(), Self::I8),
            (element.is_made_of::<u16>(), Self::U16),
            (element.is_made_of::<i16>(), Self::I16),
            (element.is_made_of::<u32>(), Self::U32),
            (element.is_made_of::<i32>(), Self::I32),
            (element.is_made_of::<u64>(), Self::U64),
            (element.is_made_of::<i64>(), Self::I64),
            (element.is_made_of::<f16>(), Self::F16),
            (element.is_made_of::<bf16>(), Self::Bf16),
            (element.is_made_of::<f32>(), Self::F32),
            (element.is_made_of::<f64>(), Self::F64),
        ];
        candidates.into_iter().find_map(|(matches, scalar)| matches.then_some(scalar))
    }

    fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

impl Reducer {
    pub fn new(element: ElementType, reduction: Reduction) -> Result<Self> {
        let suits = |scalar: &Scalar| match reduction {
            Reduction::Sum => *scalar != Scalar::Bool,
            Reduction::Mean => scalar.is_float(),
            Reduction::Min | Reduction::Max => !element.is_complex(),
        };
        let scalar = Scalar::of(element).filter(suits);
        let message =
            || format!("all_reduce: `{element}` has no `{reduction:?}`: cast it to a type that has");
        scalar
            .map(|scalar| Self(scalar, reduction))
            .ok_or_else(|| Error::new(ErrorKind::InvalidArgument, message()))
    }

    pub fn run(&self, ranks: &SimpleCommunicator, bytes: &mut [u8]) {
        let (Self(scalar, reduction), count) = (*self, ranks.size());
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
        match scalar {
            Scalar::F16 => floats!(u16, f32, |x| f16::from_bits(x).to_f32(), |x| f16::from_f32(x).to_bits()),
            Scalar::Bf16 => {
                floats!(u16, f32, |x| bf16::from_bits(x).to_f32(), |x| bf16::from_f32(x).to_bits())
            }
            Scalar::F32 if reduction == Reduction::Sum => job.plainly::<f32>(),
            Scalar::F64 if reduction == Reduction::Sum => job.plainly::<f64>(),
            Scalar::F32 => floats!(f32, f32, f32::from, f32::from),
            Scalar::F64 => floats!(f64, f64, f64::from, f64::from),
            // Open MPI's vector code saturates sums of 8 and 16 bits.
            Scalar::Bool | Scalar::U8 => job.through::<u8, u32>(u32::from, |wide| wide as u8),
            Scalar::I8 => job.through::<i8, i32>(i32::from, |wide| wide as i8),
            Scalar::U16 => job.through::<u16, u32>(u32::from, |wide| wide as u16),
            Scalar::I16 => job.through::<i16, i32>(i32::from, |wide| wide as i16),
            // MPICH 4.0 compares unsigned integers as signed. With the top bit flipped, signed ones have their order.
            Scalar::U32 if reduction != Reduction::Sum => {
                job.through::<i32, i32>(|bits| bits ^ i32::MIN, |key| key ^ i32::MIN)
            }
            Scalar::U64 if reduction != Reduction::Sum => {
                job.through::<i64, i64>(|bits| bits ^ i64::MIN, |key| key ^ i64::MIN)
            }
            Scalar::U32 => job.plainly::<u32>(),
            Scalar::I32 => job.plainly::<i32>(),
            Scalar::U64 => job.plainly::<u64>(),
            Scalar::I64 => job.plainly::<i64>(),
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
        let (mut own, mut all) = (vec![], vec![]);
        for part in Self::parts::<T>(self.ranks, self.bytes) {
            own.clear();
            own.extend(part.iter().map(|&element| widen(element)));
            all.resize(part.len(), W::zeroed());
            self.ranks.all_reduce_into(&own[..], &mut all[..], self.operation);
            part.iter_mut().zip(&all).for_each(|(element, &wide)| *element = narrow(wide));
        }
    }
}
