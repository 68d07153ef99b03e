//! How a group's elements are dealt out to threads.
//!
//! Axes that every access walks in step are merged first. An elementwise kernel then has a thread for each
//! vec4, or in a transpose for each 4x4 tile, which needs no shared memory. A kernel with reductions has one
//! or more threads for each *row*, which is all that one position on the outer axes reduces.

use kernmill_compiler::sorting::sort_by_key;
use smallvec::SmallVec;

use super::group::{AccessPath, Group};
use crate::Grid;
use crate::array::graph::node::Node;
use crate::array::graph::reduce::ReductionOrder;
use crate::array::graph::strided::{Dims, Strided};
use crate::runtime::grid::GridCounts;

/// From this many elements on, a GPU's thread takes a vec4 at a time.
const FEWEST_FOR_VEC4: usize = 1024;
/// From this many on, that is worth a second launch, for the elements that it leaves over.
const FEWEST_FOR_EDGE: usize = 1 << 20;
/// The most elements of a row that a thread keeps in registers between reductions.
const MOST_RESIDENT: usize = 32;
/// Unrolling keeps more loads in flight, but a body of more steps than this is not unrolled.
const LONGEST_UNROLLED: usize = 12;
/// Even a small GPU runs about so many threads at once. A kernel with no more takes as long as one thread
/// does.
const CONCURRENT_THREADS: usize = 1 << 14;

/// A group's accesses, over as few axes as they allow.
pub struct IterationSpace {
    pub lens: Dims,
    /// The axes from here on are reduced.
    pub outer: usize,
    /// The strided part of each access. The first is the store's.
    pub maps: SmallVec<[Strided; 4]>,
}

/// The order of a group's reduced axes in which it reads memory best, as in [`ReductionOrder::axes`].
pub fn fastest_axes(group: &Group, accesses: &[&AccessPath], keeps_order: bool) -> Dims {
    let mut axes = Dims::from_iter(0..group.inner.len());
    let spans_row = |access: &&&AccessPath| group.inner.iter().all(|&axis| access.first.stride(axis) != 0);
    if let Some(longest) = accesses.iter().rev().find(spans_row).filter(|_| !keeps_order) {
        sort_by_key(&mut axes, |&axis| -longest.first.stride(group.inner[axis]).abs());
    }
    axes
}

impl IterationSpace {
    /// The reduced axes come last, in the `order` that [`ReductionOrder::axes`] gives.
    pub fn new(group: &Group, accesses: &[&AccessPath], order: &[usize]) -> Self {
        let inner = Dims::from_iter(order.iter().map(|&axis| group.inner[axis]));
        let maps = accesses
            .iter()
            .map(|access| Strided { offset: access.first.offset, ..Strided::default() })
            .collect();
        let mut space = Self { lens: Dims::new(), outer: 0, maps };
        let outer = (0..group.space.len()).filter(|axis| group.space[*axis] > 1 && !inner.contains(axis));
        for (axis, is_outer) in outer.map(|axis| (axis, true)).chain(inner.iter().map(|&axis| (axis, false)))
        {
            let len = group.space[axis];
            let last = space.lens.len().wrapping_sub(1);
            let continues = |(map, access): (&Strided, &&AccessPath)| {
                map.stride(last) == access.first.stride(axis) * len as i64
            };
            if space.lens.len() > if is_outer { 0 } else { space.outer }
                && space.maps.iter().zip(accesses).all(continues)
            {
                space.lens[last] *= len;
                for (map, access) in space.maps.iter_mut().zip(accesses) {
                    map.strides[last] = access.first.stride(axis);
                }
            } else {
                space.lens.push(len);
                for (map, access) in space.maps.iter_mut().zip(accesses) {
                    map.strides.push(access.first.stride(axis));
                }
                space.outer += usize::from(is_outer);
            }
        }
        space
    }

    /// Whether most inputs are contiguous along the last outer axis and not along the rows, as in a sum of
    /// columns.
    pub fn reduces_columns(&self) -> bool {
        let last = self.lens.len() - 1;
        let lies_along = |axis| {
            self.maps[1..].iter().filter(|map| map.stride(last) != 0 && map.stride(axis).abs() == 1).count()
        };
        self.outer > 0 && lies_along(self.outer - 1) > lies_along(last)
    }

