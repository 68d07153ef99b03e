//! Tracing: a function of arrays as a recording for each set of shapes.
//!
//! A *trace* runs the function on stand-ins for its inputs, and records the launches that evaluate its
//! results. A replay binds the call's own inputs, and buffers for its results, in place of those of the
//! trace. Some launches hold a buffer's address and cannot be rebound. Such a buffer is *pinned*, so an input
//! is copied into it and a result out.
//!
//! The function has the only handle on each stand-in, so it may update one in place. A replay then writes the call's own
//! input, if the caller has given that for good, and otherwise a copy.

use std::collections::VecDeque;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::build::node::as_one_graph;
use super::build::params::{Parts, replaced};
use super::build::setting::AnySetting;
use super::fuse;
use super::graph::node::Node;
use crate::runtime::buffer::{Origin, Storage};
use crate::runtime::recording::Recorder;
use crate::runtime::recording::trace::TraceId;
use crate::support::caller::{self, Line, blame};
use crate::support::lock;
use crate::{Buffer, Error, Params, Recording, Result};

/// Beyond this many traces, the least recently used is dropped.
const MOST_TRACES: usize = 16;
/// A result's latest buffers are used again when nothing else has them. A loop's state then goes back and
/// forth between two, and a CUDA graph need not be changed.
const SPARES: usize = 2;

/// Gives a function that does what `function` does, as one CUDA graph or one wgpu submit.
///
/// It traces `function` once for each set of shapes and [`Setting`](crate::array::Setting)s, and otherwise
/// does not call it. So `function` may capture nothing, which could change unnoticed: a rate or a random key
/// is an input, made by [`Device::scalar`](crate::Device::scalar). A read within it is an error. The results,
/// and a `Result` around them, carry any error.
///
/// An optimiser's step and [`dynamic_update`](crate::Array::dynamic_update) reuse the memory of an input of which the
/// caller has kept no clone.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let descend = compile(|(x, rate): (Array<f32>, Array<f32>)| &x - grad(&x, |x| x.square().sum()) * rate);
/// let mut x = device.array(&[8.0f32, 16.0], [2]);
/// for rate in [0.25, 0.125] {
///     x = descend((x, device.scalar(rate)));
/// }
/// assert_eq!(x.to_vec()?, [3.0, 6.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn compile<A: Params, R: Params>(function: fn(A) -> R) -> impl Fn(A) -> R {
    let line = Location::caller();
    let traces = Mutex::new(VecDeque::<(Trace, R)>::new());
    move |inputs| {
        let _caller = caller::enter(line);
        let parts = Parts::of(&inputs);
        if !is_traceable(&parts) {
            drop(parts);
            return function(inputs);
        }
        let known = {
            let traces = &mut *lock(&traces);
            traces.iter().position(|(trace, _)| trace.key.fits(&parts)).and_then(|at| traces.remove(at))
        };
        let run = |stand_ins| function(replaced(&inputs, stand_ins));
        let (mut trace, template) = match known.map_or_else(|| Trace::new(&parts, &run, line), Ok) {
            Ok(found) => found,
            Err(spoiled) => return spoiled,
        };
        let results = match trace.replay(&parts.nodes) {
            Ok(nodes) => replaced(&template, nodes),
            Err(error) => template.__spoiled(&blame("compile", line, error)),
        };
        let traces = &mut *lock(&traces);
        traces.push_front((trace, template));
        traces.truncate(MOST_TRACES);
        results
    }
}

/// If the inputs cannot be traced, the function is simply called. Its arrays then join any trace or gradient
/// that the caller is making, and carry any error of the inputs.
fn is_traceable(parts: &Parts) -> bool {
    Recorder::can_start()
        && !parts.nodes.is_empty()
        && parts.settings.iter().all(|setting| setting.is_comparable())
        && !parts.nodes.iter().any(|node| node.is_tracked())
        && parts.check().and_then(|()| fuse::evaluate(&parts.nodes)).is_ok()
}

/// All of the inputs that a trace depends on.
struct TraceKey {
    nodes: Vec<Arc<Node>>,
    lens: Vec<usize>,
    settings: Vec<Box<dyn AnySetting>>,
}

