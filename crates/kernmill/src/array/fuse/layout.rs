//! How a group's elements are dealt out to threads.

use super::group::{Access, Group};
use super::order::Order;
use super::plan::Teams;
use crate::Grid;
use crate::array::node::Node;
use crate::array::strided::{Dims, Strided};
use crate::runtime::grid::Axes;
use kernmill_compiler::sorting::sort_by_key;
use kernmill_compiler::target::Target;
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

/// The order of a group's reduced axes, as in [`Order::axes`], in which it reads memory best.
pub fn fastest_axes(group: &Group, accesses: &[&Access], ordered: bool) -> Dims {
    let mut axes = Dims::from_iter(0..group.inner.len());
    let spans_rows = |access: &&&Access| group.inner.iter().all(|&axis| access.first.stride(axis) != 0);
    if let Some(longest) = accesses.iter().rev().find(spans_rows).filter(|_| !ordered) {
        sort_by_key(&mut axes, |&axis| -longest.first.stride(group.inner[axis]).abs());
    }
    axes
}

impl Space {
    /// The reduced axes come last, in the `order` that [`Order::axes`] gives.
    pub fn new(group: &Group, accesses: &[&Access], order: &[usize]) -> Self {
        let inner = Dims::from_iter(order.iter().map(|&axis| group.inner[axis]));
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
    node.device.info().target != Target::Interpreter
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

/// A group that has reductions, and how its rows are shared out.
pub struct Rows<'a> {
    pub space: &'a Space,
    pub group: &'a Group,
    pub node: &'a Node,
    /// The size of all the accumulators together.
    pub bytes: usize,
}

impl Rows<'_> {
    fn is_on_gpu(&self) -> bool {
        self.node.device.info().target != Target::Interpreter
    }

    /// How many threads a workgroup usually has.
    fn workgroup(&self) -> usize {
        1 << self.node.device.limits().workgroup_threads().min(256).ilog2()
    }

    fn fits_shared_memory(&self, accumulators: usize) -> bool {
        accumulators * self.bytes <= self.node.device.limits().shared_bytes()
    }

    /// How many elements of `axis` a thread can load at once.
    fn lanes(&self, axis: usize) -> usize {
        let fits = axis >= self.space.outer || self.fits_shared_memory(4 * self.workgroup());
        let divides = self.space.lens[axis].is_multiple_of(4);
        if takes_fours(self.space, self.group, self.node) && divides && fits { 4 } else { 1 }
    }

    /// How many elements a row has, or a part of one if the reduction is split.
    fn len(&self) -> usize {
        let whole = || self.space.lens[self.space.outer..].iter().product();
        self.group.parts.as_ref().map_or_else(whole, |&(_, len)| len)
    }

    /// If the reductions are `ordered`, their operators do not commute.
    pub fn fastest_order(&self, axes: Dims, ordered: bool) -> Order {
        let Self { space, group, .. } = *self;
        let workgroup = self.workgroup();
        let columns = space.has_columns();
        let along = if columns { space.outer - 1 } else { space.lens.len() - 1 };
        let lanes = self.lanes(along);
        let run = if columns { 1 } else { lanes };
        let len = self.len() / run;
        let mut threads = if ordered || !self.fits_shared_memory(workgroup) {
            1
        } else if columns {
            let most = if self.is_on_gpu() { 32 } else { workgroup };
            let side_by_side = (space.lens[along] / lanes).next_power_of_two().min(most);
            (workgroup / side_by_side).min((len / 4).next_power_of_two())
        } else if self.is_on_gpu() {
            len.div_ceil(16 / lanes).next_power_of_two().min(workgroup)
        } else if len < 32 {
            // The CPU's threads share a row in whole vectors, or else they would gather.
            1
        } else {
            len.div_ceil(16).next_power_of_two().clamp(16, workgroup)
        };
        let revisits =
            group.reductions > 1 || space.maps[0].strides[space.outer..].iter().any(|&stride| stride != 0);
        while revisits
            && !columns
            && threads >= workgroup
            && len > threads * MOST_RESIDENT / lanes
            && 2 * threads <= self.node.device.limits().workgroup_threads()
            && self.fits_shared_memory(2 * threads)
        {
            threads *= 2;
        }
        let share =
            len.div_ceil(threads).next_multiple_of(if lanes == 1 && len > 4 * threads { 4 } else { 1 });
        let resident =
            revisits && share * lanes <= MOST_RESIDENT && group.steps.len() <= 3 * LONGEST_UNROLLED;
        let unrolled = if resident {
            share
        } else if group.steps.len() <= LONGEST_UNROLLED {
            (16 / lanes).min(8)
        } else {
            1
        };
        Order { axes, run, threads, unrolled, resident }
    }

    /// Chooses `lanes` and all else that leaves the order as it is.
    pub fn lay(&self, order: &Order, lanes: &mut [usize]) -> (Teams, Grid) {
        let space = self.space;
        let last = space.lens.len() - 1;
        let columns = space.has_columns() && order.run == 1 && order.threads <= self.workgroup();
        if columns {
            lanes[space.outer - 1] = self.lanes(space.outer - 1);
        } else {
            lanes[last] = self.lanes(last).min(order.run);
        }
        let shares_workgroup = self.is_on_gpu() || columns || order.threads < 64;
        let teams = Teams {
            size: order.threads,
            across: if shares_workgroup { (self.workgroup() / order.threads).max(1) } else { 1 },
            radix: if self.is_on_gpu() { 16 } else { 4 },
            columns,
            run: order.run / lanes[last],
            turns: order.unrolled,
            resident: order.resident,
            exact: order.resident && order.unrolled * order.threads * order.run == self.len(),
        };
        if teams.size == 1 {
            return (teams, positions(&space.lens[..space.outer], lanes).0);
        }
        let rows: usize = (0..space.outer).map(|axis| space.lens[axis] / lanes[axis]).product();
        (teams, Grid::workgroups(rows.div_ceil(teams.across)).of_size(teams.size * teams.across))
    }
}
