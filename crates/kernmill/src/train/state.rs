//! State that a model updates itself, such as running statistics, and that must outlive a fault as the weights do.

use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::graph::primitive::PrimitiveLaunch;
use crate::runtime::recording::verdict::Guarded;
use crate::support::caller;
use crate::{Array, Element, kernel, thread};

#[kernel]
fn keep_unless_faulted<T: Element>(verdict: &[u32], new: &[T], old: &[T], kept: &mut [T]) {
    let i = thread::index();
    kept[i] = if verdict[0] == 0 { new[i] } else { old[i] };
}

/// `new`, or `old` if a fault has spoiled `new`. It does not wait to find out, and no gradient passes through it.
///
/// Update any state that no optimiser moves in this way, so that one bad batch does not spoil every later step.
#[track_caller]
pub fn unless_faulted<T: Element>(new: &Array<T>, old: &Array<T>) -> Array<T> {
    let guarded = Guarded { operation: "an update of a model's state", line: caller::line() };
    let launch = move |call: &PrimitiveLaunch| {
        if call.is_rehearsal {
            return Ok(());
        }
        let [new, old] = [call.input::<T>(0)?, call.input(1)?];
        let mut kept = call.output::<T>(0);
        let verdict = new.device().verdict(guarded, &[new.storage()])?;
        keep_unless_faulted(&verdict, &new, &old, &mut kept).guarded().launch_each()?;
        new.device().inherit(&[old.storage()], &[kept.storage()])
    };
    Array::attempt("unless_faulted", new.device(), &[&new.node, &old.node], || {
        if new.shape() != old.shape() {
            return Err("they must have one shape".into());
        } else if new.is_empty() {
            return Ok(old.stop_gradient());
        }
        let inputs = &[&new.node.detached(), &old.node.detached()];
        let signature =
            PrimitiveSignature { name: "unless_faulted", inputs, outputs: [ArrayType::of::<T>(new.shape())] };
        let [kept] = signature.call(launch);
        Ok(Array::of(kept))
    })
}
