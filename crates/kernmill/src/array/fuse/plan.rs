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
use kernmill_compiler::pipeline::Target;
use smallvec::SmallVec;

use super::group::{Access, Group, Slots, Step};
use crate::array::node::{Node, Op, Operator};
use crate::array::strided::{Dims, Strided};
use crate::runtime::call::{Call, NARROW_INDICES};
use crate::runtime::grid::Axes;
use crate::{Error, ErrorKind, Feature, Grid, Result, Slice, kernel};

/// From this many elements on, a GPU's thread takes four at a time.
const FOUR_FROM: usize = 1024;
/// A thread's share of a row that it keeps in registers between reductions.
const MOST_RESIDENT: usize = 32;
/// A longer body is not repeated to keep more loads in flight.
const LONGEST_UNROLLED: usize = 12;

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

/// A group's accesses, over as few axes as they allow.
struct Space {
    lens: Dims,
    outer: usize,
    maps: SmallVec<[Strided; 4]>,
}

impl Space {
    fn new(group: &Group, accesses: &[&Access], ordered: bool) -> Self {
        let mut inner = group.inner.clone();
        if let Some(longest) = accesses
            .iter()
            .rev()
            .find(|access| inner.iter().all(|&axis| access.first.stride(axis) != 0))
            .filter(|_| !ordered)
        {
            inner.sort_by_key(|&axis| -longest.first.stride(axis).abs());
        }
        let maps = accesses
            .iter()
            .map(|access| Strided { offset: access.first.offset, ..Strided::default() })
            .collect();
        let mut space = Self { lens: Dims::new(), outer: 0, maps };
        let outer = (0..group.space.len()).filter(|axis| group.space[*axis] > 1 && !inner.contains(axis));
        for (axis, is_outer) in outer.map(|axis| (axis, true)).chain(inner.iter().map(|&axis| (axis, false)))
        {
            let (len, last) = (group.space[axis], space.lens.len().wrapping_sub(1));
            let continues = |(map, access): (&Strided, &&Access)| {
                map.stride(last) == access.first.stride(axis) * len as i64
            };
            if space.lens.len() > if is_outer { 0 } else { space.outer }
                && space.maps.iter().zip(accesses).all(continues)
            {
                space.lens[last] *= len;
                space
                    .maps
                    .iter_mut()
                    .zip(accesses)
                    .for_each(|(map, access)| map.strides[last] = access.first.stride(axis));
            } else {
                space.lens.push(len);
                space
                    .maps
                    .iter_mut()
                    .zip(accesses)
                    .for_each(|(map, access)| map.strides.push(access.first.stride(axis)));
                space.outer += usize::from(is_outer);
            }
        }
        space
    }

    /// Whether the inputs lie along the last outer axis, and not along the rows.
    fn has_columns(&self) -> bool {
        let last = self.lens.len() - 1;
        let lies_along = |axis| {
            self.maps[1..].iter().filter(|map| map.stride(last) != 0 && map.stride(axis).abs() == 1).count()
        };
        self.outer > 0 && lies_along(self.outer - 1) > lies_along(last)
    }

    /// If an input lies along another axis than the output does, makes that the last but one.
    fn transposes(&mut self) -> bool {
        let last = self.lens.len().saturating_sub(1);
        let across = |map: &Strided| {
            map.strides.iter().position(|stride| stride.abs() == 1).filter(|_| map.stride(last).abs() > 1)
        };
        let Some(axis) = self.maps.iter().find_map(across) else { return false };
        self.lens[axis..last].rotate_left(1);
        self.maps.iter_mut().for_each(|map| map.strides[axis..last].rotate_left(1));
        true
    }
}

#[kernel]
fn array() {}

