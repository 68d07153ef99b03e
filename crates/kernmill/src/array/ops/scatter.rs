//! Scatter-add, by atomics.
//!
//! Narrow types are added in 32 bits, and `f64` by a compare-and-swap loop. Many `f32`s may go to one place,
//! so those get a compensated sum, whose error term is atomic too.

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::data::Data;

use crate::{Array, Atomic, Integer, Number, Slice, kernel, thread};

/// So many `f32`s can be added one by one, and lose at most 2⁻¹⁴ of the sum of their magnitudes.
const SHORT_CHAIN: usize = 1 << 10;
const NEGLIGIBLE: f32 = 1.0 / (1 << 14) as f32;

/// A copy of `base` with each of `values` added at its flat index in `places`.
pub fn added<T: Number, P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T> {
    if const { matches!(T::Wide::TYPE, Type::Scalar(Scalar::F32)) } && places.len() > SHORT_CHAIN {
        return compensated(&base.cast(), places, &values.cast()).cast();
    }
    macro_rules! atomically {
        ($($ty:ty: $scalar:ident),*) => {$(
            if const { matches!(T::Wide::TYPE, Type::Scalar(Scalar::$scalar)) } {
                return within::<T, P, $ty>(base, places, values, |places, values, sums| {
                    add(places, values, sums).launch(places.len())
                });
            }
        )*};
    }
    atomically!(u32: U32, i32: I32, f32: F32, u64: U64, i64: I64);
    within(base, places, values, |places, values, sums| {
        add_doubles(places, values, &mut sums.reinterpret_mut()).launch(places.len())
    })
}

/// Adds in `W`, for which `launch` has a kernel.
fn within<T: Number, P: Integer, W: Number>(
    base: &Array<T>,
    places: &Array<P>,
    values: &Array<T>,
    launch: Adder<P, W>,
) -> Array<T> {
    let inputs = (&base.cast(), places, &values.cast());
    let sums = Array::filled("scatter_add", inputs, base.shape(), move |(base, places, values), sums| {
        sums.copy_from(base).and_then(|()| launch(places, values, sums))
    });
    sums.cast()
}

/// Beside each sum it keeps what was rounded away, or a sum of ones would stop at 2²⁴.
fn compensated<P: Integer>(base: &Array<f32>, places: &Array<P>, values: &Array<f32>) -> Array<f32> {
    Array::filled("scatter_add", (base, places, values), base.shape(), |(base, places, values), sums| {
        let mut lost = sums.device().zeros(sums.len())?;
        sums.copy_from(base)?;
        add_compensated(places, values, sums, &mut lost).launch(places.len())?;
        restore(&lost, sums).launch_each()
    })
}

#[kernel]
fn add_compensated<P: Integer>(places: &[P], values: &[f32], sums: &[Atomic<f32>], lost: &[Atomic<f32>]) {
    let place = places[thread::index()].cast::<usize>();
    let mut addend = values[thread::index()];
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

#[kernel]
fn restore(lost: &[f32], sums: &mut [f32]) {
    let i = thread::index();
    // Adding a zero would change a sum of -0, which in a gradient marks an element that is left out.
    sums[i] = if lost[i] == 0.0 { sums[i] } else { sums[i] + lost[i] };
}

type Adder<P, W> = fn(&Slice<P>, &Slice<W>, &mut Slice<W>) -> crate::Result<()>;

#[kernel]
fn add<P: Integer, T: kernmill_lang::atomic::AtomicNumber>(places: &[P], values: &[T], sums: &[Atomic<T>]) {
    let i = thread::index();
    sums[places[i].cast::<usize>()].fetch_add(values[i]);
}

#[kernel]
fn add_doubles<P: Integer>(places: &[P], values: &[f64], sums: &[Atomic<u64>]) {
    let i = thread::index();
    let sum = &sums[places[i].cast::<usize>()];
    let mut seen = sum.load();
    loop {
        let found = sum.compare_and_swap(seen, (f64::from_bits(seen) + values[i]).to_bits());
        if found == seen {
            break;
        }
        seen = found;
    }
}
