//! Scatter-add, by atomics.
//!
//! Narrow types are added in 32 bits. Atomics on one place take turns, so with many values a workgroup first adds up those
//! that go to the same place, in a small hash table. Many `f32`s may still go to one, so those get a compensated sum, whose
//! error term is atomic too.

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::data::Data;

use super::fixed_point;
use crate::array::graph::primitive::{PrimitiveLaunch, Updating};
use crate::{
    Array, Atomic, AtomicNumber, Grid, Integer, Number, Result, Slice, device, kernel, thread, workgroup,
};

/// So many `f32`s can be added one by one, and lose at most 2⁻¹⁴ of the sum of their magnitudes.
const SHORT_CHAIN: usize = 1 << 10;
const NEGLIGIBLE: f32 = 1.0 / (1 << 14) as f32;
/// How many places a workgroup's table holds.
const SLOTS: usize = 1 << 10;
/// The most values that one workgroup takes.
const LONGEST_TILE: usize = 1 << 14;

/// Gives `$body`, in which `$named` is the type that holds a `$ty` in an atomic.
macro_rules! as_atomic {
    ($ty:ty, |$named:ident| $body:expr) => {
        as_atomic!($ty, $named, $body; U32 u32, I32 i32, F32 f32, U64 u64, I64 i64)
    };
    ($ty:ty, $named:ident, $body:expr; $($scalar:ident $atomic:ty),*) => {
        $(if const { matches!(<$ty as crate::Numeric>::Wide::TYPE, Type::Scalar(Scalar::$scalar)) } {
            type $named = $atomic;
            $body
        } else)* {
            type $named = f64;
            $body
        }
    };
}

/// A copy of `base` with each of `values` added at its flat index in `places`.
pub fn added<T: Number, P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T> {
    let is_f32 = const { matches!(T::Wide::TYPE, Type::Scalar(Scalar::F32)) };
    match is_f32 && fixed_point::suits(base.device(), places.len()) {
        true => fixed_point::added(&base.cast(), places, &values.cast()).cast(),
        false => by_atomics(base, places, values),
    }
}

pub fn by_atomics<T: Number, P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T> {
    as_atomic!(T, |W| {
        let inputs = [&base.cast::<W>().node, &places.node, &values.cast::<W>().node];
        let add =
            |call: &PrimitiveLaunch| launch::<P, W>(&call.input(1)?, &call.input(2)?, &mut call.output(0));
        Array::<W>::from_primitive("scatter_add", &inputs, base.shape(), Updating(add)).cast()
    })
}

fn launch<P: Integer, W: Addend>(places: &Slice<P>, values: &Slice<W>, sums: &mut Slice<W>) -> Result<()> {
    if places.len() <= SHORT_CHAIN {
        return add_each(places, values, sums).launch(places.len());
    }
    let is_compensated = const { matches!(W::TYPE, Type::Scalar(Scalar::F32)) };
    let mut lost = sums.device().zeros(if is_compensated { sums.len() } else { 0 })?;
    let tile_len = (places.len() / 1024).next_power_of_two().clamp(SLOTS, LONGEST_TILE);
    add_by_tiles(places, values, tile_len, is_compensated, sums, &mut lost)
        .launch(Grid::workgroups(places.len().div_ceil(tile_len)))?;
    restore(&lost, sums).launch(lost.len())
}

#[device]
trait Addend: AtomicNumber {
    /// Adds it to one of the `sums`. What is rounded away may go to the same place of `lost`.
    fn add_to(self, sums: &[Atomic<Self>], _lost: &[Atomic<Self>], place: usize) {
        sums[place].fetch_add(self);
    }
}

macro_rules! plain_addends {
    ($($ty:ty),*) => {$(
        #[device]
        impl Addend for $ty {}
    )*};
}

plain_addends!(u32, i32, u64, i64, f64);

/// Without compensation, a sum of ones would stop at 2²⁴.
#[device]
impl Addend for f32 {
    fn add_to(self, sums: &[Atomic<f32>], lost: &[Atomic<f32>], place: usize) {
        let mut addend = self;
        loop {
            let before = sums[place].fetch_add(addend);
            // This is exact where the sum is the greater, and elsewhere too little is lost to matter.
            let error = addend - ((before + addend) - before);
            if !error.is_finite() || error.abs() <= NEGLIGIBLE * addend.abs() {
                break;
            }
            if lost[place].fetch_add(error).abs() < SHORT_CHAIN as f32 * addend.abs() {
                break;
            }
            // What was lost has grown long itself, and large enough for the sum to notice.
            addend = lost[place].swap(0.0);
        }
    }
}

#[kernel]
fn add_each<P: Integer, W: AtomicNumber>(places: &[P], values: &[W], sums: &[Atomic<W>]) {
    let i = thread::index();
    sums[places[i].cast::<usize>()].fetch_add(values[i]);
}

/// The first place that asks for a slot keeps it, and a frequent place is likely to be the first. Any other adds to `sums` directly.
#[kernel(workgroup = 256)]
fn add_by_tiles<P: Integer, W: Addend>(
    places: &[P],
    values: &[W],
    tile_len: usize,
    #[constant] is_compensated: bool,
    sums: &[Atomic<W>],
    lost: &[Atomic<W>],
) {
    // Each is one more than its place, or zero while the slot is free.
    let owners = workgroup::shared::<[Atomic<u32>; SLOTS]>();
    let own_sums = workgroup::shared::<[Atomic<W>; SLOTS]>();
    let own_lost = workgroup::shared::<[Atomic<W>; SLOTS]>();
    let thread = workgroup::thread_index();
    for slot in (thread..SLOTS).step_by(256) {
        // Only this zero changes nothing that it is added to.
        own_sums[slot].store((-0.0f32).cast::<W>());
    }
    workgroup::barrier();
    let first = workgroup::index() * tile_len;
    for at in (first + thread..places.len().min(first + tile_len)).step_by(256) {
        let place = places[at].cast::<usize>();
        let name = (place as u32).wrapping_add(1);
        let slot = (name.wrapping_mul(0x9E37_79B9) >> (32 - SLOTS.ilog2())) as usize;
        let mut owner = owners[slot].load();
        let has_name = place < u32::MAX as usize;
        if owner == 0 && has_name {
            owner = owners[slot].compare_and_swap(0, name);
        }
        if has_name && (owner == 0 || owner == name) {
            values[at].add_to(own_sums, own_lost, slot);
        } else {
            values[at].add_to(sums, lost, place);
        }
    }
    workgroup::barrier();
    for slot in (thread..SLOTS).step_by(256) {
        if let Some(place) = owners[slot].load().checked_sub(1) {
            let rest = if is_compensated { own_lost[slot].load() } else { W::ZERO };
            with_rest(own_sums[slot].load(), rest).add_to(sums, lost, place as usize);
        }
    }
}

/// Adding a zero would change a sum of -0, which in a gradient marks an element that is left out.
#[device]
fn with_rest<W: Number>(sum: W, rest: W) -> W {
    if rest == W::ZERO { sum } else { sum + rest }
}

#[kernel]
fn restore<W: Number>(lost: &[W], sums: &mut [W]) {
    let i = thread::index();
    sums[i] = with_rest(sums[i], lost[i]);
}
