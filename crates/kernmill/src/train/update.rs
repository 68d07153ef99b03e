//! Running an optimiser's formula on every element of every parameter, in a launch for each [batch](crate::array::fuse::batch).

use std::sync::Arc;

use kernmill_compiler::lower::stage::{Generator, Stage, Staged};
use kernmill_compiler::sorting::sort_by_key;
use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::Erased;

use crate::array::build::components::only_float;
use crate::array::fuse::batch::{Batch, batch_len, new_call};
use crate::array::graph::node::Node;
use crate::array::map;
use crate::array::rules::cotangent::wide;
use crate::runtime::recording::recorder;
use crate::{Array, Buffer, DeviceFn, Element, Float, Result, device_fn};

/// How many elements a thread takes.
const RUN: usize = 8;
/// A parameter, two moments and a master copy.
pub const SLOTS: usize = 4;

/// What is the same for every element in one step.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Progress<W: Element> {
    pub rate: W,
    /// The gradient's factor, for clipping.
    pub scale: W,
    /// Adam's bias corrections.
    pub corrections: [W; 2],
    /// It is 1 if the step must change nothing, and otherwise 0.
    pub skip: u32,
}

/// One element of a parameter, with those of its state.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Trained<T: Element, W: Element> {
    pub param: T,
    pub first: W,
    pub second: W,
    pub master: W,
}

/// Those of [`Trained`], for each slot.
const FIELDS: [&str; SLOTS] = ["param", "first", "second", "master"];

/// Takes the fields of a [`Trained`], the gradient and the progress. State that the optimiser lacks is zero.
pub type Formula<T, W> = DeviceFn<fn(T, W, W, W, T, Progress<W>) -> Trained<T, W>>;

/// The arrays that a step replaces for one parameter, in the order of [`Trained`].
pub type Slots = [Option<Arc<Node>>; SLOTS];

/// The update of one parameter. Its arrays have their values.
pub struct Update {
    pub old: Slots,
    /// The memory of each that may be written in place.
    pub own: [Option<Buffer<u8>>; SLOTS],
    pub gradient: Arc<Node>,
    pub progress: Arc<Node>,
    pub formula: Erased,
    /// Updates that agree on this have the same formula.
    pub decays: bool,
}

impl Update {
    fn access(&self) -> [Access; SLOTS] {
        std::array::from_fn(|slot| match (&self.old[slot], &self.own[slot]) {
            (None, _) => Access::Absent,
            (_, Some(_)) => Access::InPlace,
            _ => Access::Copying,
        })
    }

    /// Updates that agree on it can share a launch.
    fn kind(&self) -> ([Access; SLOTS], Option<u8>, bool) {
        (self.access(), only_float(self.gradient.ty).map(|float| float as u8), self.decays)
    }
}

/// How a launch reaches one of the slots. Its number is how many buffers that takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Absent = 0,
    InPlace = 1,
    Copying = 2,
}

/// Whether the device can bind the buffers of an update of these slots.
pub fn can_batch(slots: &Slots) -> bool {
    slots[0]
        .as_ref()
        .is_some_and(|param| batch_len(&param.device, 1 + 2 * slots.iter().flatten().count()) > 0)
}

/// Launches them, and gives the new arrays of each.
pub fn launch(updates: &[Update]) -> Result<Vec<Slots>> {
    let allocate = |update: &Update| {
        let mut new = Slots::default();
        for (slot, old) in update.old.iter().enumerate().filter_map(|(slot, old)| Some((slot, old.as_ref()?)))
        {
            let bytes = update.own[slot]
                .as_ref()
                .map_or_else(|| old.device.allocate_bytes(old.ty, old.len), |own| Ok(own.alias()))?;
            new[slot] =
                Some(Node::traced(&old.device, old.shape.clone(), old.ty, Ok(bytes), recorder::trace()));
        }
        Ok(new)
    };
    let new = updates.iter().map(allocate).collect::<Result<Vec<_>>>()?;
    let mut pairs = Vec::from_iter(updates.iter().zip(&new).filter(|(update, _)| update.gradient.len > 0));
    sort_by_key(&mut pairs, |(update, _)| update.kind());
    for alike in pairs.chunk_by(|(a, _), (b, _)| a.kind() == b.kind()) {
        let (first, _) = alike[0];
        let buffers_each = 1 + first.access().into_iter().map(|access| access as usize).sum::<usize>();
        alike.chunks(batch_len(&first.gradient.device, buffers_each)).try_for_each(launch_batch)?;
    }
    Ok(new)
}