/// Runs `group`, which writes some or all of `node` to `output`.
pub fn launch(group: &Group, node: &Node, output: &Slice<u8>) -> Result<()> {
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
    let mut space = Space::new(group, &accesses, ordered);
    let mut lanes = Dims::from_elem(1, space.lens.len());
    let (teams, grid) = match group.inner.is_empty() {
        true => (Teams::default(), lay_elements(&mut space, &mut lanes, group, node)),
        false => {
            lay_rows(&space, &mut lanes, group, node, ordered, reductions().map(|(_, bytes)| bytes).sum())
        }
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
    call.submit(grid, true, Some(&plan))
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

/// The CPU's threads are already the lanes of its vectors.
fn takes_fours(space: &Space, group: &Group, node: &Node) -> bool {
    node.device.info().target != Target::Batches
        && space.lens.iter().product::<usize>() >= FOUR_FROM
        && group.steps.iter().all(|(_, node, _)| node.ty.size() <= 16)
}

fn lay_elements(space: &mut Space, lanes: &mut [usize], group: &Group, node: &Node) -> Grid {
    let (transposes, rank) = (space.transposes(), space.lens.len());
    let tiled = 1 + usize::from(transposes && group.steps.len() <= LONGEST_UNROLLED);
    if takes_fours(space, group, node) {
        (0..rank)
            .rev()
            .take(tiled)
            .take_while(|&axis| space.lens[axis].is_multiple_of(4))
            .for_each(|axis| lanes[axis] = 4);
    }
    let (grid, width) = positions(&space.lens, lanes);
    let threads = node.device.limits().workgroup_threads().min(256);
    match rank {
        ..2 => grid,
        _ if transposes => grid.of_size([16, threads / 16]),
        _ if width.is_multiple_of(threads) || width >= 8 * threads => grid.of_size(threads),
        _ => grid,
    }
}

/// A thread for each point: the last axis along x, the one before along y, and the rest along z. The width
/// comes too.
fn positions(lens: &[usize], lanes: &[usize]) -> (Grid, usize) {
    let mut extent = lens.iter().zip(lanes).rev().map(|(len, lanes)| len / lanes);
    let extent = [extent.next().unwrap_or(1), extent.next().unwrap_or(1), extent.product()];
    (Grid::threads(Axes::new(&extent[..lens.len().clamp(1, 3)])), extent[0])
}

/// `bytes` is the size of all the accumulators together.
fn lay_rows(
    space: &Space,
    lanes: &mut [usize],
    group: &Group,
    node: &Node,
    ordered: bool,
    bytes: usize,
) -> (Teams, Grid) {
    let (limits, columns, gpu) =
        (node.device.limits(), space.has_columns(), node.device.info().target != Target::Batches);
    let (threads, along) = (
        1 << limits.workgroup_threads().min(256).ilog2(),
        if columns { space.outer - 1 } else { space.lens.len() - 1 },
    );
    if takes_fours(space, group, node)
        && space.lens[along].is_multiple_of(4)
        && (!columns || 4 * threads * bytes <= limits.shared_bytes())
    {
        lanes[along] = 4;
    }
    let count =
        |axes: std::ops::Range<usize>| axes.map(|axis| space.lens[axis] / lanes[axis]).product::<usize>();
    let (rows, whole) = (count(0..space.outer), count(space.outer..space.lens.len()));
    let (per_turn, short) = (lanes[along], group.steps.len() <= LONGEST_UNROLLED);
    let len = group.parts.as_ref().map_or(whole, |(_, len)| len / if columns { 1 } else { per_turn });
    let mut size = match columns {
        _ if ordered || threads * bytes > limits.shared_bytes() => 1,
        true => (threads / count(along..along + 1).next_power_of_two().min(if gpu { 32 } else { threads }))
            .min((len / 4).next_power_of_two()),
        false if gpu => len.div_ceil(16 / per_turn).next_power_of_two().min(threads),
        // A team of the CPU's is a whole number of its vectors, or else it gathers.
        false if len < 32 => 1,
        false => len.div_ceil(16).next_power_of_two().clamp(16, threads),
    };
    let revisits =
        group.reductions > 1 || space.maps[0].strides[space.outer..].iter().any(|&stride| stride != 0);
    while revisits
        && !columns
        && size >= threads
        && len > size * MOST_RESIDENT / per_turn
        && 2 * size <= limits.workgroup_threads()
        && 2 * size * bytes <= limits.shared_bytes()
    {
        size *= 2;
    }
    let turns = len.div_ceil(size).next_multiple_of(if per_turn == 1 && len > 4 * size { 4 } else { 1 });
    let resident = revisits && turns * per_turn <= MOST_RESIDENT && group.steps.len() <= 3 * LONGEST_UNROLLED;
    let turns = if resident {
        turns
    } else if short {
        (16 / per_turn).min(8)
    } else {
        1
    };
    let teams = Teams {
        size,
        across: if gpu || columns || size < 64 { (threads / size).max(1) } else { 1 },
        radix: if gpu { 16 } else { 4 },
        columns,
        turns,
        resident,
        exact: resident && turns * size == len,
    };
    (
        teams,
        if size == 1 {
            positions(&space.lens[..space.outer], lanes).0
        } else {
            Grid::workgroups(rows.div_ceil(teams.across)).of_size(size * teams.across)
        },
    )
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