impl TraceKey {
    fn of(parts: &Parts) -> Self {
        Self {
            nodes: parts.nodes.iter().map(|node| hollow(node)).collect(),
            lens: parts.lens.to_vec(),
            settings: parts.settings.iter().map(|setting| setting.boxed()).collect(),
        }
    }

    fn fits(&self, Parts { nodes, lens, settings, .. }: &Parts) -> bool {
        self.lens[..] == lens[..]
            && self.nodes.iter().zip(nodes).all(|(own, other)| own.is_alike(other))
            && self.settings.iter().zip(settings).all(|(own, other)| own.is_identical(*other))
    }
}

/// A node like this one that holds no memory.
fn hollow(node: &Arc<Node>) -> Arc<Node> {
    node.zeros(&node.shape)
}

struct Trace {
    key: TraceKey,
    recording: Recording,
    /// For each input that must be at a fixed place, such as one that a user's tensor map describes, a buffer to
    /// copy it to.
    homes: Vec<Option<Buffer<u8>>>,
    /// For each input, whether it is updated in place.
    is_overwritten: Vec<bool>,
    results: Vec<TracedResult>,
}

struct TracedResult {
    /// A hollow node, for its shape and type.
    node: Arc<Node>,
    source: ResultSource,
}

/// An input or a result, by its number.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Input(usize),
    Result(usize),
}

/// Where a result's elements come from.
enum ResultSource {
    /// They are in the memory of an input, or of an earlier result.
    Same(Holder),
    /// They do not depend on the inputs.
    Constant(Buffer<u8>),
    /// A replay always leaves them here.
    Fixed(Buffer<u8>),
    /// A replay writes them where it is told. The latest such places are first.
    Moved(VecDeque<Buffer<u8>>),
}

impl Trace {
    /// The trace, and the results with hollow nodes, as a template for each replay's. On failure it gives the
    /// results, which carry the error.
    fn new<R: Params>(inputs: &Parts, run: &dyn Fn(Vec<Arc<Node>>) -> R, line: Line) -> Result<(Self, R), R> {
        let mut homes = Vec::from_iter(inputs.nodes.iter().map(|_| None));
        loop {
            let device = &inputs.nodes[0].device;
            let trace = TraceId::fresh();
            let stand_ins = Vec::from_iter(
                inputs.nodes.iter().zip(&homes).map(|(node, home)| stand_in(node, home.as_ref(), trace)),
            );
            let mut recorder = Recorder::new(device, trace);
            stand_ins
                .iter()
                .flat_map(|node| node.bytes())
                .for_each(|bytes| recorder.add_input(bytes.storage()));
            let ((results, evaluated), recorder) = recorder.during(|| {
                let results = as_one_graph(|| run(stand_ins));
                let parts = Parts::of(&results);
                let evaluated = parts.check().and_then(|()| fuse::evaluate(&parts.nodes));
                drop(parts);
                (results, evaluated)
            });
            let outcome = evaluated.and_then(|()| {
                Self::finish(inputs, &Parts::of(&results).nodes, &mut homes, recorder)
                    .map_err(|error| blame("compile", line, error))
            });
            match outcome {
                Ok(Some(trace)) => return Ok((trace, results.__changed(&mut hollow))),
                Ok(None) => {}
                Err(error) => return Err(results.__spoiled(&error)),
            }
        }
    }

