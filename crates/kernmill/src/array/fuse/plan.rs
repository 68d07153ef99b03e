//! Lays a group on a device's threads, and launches it.
//!
//! A [`Plan`] is all that shapes the code, and is its key. Lengths, strides and offsets are arguments,
//! of which it knows only which are 0 or 1 and which are multiples of four.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

use kernmill_compiler::lang::arguments::Arguments;
use kernmill_compiler::lang::data::Data;
use kernmill_compiler::lang::types::Type;
use smallvec::SmallVec;

use super::group::{Access, Group, Slots, Step};
use super::layout::{Rows, Space, fastest_axes, lay_elements};
use super::order::{self, Outcome};
use crate::array::node::{Node, Op, Operator};
use crate::array::strided::{Dims, Strided};
use crate::runtime::call::{Call, NARROW_INDICES};
use crate::{Error, ErrorKind, Feature, Result, Slice, kernel};

/// An index that is known, or the word at which it is passed.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Number {
    Zero,
    One,
    Word(u16),
}

pub type Numbers = SmallVec<[Number; 4]>;

/// An [`Access`], over the plan's axes.
#[derive(Hash)]
pub struct Pattern {
    pub offset: Number,
    pub strides: Numbers,
    /// The axis along which four lanes lie side by side, from a multiple of four. The offset and the
    /// other strides then count fours.
    pub quad: Option<usize>,
    /// It is the thread's own flat index.
    pub own: bool,
    /// Each one's lengths, strides and offset.
    pub stages: Vec<(Numbers, Numbers, Number)>,
}

