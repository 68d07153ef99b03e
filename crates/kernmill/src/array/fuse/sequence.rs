//! The order of an evaluation's tasks.
//!
//! The schedule gives them depth first, so that each runs just before its result is needed. That is too late for one that
//! frees more than it takes. A layer's weight gradient, for one, is needed only at the end, and until then keeps that
//! layer's activations alive. Such a task is moved up to just after the last one that it waits for.

use std::sync::Arc;

use kernmill_compiler::sorting::{sort_and_dedup, sort_by_key};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::group::Group;
use super::schedule::{Task, TaskKind};
use crate::array::graph::node::{Inputs, Pending};

/// Fewer tasks than this stay as they are.
const FEW: usize = 8;

pub fn free_memory_early(tasks: &mut SmallVec<[Task; 2]>) {
    if tasks.len() < FEW {
        return;
    }
    let numbers = FxHashMap::from_iter(
        tasks.iter().enumerate().map(|(number, task)| (Arc::as_ptr(&task.node), number)),
    );
    let mut sources: Vec<Vec<usize>> = Vec::with_capacity(tasks.len());
    for task in tasks.iter() {
        let mut own =
            Vec::from_iter(read_by(task).iter().filter_map(|node| numbers.get(&Arc::as_ptr(node)).copied()));
        // A deferred primitive reads its inputs within the task that loads its output.
        let deferred = Vec::from_iter(own.iter().copied().filter(|&source| !tasks[source].is_due()));
        own.extend(deferred.into_iter().flat_map(|source| &sources[source]));
        sort_and_dedup(&mut own);
        sources.push(own);
    }
    let mut readers = vec![0; tasks.len()];
    for (_, sources) in tasks.iter().zip(&sources).filter(|(task, _)| task.is_due()) {
        sources.iter().for_each(|&source| readers[source] += 1u64);
    }

    let bytes = |number: usize| tasks[number].node.len as u64 * tasks[number].node.ty.size() as u64;
    let mut times: Vec<usize> = Vec::with_capacity(tasks.len());
    for (number, sources) in sources.iter().enumerate() {
        // Each reader is credited with its share of a source, so that the results of many cannot outgrow it.
        let stored = sources.iter().filter(|&&source| tasks[source].is_due());
        let freed: u64 = stored.map(|&source| bytes(source) / readers[source].max(1)).sum();
        let is_urgent = freed >= bytes(number) || !tasks[number].is_due();
        let earliest = sources.iter().map(|&source| times[source]).max();
        times.push(earliest.filter(|_| is_urgent).unwrap_or(number));
    }
    let mut timed = Vec::from_iter(tasks.drain(..).enumerate());
    sort_by_key(&mut timed, |&(number, _)| (times[number], number));
    tasks.extend(timed.into_iter().map(|(_, task)| task));
}

fn read_by(task: &Task) -> Inputs {
    match &task.kind {
        TaskKind::Alias(input) => Inputs::from_iter([input.clone()]),
        TaskKind::Primitive { .. } => task.node.pending().iter().flat_map(Pending::inputs).cloned().collect(),
        TaskKind::Kernels(groups) => groups.iter().flat_map(Group::loaded).cloned().collect(),
    }
}
