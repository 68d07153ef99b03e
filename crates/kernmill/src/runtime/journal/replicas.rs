//! Replicas of a shadow, among which an adjoint kernel spreads its additions.
//!
//! On a GPU they keep threads from crowding on a small buffer. On a CPU, where an atomic costs as much as a hundred vector lanes of
//! arithmetic, each core has one of its own if there is room.

use kernmill_compiler::target::TargetSpec;
use kernmill_lang::abi::types::Scalar;

use super::floats::FloatLayout;
use crate::backend::parallel;
use crate::{Buffer, Float, Result, Slice, kernel, thread};

/// The replicas of one shadow have no more scalars than this in all, unless they are for a few cores.
const MOST_SCALARS: usize = 1 << 21;
const FEW_CORES: usize = 8;
const MOST_REPLICAS: usize = 256;
/// There is a replica for so many threads that add to each scalar.
const THREADS_PER_REPLICA: usize = 4;
/// Where lanes have summed their terms, a loop has every subgroup add to the same elements at about the same time.
const REPLICAS_FOR_SUBGROUPS: usize = 16;

/// Whether each core is to have a replica of this buffer's shadow.
pub fn suit_cores(buffer: &Slice<u8>, layout: FloatLayout) -> bool {
    let device = buffer.device();
    let fits = |scalar: Scalar| {
        let bytes = parallel::threads().next_power_of_two() * buffer.len() * layout.scale();
        bytes / scalar.size() <= MOST_SCALARS
            || parallel::threads() <= FEW_CORES
                && bytes as u64 <= (1 << 31).min(device.limits().buffer_bytes() / 8)
    };
    device.info().target == TargetSpec::Native && layout.shadow_scalar().is_some_and(fits)
}

/// Who adds to a shadow.
#[derive(Clone, Copy)]
pub enum Adders {
    Cores,
    Threads(usize),
    /// So many threads, whose lanes sum their terms first.
    Subgroups(usize),
}

pub struct Replicas {
    pub bytes: Buffer<u8>,
    pub count: usize,
    /// The scalars of each, which are a multiple of four.
    pub len: usize,
    scalar: Scalar,
}

impl Replicas {
    /// `None` if the shadow itself will do.
    pub fn of(shadow: &Slice<u8>, layout: FloatLayout, adders: Adders) -> Result<Option<Self>> {
        let Some(scalar) = layout.shadow_scalar().filter(|_| !shadow.is_empty()) else { return Ok(None) };
        let len = (shadow.len() / scalar.size()).next_multiple_of(4);
        let within_limits = |count: usize| count.min(MOST_REPLICAS).min(MOST_SCALARS / len);
        let count = match adders {
            Adders::Cores => parallel::threads().next_power_of_two(),
            Adders::Threads(threads) => within_limits(threads / THREADS_PER_REPLICA / len),
            Adders::Subgroups(threads) => within_limits(
                (threads / THREADS_PER_REPLICA / len).max(REPLICAS_FOR_SUBGROUPS.min(threads / 32)),
            ),
        };
        if count < 2 {
            return Ok(None);
        }
        let count = 1 << count.ilog2();
        let mut bytes = shadow.device().allocate(count * len * scalar.size())?;
        FloatLayout::All(scalar).mark(&mut bytes)?;
        Ok(Some(Self { bytes, count, len, scalar }))
    }

    pub fn add_to(&self, shadow: &mut Slice<u8>) -> Result<()> {
        let Self { ref bytes, count, .. } = *self;
        match self.scalar {
            Scalar::F64 => {
                add_replicas::<f64>(&bytes.reinterpret(), count, &mut shadow.reinterpret_mut()).launch_each()
            }
            _ => {
                add_replicas::<f32>(&bytes.reinterpret(), count, &mut shadow.reinterpret_mut()).launch_each()
            }
        }
    }
}

#[kernel]
fn add_replicas<T: Float>(replicas: &[T], count: usize, shadow: &mut [T]) {
    let i = thread::index();
    let mut sum = shadow[i];
    for replica in 0..count {
        sum += replicas[replica * (replicas.len() / count) + i];
    }
    shadow[i] = sum;
}