fn launch_batch(updates: &[(&Update, &Slots)]) -> Result<()> {
    let (first, _) = updates[0];
    let (access, param) = (first.access(), first.gradient.ty);
    let state = wide(param);
    let mut call = new_call().guarded();
    call.arguments.function("formula", &first.formula);
    call.arguments.function("zero", &Erased::zero(*state));
    call.bind_bytes(first.progress.bytes()?, first.progress.ty, false)?;
    for (update, new) in updates {
        call.bind_bytes(update.gradient.bytes()?, param, false)?;
        for ((old, new), access) in update.old.iter().zip(*new).zip(access) {
            let Some((old, new)) = old.as_ref().zip(new.as_ref()) else { continue };
            if access == Access::Copying {
                call.bind_bytes(old.bytes()?, old.ty, false)?;
            }
            call.bind_bytes(new.bytes()?, new.ty, true)?;
        }
    }
    call.arguments.identity.extend(access.map(|access| access as usize));
    let (batch, grid) =
        Batch::new(&mut call, &Vec::from_iter(updates.iter().map(|(update, _)| update.gradient.len)), RUN);
    call.launch_generated(
        grid,
        UpdateKernel { batch, access, types: [param, state, state, state], progress: first.progress.ty },
    )
}

struct UpdateKernel {
    batch: Batch,
    access: [Access; SLOTS],
    types: [&'static Type; SLOTS],
    progress: &'static Type,
}

impl Generator for UpdateKernel {
    fn name(&self) -> &'static str {
        "train::step"
    }

    fn write(&self, stage: &mut Stage) -> Staged<()> {
        let (first, always) = (stage.b().index(0), stage.b().bool(true));
        let progress = stage.buffer(0, self.progress);
        let (progress, zero) = (stage.load(&progress, first)?, stage.call(1, [], None)?);
        let mut numbers = 1..;
        self.batch.for_each_element(stage, &mut |stage, _, index| {
            let mut next_buffer = |stage: &mut Stage, ty| stage.buffer(numbers.next().unwrap_or(0), ty);
            let gradient = next_buffer(stage, self.types[0]);
            let mut arguments = vec![];
            let mut outputs = vec![];
            for (slot, (access, ty)) in self.access.into_iter().zip(self.types).enumerate() {
                if access == Access::Absent {
                    arguments.push(zero.clone());
                    continue;
                }
                let old = next_buffer(stage, ty);
                arguments.push(stage.load(&old, index)?);
                outputs.push((slot, if access == Access::InPlace { old } else { next_buffer(stage, ty) }));
            }
            arguments.extend([stage.load(&gradient, index)?, progress.clone()]);
            let trained = stage.call(0, arguments, None)?;
            outputs
                .iter()
                .try_for_each(|(slot, new)| stage.store(new, index, always, &trained.field(FIELDS[*slot])))
        })
    }
}

/// The same update by array operations, which have gradients and need fewer buffers at once.
pub fn by_arrays<T: Float>(
    old: &Slots,
    gradient: &Arc<Node>,
    progress: &Arc<Node>,
    formula: Formula<T, T::Working>,
) -> Slots {
    let state = |slot: usize| {
        old[slot].clone().map_or_else(|| Array::zeros(&gradient.device, &gradient.shape), Array::of)
    };
    let param = Array::<T>::of(old[0].clone().expect("there is a parameter"));
    let inputs =
        (&param, &state(1), &state(2), &state(3), &Array::of(gradient.clone()), &Array::of(progress.clone()));
    let trained = map(inputs, formula);
    let mut new = [
        trained.map(device_fn!(|all: Trained<T, T::Working>| all.param)).node,
        trained.map(device_fn!(|all: Trained<T, T::Working>| all.first)).node,
        trained.map(device_fn!(|all: Trained<T, T::Working>| all.second)).node,
        trained.map(device_fn!(|all: Trained<T, T::Working>| all.master)).node,
    ]
    .into_iter();
    old.each_ref().map(|old| new.next().filter(|_| old.is_some()))
}