    /// `None` if it has had to give an input a home, with which the function must be traced again.
    fn finish(
        inputs: &Parts,
        results: &[&Arc<Node>],
        homes: &mut Vec<Option<Buffer<u8>>>,
        recorder: Recorder,
    ) -> Result<Option<Self>> {
        let device = &inputs.nodes[0].device;
        if let Some(other) = inputs.nodes.iter().find(|node| node.device != *device) {
            let own = device.name();
            let other = other.device.in_place_of(device);
            return Err(Error::invalid(format!("the inputs are on {own} and on {other}")));
        }
        let stand_ins = recorder.inputs(inputs.nodes.len());
        let mut movable = Vec::from_iter(&stand_ins);
        let mut is_settled = true;
        for ((node, storage), home) in inputs.nodes.iter().zip(&stand_ins).zip(&mut *homes) {
            if storage.is_pinned() && home.is_none() {
                *home = Some(device.allocate_bytes(node.ty, node.len)?);
                is_settled = false;
            }
        }
        let numbered =
            stand_ins.iter().enumerate().map(|(input, storage)| (Arc::as_ptr(storage), Holder::Input(input)));
        let mut holders = FxHashMap::from_iter(numbered);
        let mut sources = vec![];
        for (number, node) in results.iter().enumerate() {
            let bytes = node.bytes()?;
            let holder = *holders.entry(Arc::as_ptr(bytes.storage())).or_insert(Holder::Result(number));
            let source = if holder != Holder::Result(number) {
                ResultSource::Same(holder)
            } else if bytes.storage().trace == TraceId::NONE {
                ResultSource::Constant(bytes.alias())
            } else if bytes.storage().is_pinned() {
                ResultSource::Fixed(bytes.alias())
            } else {
                movable.push(bytes.storage());
                ResultSource::Moved(VecDeque::new())
            };
            sources.push(TracedResult { node: hollow(node), source });
        }
        let recording = recorder.finish(&movable)?;
        Ok(is_settled.then(|| Self {
            key: TraceKey::of(inputs),
            recording,
            homes: std::mem::take(homes),
            is_overwritten: stand_ins.iter().map(|storage| storage.is_rewritten.load(Relaxed)).collect(),
            results: sources,
        }))
    }

    fn replay(&mut self, inputs: &[&Arc<Node>]) -> Result<Vec<Arc<Node>>> {
        let device = &inputs[0].device;
        let mut moved = Vec::with_capacity(inputs.len() + self.results.len());
        for ((node, home), &is_overwritten) in inputs.iter().zip(&mut self.homes).zip(&self.is_overwritten) {
            let bytes = node.bytes()?;
            moved.push(match home {
                Some(home) => home.copy_from(bytes).map(|()| home.alias())?,
                None if is_overwritten => {
                    node.unshared_bytes().map_or_else(|| bytes.to_buffer(device), Ok)?
                }
                None if bytes.is_plain() => bytes.alias(),
                None => bytes.to_buffer(device)?,
            });
        }
        for TracedResult { node, source } in &mut self.results {
            let ResultSource::Moved(spares) = source else { continue };
            let free = spares.iter().position(Buffer::is_reusable).and_then(|at| spares.remove(at));
            let bytes = free.map_or_else(|| device.allocate_bytes(node.ty, node.len), Ok)?;
            spares.truncate(SPARES - 1);
            spares.push_front(bytes.alias());
            moved.push(bytes);
        }
        self.recording.replay(&Vec::from_iter(moved.iter().map(|bytes| bytes.storage())))?;
        let mut results = Vec::<Arc<Node>>::with_capacity(self.results.len());
        for TracedResult { node, source } in &self.results {
            let bytes = match source {
                &ResultSource::Same(Holder::Input(input)) if self.is_overwritten[input] => {
                    moved[input].alias()
                }
                &ResultSource::Same(Holder::Input(input)) => inputs[input].bytes()?.alias(),
                &ResultSource::Same(Holder::Result(earlier)) => results[earlier].bytes()?.alias(),
                ResultSource::Constant(bytes) => bytes.alias(),
                ResultSource::Fixed(bytes) => bytes.to_buffer(device)?,
                ResultSource::Moved(spares) => spares[0].alias(),
            };
            results.push(Node::given(&node.device, node.shape.clone(), node.ty, Ok(bytes)));
        }
        Ok(results)
    }
}

/// What stands for an evaluated input in a trace. Nothing runs on it, so it needs no memory of
/// its own.
fn stand_in(node: &Node, home: Option<&Buffer<u8>>, trace: TraceId) -> Arc<Node> {
    let over = |storage: &Arc<Storage>| {
        let len = node.len * node.ty.size();
        Buffer::over(&node.device, storage.allocation, 0, len, Origin::Borrowed(storage.clone()))
    };
    let bytes = home.map_or_else(|| node.bytes().map(|bytes| over(bytes.storage())), |home| Ok(home.alias()));
    Node::traced(&node.device, node.shape.clone(), node.ty, bytes, trace)
}