    /// Of a large space whose rows are no multiple of four, the axis along which a thread should still take four elements, to keep
    /// as many loads in flight. Several such rows are not aligned, so it then takes one element from each.
    fn ragged_axis(&self) -> Option<usize> {
        let width = *self.lens.last()?;
        let axis = self.lens.len().saturating_sub(2);
        let is_large = self.lens.iter().product::<usize>() >= FEWEST_FOR_EDGE;
        let stores_runs = width >= 64 && self.maps[0].stride(self.lens.len() - 1) == 1;
        (is_large && stores_runs && !width.is_multiple_of(4) && self.lens[axis] >= 4).then_some(axis)
    }

    /// If an input is contiguous along another axis than the last, moves that axis next to the last, and
    /// returns true.
    pub fn arrange_transpose(&mut self) -> bool {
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

/// Whether a thread should take vec4s. On the CPU it does not, since the threads are already SIMD lanes.
pub fn takes_vec4s(space: &IterationSpace, group: &Group, node: &Node) -> bool {
    node.device.info().target.traits().is_gpu
        && space.lens.iter().product::<usize>() >= FEWEST_FOR_VEC4
        && group.steps.iter().all(|step| step.node.ty.size() <= 16)
}

/// Which of a group's elements one launch takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    All,
    /// As many along one axis as make whole vec4s.
    Vec4s,
    /// The rest.
    Edge,
}

/// Chooses the vector `lanes` of each axis, and the grid, for a group with no reductions. It may cut the `space` and its `extent` down
/// to [`Extent::Vec4s`].
pub fn lay_out_elementwise(
    space: &mut IterationSpace,
    extent: &mut Extent,
    lanes: &mut [usize],
    group: &Group,
    node: &Node,
) -> Grid {
    let transposes = space.arrange_transpose();
    let rank = space.lens.len();
    let tiled = 1 + usize::from(transposes && group.steps.len() <= LONGEST_UNROLLED);
    if takes_vec4s(space, group, node) {
        (0..rank)
            .rev()
            .take(tiled)
            .take_while(|&axis| space.lens[axis].is_multiple_of(4))
            .for_each(|axis| lanes[axis] = 4);
        if let Some(axis) = space.ragged_axis().filter(|_| !transposes) {
            let (covered, rest) = (space.lens[axis] / 4 * 4, space.lens[axis] % 4);
            if *extent == Extent::Edge {
                space.lens[axis] = rest;
                space.maps.iter_mut().for_each(|map| map.offset += covered as i64 * map.stride(axis));
            } else {
                (space.lens[axis], lanes[axis]) = (covered, 4);
                *extent = if rest == 0 { Extent::All } else { Extent::Vec4s };
            }
        }
    }
    let grid = thread_for_each_point(&space.lens, lanes);
    let width = if rank == 0 { 1 } else { space.lens[rank - 1] / lanes[rank - 1] };
    let threads = node.device.limits().workgroup_threads().min(256);
    match rank {
        ..2 => grid,
        _ if transposes => grid.of_size([16, threads / 16]),
        _ if width.is_multiple_of(threads) || width >= 8 * threads => grid.of_size(threads),
        _ => grid,
    }
}

/// The last axis goes along x, the one before along y, and the rest along z.
fn thread_for_each_point(lens: &[usize], lanes: &[usize]) -> Grid {
    let mut extent = lens.iter().zip(lanes).rev().map(|(len, lanes)| len / lanes);
    let extent = [extent.next().unwrap_or(1), extent.next().unwrap_or(1), extent.product()];
    Grid::threads(GridCounts::new(&extent[..lens.len().clamp(1, 3)]))
}

/// How the threads of a workgroup share rows.
#[derive(Clone, Copy, Default, Hash)]
pub struct RowSharing {
    pub threads_per_row: usize,
    pub rows_per_workgroup: usize,
    /// Neighbouring threads have neighbouring rows, and not neighbouring parts of one.
    pub interleaved: bool,
    /// How many partial results one thread combines between barriers.
    pub radix: usize,
    /// How many neighbours a thread takes one by one, where a [`ReductionOrder`] has it take more than its
    /// vector lanes can.
    pub run: usize,
    /// How many iterations are written out.
    pub unrolled: usize,
    /// Those iterations cover the row, so values stay in registers from one reduction to the next.
    pub resident: bool,
    /// They cover it exactly.
    pub exact: bool,
}

/// Chooses how to lay out a group that has reductions.
pub struct RowLayout<'a> {
    pub space: &'a IterationSpace,
    pub group: &'a Group,
    pub node: &'a Node,
    /// The size of all the accumulators together.
    pub accumulator_bytes: usize,
}