#[derive(Hash)]
pub enum Action {
    /// A buffer and a pattern.
    Load(usize, usize),
    /// A function, a pattern, and the slot of any key.
    Generate(usize, usize, Slots),
    Map(usize, Slots, Option<Same<Location<'static>>>),
    /// A buffer, and the slot of the index.
    Fetch(usize, u16),
    /// The operator, which its identity follows among the parameters, and the operand.
    Reduce(usize, u16),
}

/// Each with its slot and type, after its operands.
pub type Actions = SmallVec<[(u16, Same<Type>, Action); 4]>;

/// How the threads of a workgroup share rows. A *row* is all that one position on the outer axes reduces.
#[derive(Clone, Copy, Default, Hash)]
pub struct Teams {
    /// The threads that share a row, and how many such teams a workgroup has.
    pub size: usize,
    pub across: usize,
    /// Neighbouring threads have neighbouring rows, and not neighbouring parts of one.
    pub columns: bool,
    /// How many partial results one thread combines between barriers.
    pub radix: usize,
    /// How many neighbours a thread takes one by one, where an [`Order`](super::Order) has it take more than its lanes can.
    pub run: usize,
    /// How many times the body is written out.
    pub turns: usize,
    /// Those turns cover the row, so values stay in registers from one reduction to the next.
    pub resident: bool,
    /// They cover it exactly.
    pub exact: bool,
}

#[derive(Hash)]
pub struct Plan {
    /// Each axis's length, and how many of its elements a thread takes at once. The length counts those.
    pub axes: SmallVec<[(Number, usize); 4]>,
    /// The axes from here on are reduced.
    pub outer: usize,
    /// The first is the store's.
    pub patterns: SmallVec<[Pattern; 3]>,
    pub actions: Actions,
    pub teams: Teams,
    /// The pattern that tells a split reduction's part, and a part's length.
    pub parts: Option<(usize, Number)>,
}

#[kernel]
fn array() {}

/// Runs `group`, which writes some or all of `node` to `output`.
pub fn launch(group: &Group, node: &Node, output: &Slice<u8>) -> Result<Outcome> {
    let mut call = array();
    call.arguments.identity.reserve(96);
    call.bind_bytes(output, node.ty, true)?;
    let (store, part) =
        (Access::from(group.store.clone()), group.parts.as_ref().map(|(part, _)| Access::from(part.clone())));
    let mut accesses = SmallVec::<[_; 4]>::from_iter([&store]);
    let actions = actions(group, &mut accesses, &mut call)?;
    accesses.extend(&part);

    let unsplit =
        (0..group.space.len()).filter(|&axis| part.as_ref().is_none_or(|part| part.first.stride(axis) == 0));
    let staged = accesses.iter().flat_map(|access| &access.stages).map(|view| view.shape.iter().product());
    let largest = group
        .steps
        .iter()
        .map(|(_, node, _)| node.len)
        .chain(staged)
        .fold(unsplit.map(|axis| group.space[axis]).product(), usize::max);
    call.wide = largest as u64 >= NARROW_INDICES;
    if call.wide && !node.device.supports(Feature::WideIndices) {
        let message =
            format!("an array of {largest} elements is beyond the limit of 2^31 on {}", node.device.name());
        return Err(Error::new(ErrorKind::Limit, message));
    }

    let reductions = || {
        group.steps.iter().filter_map(|(_, node, step)| match (&node.op, step) {
            (Op::Reduce(reduce), Step::Reduce(_)) => {
                Some((reduce.operator == Operator::Associative, node.ty.size()))
            }
            _ => None,
        })
    };
    let ordered = reductions().any(|(ordered, _)| ordered);
    let required = order::required(node);
    let inner = required.map_or_else(|| fastest_axes(group, &accesses, ordered), |order| order.axes.clone());
    let mut space = Space::new(group, &accesses, &inner);
    let mut lanes = Dims::from_elem(1, space.lens.len());
    let (teams, grid) = if inner.is_empty() {
        (Teams::default(), lay_elements(&mut space, &mut lanes, group, node))
    } else {
        let rows = Rows { space: &space, group, node, bytes: reductions().map(|(_, bytes)| bytes).sum() };
        let order = required.cloned().unwrap_or_else(|| rows.fastest_order(inner, ordered));
        if order::remember(group, node, &order) == Outcome::Overtaken {
            return Ok(Outcome::Overtaken);
        }
        rows.lay(&order, &mut lanes)
    };

    let arguments = &mut call.arguments;
    let axes = space.lens.iter().zip(&lanes).enumerate().map(|(axis, (&len, &lanes))| {
        // The grid tells an elementwise kernel all but its middle axes.
        let needed = !group.inner.is_empty() || (1..space.lens.len().saturating_sub(2)).contains(&axis);
        (if needed { pass(arguments, (len / lanes) as i64) } else { Number::Zero }, lanes)
    });
    let axes = axes.collect();
    let patterns = space
        .maps
        .iter()
        .zip(&accesses)
        .map(|(map, access)| pattern(arguments, &space, &lanes, map, access))
        .collect();
    let per_turn: usize = lanes[space.outer..].iter().product();
    let parts =
        group.parts.as_ref().map(|(_, len)| (accesses.len() - 1, pass(arguments, (len / per_turn) as i64)));
    let plan = Plan { axes, outer: space.outer, patterns, actions, teams, parts };
    plan.hash(&mut Identity(arguments));
    call.launch_generated(grid, plan).map(|()| Outcome::Enqueued)
}

/// Binds the group's buffers and functions, and lists its distinct accesses.
fn actions<'a: 'b, 'b>(
    group: &'a Group,
    accesses: &mut SmallVec<[&'b Access; 4]>,
    call: &mut Call<'a>,
) -> Result<Actions> {
    let (mut bound, mut actions) = (SmallVec::<[&Arc<Node>; 8]>::new(), SmallVec::new());
    for (slot, node, step) in group.steps.iter().rev() {
        let mut pattern = |access: &'a Access| {
            // The store's is left apart, so that the inputs' can be told from it.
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
        let action = match (step, &node.op) {
            (Step::Load(access), _) => Action::Load(buffer(call)?, pattern(access)),
            (Step::Fetch(index), _) => Action::Fetch(buffer(call)?, *index),
            (Step::Generate(access, key), Op::Generate(function)) => {
                call.arguments.function("generate", function);
                Action::Generate(parameter, pattern(access), key.clone())
            }
            (Step::Map(operands), Op::Map(function, line)) => {
                call.arguments.function("map", function);
                Action::Map(parameter, operands.clone(), line.map(Same))
            }
            (Step::Reduce(operand), Op::Reduce(reduce)) => {
                [&reduce.combine, &reduce.identity]
                    .into_iter()
                    .for_each(|function| call.arguments.function("reduce", function));
                Action::Reduce(parameter, *operand)
            }
            _ => unreachable!("a step is of its node's kind"),
        };
        actions.push((*slot, Same(node.ty), action));
    }
    Ok(actions)
}

/// Negative numbers wrap, as does the arithmetic that uses them.
fn pass(arguments: &mut Arguments, number: i64) -> Number {
    arguments.words.resize(arguments.words.len().next_multiple_of(2), 0);
    number.encode(&mut arguments.words);
    Number::Word(arguments.words.len() as u16 - 2)
}

fn number(arguments: &mut Arguments, number: i64) -> Number {
    match number {
        0 => Number::Zero,
        1 => Number::One,
        _ => pass(arguments, number),
    }
}

fn pattern(
    arguments: &mut Arguments,
    space: &Space,
    lanes: &[usize],
    map: &Strided,
    access: &Access,
) -> Pattern {
    let aligned = |axis: usize| {
        map.offset % 4 == 0
            && map.strides.iter().enumerate().all(|(other, stride)| other == axis || stride % 4 == 0)
    };
    let quad = (0..lanes.len()).find(|&axis| lanes[axis] == 4 && map.stride(axis) == 1 && aligned(axis));
    let own = space.outer == lanes.len()
        && lanes.iter().all(|&lanes| lanes == 1)
        && *map == Strided::dense(&space.lens);
    let unit = if quad.is_some() { 4 } else { 1 };
    let stride = |(axis, &stride): (usize, &i64)| {
        number(arguments, if own || quad == Some(axis) { 1 } else { stride / unit })
    };
    let strides = map.strides.iter().enumerate().map(stride).collect();
    let offset = if map.offset == 0 { Number::Zero } else { pass(arguments, map.offset / unit) };
    let stages = access.stages.iter().map(|view| {
        let lens = view.shape.iter().map(|&len| pass(arguments, len as i64)).collect();
        (
            lens,
            view.map.strides.iter().map(|&stride| number(arguments, stride)).collect(),
            pass(arguments, view.map.offset),
        )
    });
    Pattern { stages: stages.collect(), offset, strides, quad, own }
}

/// Adds all that is hashed to a kernel's identity, whole, so that two plans never share one.
struct Identity<'a>(&'a mut Arguments);

impl Hasher for Identity<'_> {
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

/// Something that is the same as another if it is at the same address.
pub struct Same<T: 'static>(pub &'static T);

impl<T> Hash for Same<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::from_ref(self.0).addr().hash(state);
    }
}
