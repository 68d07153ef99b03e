//! Plans a group's kernel, binds its arguments, and launches it.
//!
//! A [`KernelPlan`] is everything that shapes the code, and is the kernel's key in the cache. Lengths,
//! strides and offsets are arguments. Of those the plan knows only which are 0 or 1 and which are multiples
//! of four, so one kernel serves many shapes.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

use kernmill_compiler::arguments::LaunchArguments;
use kernmill_lang::abi::types::Type;
use kernmill_lang::data::Data;
use smallvec::SmallVec;

use super::group::{AccessPath, FusedStep, Group, Slots, StepKind};
use super::layout::{Extent, IterationSpace, RowLayout, RowSharing, fastest_axes, lay_out_elementwise};
use super::order::{self, Outcome};
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::reduce::Algebra;
use crate::array::graph::strided::{Dims, Strided};
use crate::runtime::call::{Call, NARROW_INDICES};
use crate::{Error, ErrorKind, Feature, Result, Slice, kernel};

/// A length, a stride or an offset: either known, or passed at this word of the arguments.
#[derive(Clone, Copy, Hash)]
pub enum PlanNumber {
    Zero,
    One,
    Word(u16),
}

impl PlanNumber {
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Zero)
    }
}

pub type PlanNumbers = SmallVec<[PlanNumber; 4]>;

/// An [`AccessPath`], over the plan's axes.
#[derive(Hash)]
pub struct AddressPattern {
    pub offset: PlanNumber,
    pub strides: PlanNumbers,
    /// The axis along which four vector lanes are one aligned vec4. The offset and the other strides then
    /// count vec4s.
    pub vec4_axis: Option<usize>,
    /// It gives the thread's own flat index.
    pub is_thread_index: bool,
    pub views: Vec<PlannedView>,
}

#[derive(Hash)]
pub struct PlannedView {
    pub lens: PlanNumbers,
    pub strides: PlanNumbers,
    pub offset: PlanNumber,
}

/// Buffers, functions and patterns are named by their numbers in the launch or the plan, and operands by
/// their slots.
#[derive(Hash)]
pub enum PlannedOp {
    Load {
        buffer: usize,
        pattern: usize,
    },
    Generate {
        function: usize,
        pattern: usize,
        key: Slots,
    },
    Map {
        function: usize,
        operands: Slots,
        line: Option<ByAddress<Location<'static>>>,
    },
    Fetch {
        buffer: usize,
        index: u16,
    },
    /// The function after the `operator` gives its identity.
    Reduce {
        operator: usize,
        operand: u16,
    },
}

#[derive(Hash)]
pub struct PlannedStep {
    pub slot: u16,
    pub ty: ByAddress<Type>,
    pub op: PlannedOp,
}

/// Each comes after its operands.
pub type PlannedSteps = SmallVec<[PlannedStep; 4]>;

#[derive(Hash)]
pub struct PlannedAxis {
    /// It counts whole sets of lanes.
    pub len: PlanNumber,
    /// How many of its elements a thread takes at once.
    pub lanes: usize,
}

/// Which part of a split reduction a thread has.
#[derive(Hash)]
pub struct PlannedSplit {
    /// It gives the part's number.
    pub pattern: usize,
    pub part_len: PlanNumber,
}

#[derive(Hash)]
pub struct KernelPlan {
    pub axes: SmallVec<[PlannedAxis; 4]>,
    /// The axes from here on are reduced.
    pub outer: usize,
    /// The first is the store's.
    pub patterns: SmallVec<[AddressPattern; 3]>,
    pub steps: PlannedSteps,
    pub sharing: RowSharing,
    pub split: Option<PlannedSplit>,
}

/// Its call only carries arguments. The plan gives the code.
#[kernel]
fn array() {}

/// Runs `group`, which writes some or all of `node` to `output`.
pub fn launch(group: &Group, node: &Node, output: &Slice<u8>) -> Result<Outcome> {
    let mut extent = Extent::All;
    let outcome = launch_extent(group, node, output, &mut extent)?;
    if extent == Extent::Vec4s { launch_extent(group, node, output, &mut Extent::Edge) } else { Ok(outcome) }
}

