//! Threads of a workgroup that run in step and can exchange values without memory. CUDA calls them a warp.
//!
//! They need `Feature::Subgroups`. A subgroup has from 4 to 128 threads, as the device chooses; a workgroup's last
//! may have fewer. On every device, the workgroup's thread `t` is thread `t % size()` of subgroup `t / size()`.
//!
//! Like a barrier, each exchange must be reached by the whole workgroup together. These functions
//! mean something only in a kernel, and panic on the host.
//!
//! ```
//! # use kernmill::prelude::*;
//! #[kernel(workgroup = 128)]
//! fn add_up(x: &[u32], total: &[Atomic<u32>]) {
//!     let part = subgroup::sum(x[thread::index()]);
//!     if subgroup::thread_index() == 0 {
//!         total[0].fetch_add(part);
//!     }
//! }
//!
//! let device = Device::best_with(Feature::Subgroups)?;
//! let x = device.upload(&[2u32; 128])?;
//! let mut total = device.zeros::<u32>(1)?;
//! add_up(&x, &mut total).launch(Grid::workgroups(1))?;
//! assert_eq!(total.read()?, [256]);
//! # Ok::<(), kernmill::Error>(())
//! ```

use kernmill_macros::device;

use crate::abi::built_in::intrinsics;
use crate::data::Data;
use crate::number::Number;
use crate::workgroup;

intrinsics! {
    /// How many threads a whole subgroup has. It is a power of two.
    Thread::SubgroupSize:
    pub fn subgroup::size[]() -> usize;

    /// The thread's place in its subgroup, which is its *lane*.
    Thread::Lane:
    pub fn subgroup::thread_index[]() -> usize;

    /// One bit for each thread of the subgroup, set if it passed `true`. Thread `t` has bit `t % 32`
    /// of word `t / 32`.
    Thread::Ballot:
    pub fn subgroup::ballot[](vote: bool) -> [u32; 4];

    /// The `value` of thread `from`, which is below `size()`. It is unspecified if there is none.
    Thread::Shuffle:
    pub(crate) fn subgroup::exchange[T: Data](value: T, from: usize) -> T;
}

/// The subgroup's place in its workgroup.
#[device]
pub fn index() -> usize {
    // `passes::lanes` makes this so where the device does not promise it.
    workgroup::thread_index() / size()
}

/// How many subgroups a workgroup has.
#[device]
pub fn count() -> usize {
    workgroup_threads().div_ceil(size())
}

#[device]
fn workgroup_threads() -> usize {
    let [x, y, z] = workgroup::size();
    x * y * z
}

/// How many threads this subgroup has.
#[device]
fn threads() -> usize {
    let total = workgroup_threads();
    // The first test is known when the kernel is compiled, which the size is not.
    if total.is_multiple_of(128) || total.is_multiple_of(size()) {
        size()
    } else {
        size().min(total - index() * size())
    }
}

/// The `value` of the subgroup's thread `from`. It is a fault if there is no such thread.
#[device]
#[track_caller]
pub fn shuffle<T: Data>(value: T, from: usize) -> T {
    assert!(from < threads(), "the subgroup has {} threads, but the shuffle reads thread {from}", threads());
    exchange(value, from & (size() - 1))
}

/// `op` over the values of this thread and those before it, in order. `op` must be associative.
#[device]
#[track_caller]
pub fn scan<T: Data>(mut value: T, op: impl Fn(T, T) -> T) -> T {
    // Seven doublings cover the largest subgroup, of 128 threads.
    #[unroll]
    for level in 0..7 {
        let distance = 1 << level;
        if distance < size() {
            let earlier = exchange(value, thread_index().saturating_sub(distance));
            if thread_index() >= distance {
                value = op(earlier, value);
            }
        }
    }
    value
}

/// `op` over the values of the whole subgroup, in order. `op` must be associative.
#[device]
#[track_caller]
pub fn reduce<T: Data>(value: T, op: impl Fn(T, T) -> T) -> T {
    exchange(scan(value, op), threads() - 1)
}

/// The sum of the subgroup's values.
#[device]
#[track_caller]
pub fn sum<T: Number>(value: T) -> T {
    reduce(value, |a, b| a + b)
}

/// The least of the subgroup's values.
#[device]
#[track_caller]
pub fn min<T: Number>(value: T) -> T {
    reduce(value, |a, b| a.min(b))
}

/// The greatest of the subgroup's values.
#[device]
#[track_caller]
pub fn max<T: Number>(value: T) -> T {
    reduce(value, |a, b| a.max(b))
}

/// The sum of the values of this thread and those before it.
#[device]
#[track_caller]
pub fn inclusive_sum<T: Number>(value: T) -> T {
    scan(value, |a, b| a + b)
}

/// The sum of the values of the threads before this one.
#[device]
#[track_caller]
pub fn exclusive_sum<T: Number>(value: T) -> T {
    let earlier = exchange(inclusive_sum(value), thread_index().saturating_sub(1));
    if thread_index() == 0 { T::ZERO } else { earlier }
}

/// Whether any thread of the subgroup passed `true`.
#[device]
#[track_caller]
pub fn any(vote: bool) -> bool {
    ballot(vote) != [0; 4]
}

/// Whether every thread of the subgroup passed `true`.
#[device]
#[track_caller]
pub fn all(vote: bool) -> bool {
    !any(!vote)
}
