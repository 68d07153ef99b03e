//! Scatters in which each place ends with one of its values: the last, the least or the greatest.

use crate::array::graph::primitive::{PrimitiveLaunch, Updating};
use crate::array::map;
use crate::ops::numbers::{Class, Unordered, class, is_integer};
use crate::{Array, Atomic, AtomicNumber, Element, Integer, Number, device, device_fn, kernel, thread};

/// Each place first learns the number of its last value, and then gathers that. So an element is never torn, and the result is the
/// same in every run.
pub fn last<T: Element, P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T> {
    base.then("scatter", || match places.len() {
        0 => Ok(base.clone()),
        len if len >= u32::MAX as usize => Err("the values are beyond the limit of 2^32".into()),
        _ => {
            let counts = Array::<u32>::filled("scatter", places, base.shape(), |places, counts| {
                counts.clear()?;
                count_to_last(places, counts).launch(places.len())
            });
            Ok(counts.equal(0).select(base, values.fetched(&(counts.fmax(1) - 1))))
        }
    })
}

/// Later values start first, so that most find that they have lost before they write.
#[kernel]
fn count_to_last<P: Integer>(places: &[P], counts: &[Atomic<u32>]) {
    let count = places.len() - thread::index();
    let own = &counts[places[count - 1].cast::<usize>()];
    if own.load() < count as u32 {
        own.fetch_max(count as u32);
    }
}

/// Its gradient is that of the mean of the elements that tie for each place.
pub fn extreme<T: Number, P: Integer>(
    base: &Array<T>,
    places: &Array<P>,
    values: &Array<T>,
    is_max: bool,
) -> Array<T> {
    let [plain_base, plain_values] = [base, values].map(Array::stop_gradient);
    let best = match const { size_of::<T>() == 8 } {
        true => by_keys::<T, P, i64>(&plain_base, places, &plain_values, is_max),
        false => by_keys::<T, P, i32>(&plain_base, places, &plain_values, is_max),
    };
    if const { is_integer::<T>() } || !base.node.is_tracked() && !values.node.is_tracked() {
        return best;
    }
    let ties = |x: &Array<T>, best: &Array<T>| {
        map((x, best), device_fn!(|x: T, best: T| x == best || x.is_unordered()))
    };
    let (base_ties, value_ties) = (ties(base, &best), ties(values, &best.fetched(places)));
    let sums = base_ties.select(base, T::ZERO).added_at(places, &value_ties.select(values, T::ZERO));
    let counts = base_ties.cast::<u32>().added_at(places, &value_ties.cast());
    let mean = device_fn!(|sum: T, count: u32| match const { size_of::<T>() == 8 } {
        true => sum / count.cast::<T>(),
        false => (sum.cast::<f32>() / count as f32).cast::<T>(),
    });
    best.with_cotangents(&[&map((&sums, &counts), mean).node], |_, seed, _| Ok(Some(seed.clone())))
}

/// Only integers have an atomic maximum, so each element stands as a `K` that is greatest for the winner.
fn by_keys<T: Number, P: Integer, K: Integer + AtomicNumber>(
    base: &Array<T>,
    places: &Array<P>,
    values: &Array<T>,
    is_max: bool,
) -> Array<T> {
    let flip = if is_max { K::ZERO } else { !K::ZERO };
    let to_key = device_fn!(|x: T| if x.is_unordered() { K::MAX } else { ordered::<T, K>(x) ^ flip });
    let [base, values] = [base, values].map(|own| own.map(to_key.clone()));
    let keep = |call: &PrimitiveLaunch| {
        keep_greatest::<P, K>(&call.input(1)?, &call.input(2)?, &mut call.output(0))
            .launch(call.inputs[1].len)
    };
    let name = if is_max { "scatter_max" } else { "scatter_min" };
    Array::<K>::from_primitive(name, &[&base.node, &places.node, &values.node], base.shape(), Updating(keep))
        .map(device_fn!(|key: K| from_ordered::<T, K>(key ^ flip)))
}

/// A signed integer that rises with `x`.
#[device]
fn ordered<T: Number, K: Integer>(x: T) -> K {
    match const { class::<T>() } {
        Class::Integer | Class::WideInteger => {
            x.cast::<K>() ^ if T::MIN == T::ZERO { K::MIN } else { K::ZERO }
        }
        Class::WideFloat => mirrored(x.cast::<f64>().to_bits().cast()),
        Class::Float => mirrored(x.cast::<f32>().to_bits().cast()),
    }
}

/// The inverse of [`ordered`]. For a float, the least and the greatest `K` give NaN.
#[device]
fn from_ordered<T: Number, K: Integer>(key: K) -> T {
    match const { class::<T>() } {
        Class::Integer | Class::WideInteger => {
            (key ^ if T::MIN == T::ZERO { K::MIN } else { K::ZERO }).cast()
        }
        Class::WideFloat => f64::from_bits(mirrored(key).cast()).cast(),
        Class::Float => f32::from_bits(mirrored(key).cast()).cast(),
    }
}

/// A negative float's bits rise as it falls, and this turns them round.
#[device]
fn mirrored<K: Integer>(bits: K) -> K {
    if bits < K::ZERO { bits ^ K::MAX } else { bits }
}

/// Most keys lose to what is there, and write nothing.
#[kernel]
fn keep_greatest<P: Integer, K: AtomicNumber>(places: &[P], keys: &[K], greatest: &[Atomic<K>]) {
    let key = keys[thread::index()];
    let own = &greatest[places[thread::index()].cast::<usize>()];
    if own.load() < key {
        own.fetch_max(key);
    }
}