impl RowLayout<'_> {
    fn is_on_gpu(&self) -> bool {
        self.node.device.info().target.traits().is_gpu
    }

    /// How many threads a workgroup usually has.
    fn workgroup(&self) -> usize {
        1 << self.node.device.limits().workgroup_threads().min(256).ilog2()
    }

    fn fits_shared_memory(&self, accumulators: usize) -> bool {
        accumulators * self.accumulator_bytes <= self.node.device.limits().shared_bytes()
    }

    /// How many elements of `axis` a thread can load at once.
    fn lanes(&self, axis: usize) -> usize {
        let fits = axis >= self.space.outer || self.fits_shared_memory(4 * self.workgroup());
        let divides = self.space.lens[axis].is_multiple_of(4);
        if takes_vec4s(self.space, self.group, self.node) && divides && fits { 4 } else { 1 }
    }

    /// How many elements a row has, or a part of one if the reduction is split.
    fn len(&self) -> usize {
        let whole = || self.space.lens[self.space.outer..].iter().product();
        self.group.split.map_or_else(whole, |split| split.part_len)
    }

    /// With `keeps_order`, some operator does not commute, so each row gets one thread.
    pub fn fastest_order(&self, axes: Dims, keeps_order: bool) -> ReductionOrder {
        let Self { space, group, .. } = *self;
        let workgroup = self.workgroup();
        let columns = space.reduces_columns();
        let along = if columns { space.outer - 1 } else { space.lens.len() - 1 };
        let lanes = self.lanes(along);
        let run = if columns { 1 } else { lanes };
        let len = self.len() / run;
        let revisits = group.reduction_count > 1
            || space.maps[0].strides[space.outer..].iter().any(|&stride| stride != 0);
        let mut threads = if keeps_order || !self.fits_shared_memory(workgroup) {
            1
        } else if columns {
            let most = if self.is_on_gpu() { 32 } else { workgroup };
            let side_by_side = (space.lens[along] / lanes).next_power_of_two().min(most);
            (workgroup / side_by_side).min((len / 4).next_power_of_two())
        } else if self.is_on_gpu() {
            // A kernel that revisits its rows, as a softmax does, has much to do for each element. If they
            // are too few to fill the GPU, it ends soonest with the least for each thread to do.
            let widest = len.next_power_of_two().min(workgroup);
            let rows: usize = space.lens[..space.outer].iter().product();
            if revisits && rows <= CONCURRENT_THREADS / widest {
                widest
            } else {
                len.div_ceil(16 / lanes).next_power_of_two().min(workgroup)
            }
        } else if len < 32 {
            // The CPU's threads share a row in whole vectors, or else they would gather.
            1
        } else {
            // Combining their totals costs as much as many elements do, so a row that is read once gets few.
            len.div_ceil(if revisits { 16 } else { 256 }).next_power_of_two().clamp(16, workgroup)
        };
        // A kernel that goes over a row more than once should keep it in registers, with more threads if need
        // be.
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
        ReductionOrder { axes, run, threads, unrolled, resident }
    }

    /// Chooses the vector `lanes`, the grid, and whatever else has no effect on the order.
    pub fn lay_out(&self, order: &ReductionOrder, lanes: &mut [usize]) -> (RowSharing, Grid) {
        let space = self.space;
        let last = space.lens.len() - 1;
        let columns = space.reduces_columns() && order.run == 1 && order.threads <= self.workgroup();
        if columns {
            lanes[space.outer - 1] = self.lanes(space.outer - 1);
        } else {
            lanes[last] = self.lanes(last).min(order.run);
        }
        let shares_workgroup = self.is_on_gpu() || columns || order.threads < 64;
        let sharing = RowSharing {
            threads_per_row: order.threads,
            rows_per_workgroup: if shares_workgroup { (self.workgroup() / order.threads).max(1) } else { 1 },
            radix: if self.is_on_gpu() { 16 } else { 4 },
            interleaved: columns,
            run: order.run / lanes[last],
            unrolled: order.unrolled,
            resident: order.resident,
            exact: order.resident && order.unrolled * order.threads * order.run == self.len(),
        };
        if sharing.threads_per_row == 1 {
            return (sharing, thread_for_each_point(&space.lens[..space.outer], lanes));
        }
        let rows: usize = (0..space.outer).map(|axis| space.lens[axis] / lanes[axis]).product();
        (
            sharing,
            Grid::workgroups(rows.div_ceil(sharing.rows_per_workgroup))
                .of_size(sharing.threads_per_row * sharing.rows_per_workgroup),
        )
    }
}
