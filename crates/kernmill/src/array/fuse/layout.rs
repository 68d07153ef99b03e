//! How a group's elements are dealt out to threads.

use super::group::{Access, Group};
use super::plan::Teams;
use crate::Grid;
use crate::array::node::Node;
use crate::array::strided::{Dims, Strided};
use crate::runtime::grid::Axes;
use kernmill_compiler::pipeline::Target;
use kernmill_compiler::sorting::sort_by_key;
use smallvec::SmallVec;

/// From this many elements on, a GPU's thread takes four at a time.
const FOUR_FROM: usize = 1024;
/// A thread's share of a row that it keeps in registers between reductions.
const MOST_RESIDENT: usize = 32;
/// A longer body is not repeated to keep more loads in flight.
const LONGEST_UNROLLED: usize = 12;

/// A group's accesses, over as few axes as they allow.
pub struct Space {
    pub lens: Dims,
    pub outer: usize,
    pub maps: SmallVec<[Strided; 4]>,
}

impl Space {
    pub fn new(group: &Group, accesses: &[&Access], ordered: bool) -> Self {
        let mut inner = group.inner.clone();
        if let Some(longest) = accesses
            .iter()
            .rev()
            .find(|access| inner.iter().all(|&axis| access.first.stride(axis) != 0))
            .filter(|_| !ordered)
        {
            sort_by_key(&mut inner, |&axis| -longest.first.stride(axis).abs());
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
    pub fn has_columns(&self) -> bool {
        let last = self.lens.len() - 1;
        let lies_along = |axis| {
            self.maps[1..].iter().filter(|map| map.stride(last) != 0 && map.stride(axis).abs() == 1).count()
        };
        self.outer > 0 && lies_along(self.outer - 1) > lies_along(last)
    }

    /// If an input lies along another axis than the output does, makes that the last but one.
    pub fn transposes(&mut self) -> bool {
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

/// The CPU's threads are already the lanes of its vectors.
pub fn takes_fours(space: &Space, group: &Group, node: &Node) -> bool {
    node.device.info().target != Target::Batches
        && space.lens.iter().product::<usize>() >= FOUR_FROM
        && group.steps.iter().all(|(_, node, _)| node.ty.size() <= 16)
}

pub fn lay_elements(space: &mut Space, lanes: &mut [usize], group: &Group, node: &Node) -> Grid {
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
pub fn positions(lens: &[usize], lanes: &[usize]) -> (Grid, usize) {
    let mut extent = lens.iter().zip(lanes).rev().map(|(len, lanes)| len / lanes);
    let extent = [extent.next().unwrap_or(1), extent.next().unwrap_or(1), extent.product()];
    (Grid::threads(Axes::new(&extent[..lens.len().clamp(1, 3)])), extent[0])
}

/// `bytes` is the size of all the accumulators together.
pub fn lay_rows(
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