fn launch_extent(group: &Group, node: &Node, output: &Slice<u8>, extent: &mut Extent) -> Result<Outcome> {
    let mut call = array();
    call.arguments.identity.reserve(96);
    call.bind_bytes(output, node.ty, true)?;
    let store = AccessPath::from(group.store.clone());
    let part_number = group.split.as_ref().map(|split| AccessPath::from(split.part_number()));
    let mut accesses = SmallVec::<[_; 4]>::from_iter([&store]);
    let steps = bind_steps(group, &mut accesses, &mut call)?;
    accesses.extend(&part_number);
    call.wide = needs_wide_indices(group, &accesses, node)?;

    let keeps_order = group.reductions().any(|(_, reduce)| reduce.algebra == Algebra::Associative);
    let required = order::required(node);
    let inner =
        required.map_or_else(|| fastest_axes(group, &accesses, keeps_order), |order| order.axes.clone());
    let mut space = IterationSpace::new(group, &accesses, &inner);
    let mut lanes = Dims::from_elem(1, space.lens.len());
    let (sharing, grid) = if inner.is_empty() {
        (RowSharing::default(), lay_out_elementwise(&mut space, extent, &mut lanes, group, node))
    } else {
        let accumulator_bytes = group.reductions().map(|(node, _)| node.ty.size()).sum();
        let rows = RowLayout { space: &space, group, node, accumulator_bytes };
        let order = required.cloned().unwrap_or_else(|| rows.fastest_order(inner, keeps_order));
        if order::remember(group, node, &order) == Outcome::Overtaken {
            return Ok(Outcome::Overtaken);
        }
        rows.lay_out(&order, &mut lanes)
    };

    let arguments = &mut call.arguments;
    let axes = space.lens.iter().zip(&lanes).enumerate().map(|(axis, (&len, &lanes))| {
        // An elementwise kernel needs only the lengths by which it unflattens the grid's z.
        let is_needed = !group.inner.is_empty() || (1..space.lens.len().saturating_sub(2)).contains(&axis);
        let len = if is_needed { pass(arguments, (len / lanes) as i64) } else { PlanNumber::Zero };
        PlannedAxis { len, lanes }
    });
    let axes = axes.collect();
    let patterns = space
        .maps
        .iter()
        .zip(&accesses)
        .map(|(map, access)| pattern(arguments, &space, &lanes, map, access))
        .collect();
    let lanes_along_row: usize = lanes[space.outer..].iter().product();
    let split = group.split.map(|split| PlannedSplit {
        pattern: accesses.len() - 1,
        part_len: pass(arguments, (split.part_len / lanes_along_row) as i64),
    });
    let plan = KernelPlan { axes, outer: space.outer, patterns, steps, sharing, split };
    plan.hash(&mut KeyWriter(arguments));
    call.launch_generated(grid, plan).map(|()| Outcome::Enqueued)
}

/// Whether an index may reach 2^31. It is an error if the device has no wider ones.
fn needs_wide_indices(group: &Group, accesses: &[&AccessPath], node: &Node) -> Result<bool> {
    let views = accesses.iter().flat_map(|access| &access.views).map(|view| view.shape.iter().product());
    let largest = group
        .steps
        .iter()
        .map(|step| step.node.len)
        .chain(views)
        .fold(group.positions().max(node.len), usize::max);
    let is_wide = largest as u64 >= NARROW_INDICES;
    if is_wide && !node.device.supports(Feature::WideIndices) {
        let message =
            format!("an array of {largest} elements is beyond the limit of 2^31 on {}", node.device.name());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(is_wide)
}

/// Binds the group's buffers and functions, and adds its distinct accesses to `accesses`.
fn bind_steps<'a: 'b, 'b>(
    group: &'a Group,
    accesses: &mut SmallVec<[&'b AccessPath; 4]>,
    call: &mut Call<'a>,
) -> Result<PlannedSteps> {
    let mut bound = SmallVec::<[&Arc<Node>; 8]>::new();
    let mut steps = SmallVec::new();
    for FusedStep { slot, node, kind } in group.steps.iter().rev() {
        let mut pattern = |access: &'a AccessPath| {
            // No input shares the store's pattern, so that the layout can tell the inputs' from it.
            1 + accesses[1..].iter().position(|known| *known == access).unwrap_or_else(|| {
                accesses.push(access);
                accesses.len() - 2
            })
        };
        let mut buffer = |call: &mut Call<'a>| match bound.iter().position(|known| Arc::ptr_eq(known, node)) {
            Some(number) => Ok(number + 1),
            None => {
                bound.push(node);
                call.bind_bytes(node.bytes()?, node.ty, false).map(|()| bound.len())
            }
        };
        let parameter = call.arguments.parameters.len();
        let op = match (kind, &node.op) {
            (StepKind::Load(access), _) => {
                PlannedOp::Load { buffer: buffer(call)?, pattern: pattern(access) }
            }
            (StepKind::Fetch(index), _) => PlannedOp::Fetch { buffer: buffer(call)?, index: *index },
            (StepKind::Generate(access, key), NodeOp::Generate(function)) => {
                call.arguments.function("generate", function);
                PlannedOp::Generate { function: parameter, pattern: pattern(access), key: key.clone() }
            }
            (StepKind::Map(operands), NodeOp::Map(function, line)) => {
                call.arguments.function("map", function);
                PlannedOp::Map { function: parameter, operands: operands.clone(), line: line.map(ByAddress) }
            }
            (StepKind::Reduce(operand), NodeOp::Reduce(reduce)) => {
                call.arguments.function("reduce", &reduce.combine);
                call.arguments.function("reduce", &reduce.identity);
                PlannedOp::Reduce { operator: parameter, operand: *operand }
            }
            _ => unreachable!("a step is of its node's kind"),
        };
        steps.push(PlannedStep { slot: *slot, ty: ByAddress(node.ty), op });
    }
    Ok(steps)
}

/// Passes a number as an argument. A negative one wraps, as does the arithmetic that uses it.
fn pass(arguments: &mut LaunchArguments, number: i64) -> PlanNumber {
    arguments.words.resize(arguments.words.len().next_multiple_of(2), 0);
    number.encode(&mut arguments.words);
    PlanNumber::Word(arguments.words.len() as u16 - 2)
}

/// Compiles 0 and 1 in, and passes any other number.
fn specialise(arguments: &mut LaunchArguments, number: i64) -> PlanNumber {
    match number {
        0 => PlanNumber::Zero,
        1 => PlanNumber::One,
        _ => pass(arguments, number),
    }
}

/// `map` is the first part of `access`, over the axes of `space`.
fn pattern(
    arguments: &mut LaunchArguments,
    space: &IterationSpace,
    lanes: &[usize],
    map: &Strided,
    access: &AccessPath,
) -> AddressPattern {
    let is_aligned = |axis: usize| {
        map.offset % 4 == 0
            && map.strides.iter().enumerate().all(|(other, stride)| other == axis || stride % 4 == 0)
    };
    let vec4_axis =
        (0..lanes.len()).find(|&axis| lanes[axis] == 4 && map.stride(axis) == 1 && is_aligned(axis));
    let is_thread_index = space.outer == lanes.len()
        && lanes.iter().all(|&lanes| lanes == 1)
        && *map == Strided::dense(&space.lens);
    let unit = if vec4_axis.is_some() { 4 } else { 1 };
    let stride = |(axis, &stride): (usize, &i64)| {
        specialise(arguments, if is_thread_index || vec4_axis == Some(axis) { 1 } else { stride / unit })
    };
    let strides = map.strides.iter().enumerate().map(stride).collect();
    let offset = if map.offset == 0 { PlanNumber::Zero } else { pass(arguments, map.offset / unit) };
    let views = access.views.iter().map(|view| PlannedView {
        lens: view.shape.iter().map(|&len| pass(arguments, len as i64)).collect(),
        strides: view.map.strides.iter().map(|&stride| specialise(arguments, stride)).collect(),
        offset: pass(arguments, view.map.offset),
    });
    AddressPattern { offset, strides, vec4_axis, is_thread_index, views: views.collect() }
}

/// A `Hasher` that appends its input to the kernel's key without hashing it, so that two plans never share a
/// key.
struct KeyWriter<'a>(&'a mut LaunchArguments);

impl Hasher for KeyWriter<'_> {
    fn write(&mut self, bytes: &[u8]) {
        self.0.identity.extend(bytes.iter().map(|&byte| usize::from(byte)));
    }

    fn write_u16(&mut self, number: u16) {
        self.0.identity.push(number.into());
    }

    fn write_usize(&mut self, number: usize) {
        self.0.identity.push(number);
    }

    fn finish(&self) -> u64 {
        self.0.identity.len() as u64
    }
}

/// A reference that is hashed by its address.
pub struct ByAddress<T: 'static>(pub &'static T);

impl<T> Hash for ByAddress<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::from_ref(self.0).addr().hash(state);
    }
}
