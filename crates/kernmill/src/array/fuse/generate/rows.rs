//! The IR for reductions.
//!
//! The threads that share a row each stride along it, and combine the elements of a few iterations as a tree
//! before they add them to an accumulator. Their accumulators are then combined by a tree in shared memory.

use kernmill_compiler::ir::{BinOp, Builtin, IrBuilder, Value};
use kernmill_compiler::lower::stage::{Item, Stage, Staged};
use kernmill_lang::abi::types::Type;

use super::indices::{Point, unflatten};
use super::{Items, KernelWriter};
use crate::array::fuse::layout::RowSharing;
use crate::array::fuse::plan::PlannedStep;

/// Takes some points of a row, a slot's items there, and for each iteration whether it is within the row.
type Visit<'a> = &'a mut dyn FnMut(&mut Stage, &[Point], Vec<Item>, &[Value]) -> Staged<()>;

impl KernelWriter<'_> {
    /// The points of the runs at these `places` in the row.
    fn points_at(&self, b: &mut IrBuilder, places: &[Value]) -> Vec<Point> {
        let plan = self.plan;
        let run = plan.sharing.run as u64;
        let mut points = vec![];
        for &place in places {
            for neighbour in 0..run {
                let first = b.with(BinOp::Mul, place, run);
                let index = b.with(BinOp::Add, first, neighbour);
                let in_row = unflatten(b, index, plan.axes[plan.outer..].iter().map(|axis| axis.len));
                points.push([self.place.row.clone(), in_row].concat());
            }
        }
        points
    }

    /// The items of the slot `wanted` at these points. `known` has what has been computed there so far.
    fn items_at(
        &self,
        stage: &mut Stage,
        wanted: u16,
        points: &[Point],
        known: &mut Items,
    ) -> Staged<Vec<Item>> {
        let plan = self.plan;
        let lanes = plan.lanes(plan.axes.len());
        let mut needed = vec![wanted];
        for step in plan.steps.iter().rev() {
            if self.varies_along_row[usize::from(step.slot)] && needed.contains(&step.slot) {
                needed.extend(step.op.operands());
            }
        }
        let item = |known: &Items, slot: usize, k: usize| match self.varies_along_row[slot] {
            true => known[slot][k].clone(),
            false => self.per_row[slot][k % self.lanes.len()].clone(),
        };
        for PlannedStep { slot, ty, op } in plan.steps.iter().filter(|step| needed.contains(&step.slot)) {
            let slot = usize::from(*slot);
            if self.varies_along_row[slot] && known[slot].is_empty() {
                known[slot] = self.step(stage, ty.0, op, points, &lanes, &|slot, k| item(known, slot, k))?;
            }
        }
        Ok((0..points.len() * lanes.len()).map(|k| item(known, wanted.into(), k)).collect())
    }

    /// A thread's places in so many iterations, of which the first is at `first`.
    fn places_from(&self, b: &mut IrBuilder, first: Value, iterations: usize) -> Vec<Value> {
        let stride = self.plan.sharing.threads_per_row;
        (0..iterations).map(|iteration| b.with(BinOp::Add, first, (iteration * stride) as u64)).collect()
    }

    /// Visits the slot `wanted` over the thread's share of its row, in order.
    pub(super) fn sweep(&mut self, stage: &mut Stage, wanted: u16, visit: Visit) -> Staged<()> {
        let plan = self.plan;
        let points = plan.point_count(stage.b(), plan.outer..plan.axes.len());
        let runs = stage.b().with(BinOp::Div, points, plan.sharing.run as u64);
        if plan.sharing.resident {
            self.sweep_in_registers(stage, wanted, runs, visit)
        } else {
            self.sweep_in_loops(stage, wanted, runs, visit)
        }
    }

    /// With no loop, so that the next sweep can use what this one has computed.
    fn sweep_in_registers(&mut self, stage: &mut Stage, wanted: u16, len: Value, visit: Visit) -> Staged<()> {
        let RowSharing { unrolled, exact, .. } = self.plan.sharing;
        let b = stage.b();
        let mut in_row = vec![b.bool(true); unrolled];
        let mut places = self.places_from(b, self.place.thread_in_row, unrolled);
        let last = b.with(BinOp::Sub, len, 1);
        if !exact {
            for (place, in_row) in places.iter_mut().zip(&mut in_row) {
                *in_row = b.lt(*place, len);
                *place = b.binary(BinOp::Min, *place, last);
            }
        }
        let points = self.points_at(b, &places);
        let mut resident = std::mem::take(&mut self.resident);
        let items = self.items_at(stage, wanted, &points, &mut resident)?;
        self.resident = resident;
        visit(stage, &points, items, &in_row)
    }

    /// By an unrolled loop, and then a plain one for the remainder.
    fn sweep_in_loops(&self, stage: &mut Stage, wanted: u16, mut len: Value, visit: Visit) -> Staged<()> {
        let plan = self.plan;
        let RowSharing { threads_per_row, unrolled, .. } = plan.sharing;
        let b = stage.b();
        let always = b.bool(true);
        let mut start = self.place.thread_in_row;
        if let Some(split) = &plan.split {
            let part = plan.flat_index(b, split.pattern, &self.place.row, &self.lanes[0]).whole;
            let part_len = split.part_len.value(b);
            let skipped = b.binary(BinOp::Mul, part, part_len);
            let remaining = b.binary(BinOp::Sub, len, skipped);
            start = b.add(start, skipped);
            len = b.binary(BinOp::Min, remaining, part_len);
        }
        let mut write_loop = |stage: &mut Stage, count, start, unrolled: usize| {
            stage.repeat(count, &mut |stage, iteration| {
                let b = stage.b();
                let stride = b.index(unrolled * threads_per_row);
                let first = b.mul_add(iteration, stride, start);
                let places = self.places_from(b, first, unrolled);
                let points = self.points_at(b, &places);
                let items = self.items_at(stage, wanted, &points, &mut vec![vec![]; plan.steps.len()])?;
                visit(stage, &points, items, &vec![always; unrolled])
            })
        };
        if unrolled > 1 {
            let stride = (unrolled * threads_per_row) as u64;
            let count = stage.b().with(BinOp::Div, len, stride);
            write_loop(stage, count, start, unrolled)?;
            let b = stage.b();
            let done = b.with(BinOp::Mul, count, stride);
            start = b.add(start, done);
            len = b.binary(BinOp::Sub, len, done);
        }
        // This is `(len - thread_in_row).div_ceil(threads_per_row)`, in an order that never goes below zero.
        let b = stage.b();
        let padded = b.with(BinOp::Add, len, threads_per_row as u64 - 1);
        let own = b.binary(BinOp::Sub, padded, self.place.thread_in_row);
        let count = b.with(BinOp::Div, own, threads_per_row as u64);
        write_loop(stage, count, start, 1)
    }

    /// Each vector lane's result, in every thread that shares the row.
    pub(super) fn reduce(
        &mut self,
        stage: &mut Stage,
        ty: &Type,
        operator: usize,
        operand: u16,
    ) -> Staged<Vec<Item>> {
        let identity = stage.call(operator + 1, [], None)?;
        let lanes = self.lanes.len();
        let accumulators = (0..lanes).map(|_| stage.variable(&identity)).collect::<Staged<Vec<_>>>()?;
        self.sweep(stage, operand, &mut |stage, _, items, in_row| {
            let per_iteration = items.len() / in_row.len();
            for (lane, accumulator) in accumulators.iter().enumerate() {
                let own = items.iter().enumerate().skip(lane).step_by(lanes);
                let terms: Vec<_> =
                    own.map(|(k, item)| stage.select(in_row[k / per_iteration], item, &identity)).collect();
                let before = stage.get(accumulator)?;
                let more = pairwise(stage, operator, &terms)?;
                let after = stage.call(operator, [before, more], None)?;
                stage.set(accumulator, &after)?;
            }
            Ok(())
        })?;
        let totals =
            accumulators.iter().map(|accumulator| stage.get(accumulator)).collect::<Staged<Vec<_>>>()?;
        if self.plan.sharing.threads_per_row == 1 {
            Ok(totals)
        } else {
            self.combine_threads(stage, ty, operator, &totals)
        }
    }

    /// Combines the totals of the threads that share a row, through shared memory.
    fn combine_threads(
        &self,
        stage: &mut Stage,
        ty: &Type,
        operator: usize,
        totals: &[Item],
    ) -> Staged<Vec<Item>> {
        let RowSharing { threads_per_row, rows_per_workgroup, interleaved, radix, .. } = self.plan.sharing;
        let threads = threads_per_row * rows_per_workgroup;
        // From one of a row's threads to the next.
        let thread_stride = if interleaved { rows_per_workgroup } else { 1 };
        let b = stage.b();
        let thread = b.builtin(Builtin::Local);
        let always = b.bool(true);
        let thread = b.to_index(thread);
        let from_first = b.with(BinOp::Mul, self.place.thread_in_row, thread_stride as u64);
        let first_in_row =
            if rows_per_workgroup == 1 { b.index(0) } else { b.binary(BinOp::Sub, thread, from_first) };
        let shared = stage.shared(ty, threads * totals.len());
        let store = |stage: &mut Stage, totals: &[Item]| {
            totals.iter().enumerate().try_for_each(|(lane, total)| {
                let index = stage.b().with(BinOp::Add, thread, (lane * threads) as u64);
                stage.store(&shared, index, always, total)
            })
        };
        // Combines the totals of `count` of the row's threads, which are so far `apart`.
        let gather = |stage: &mut Stage, first, count: usize, apart: usize| {
            let of_lane = |lane: usize| {
                let load = |k: usize| {
                    let index = stage.b().with(
                        BinOp::Add,
                        first,
                        (lane * threads + k * apart * thread_stride) as u64,
                    );
                    stage.load(&shared, index)
                };
                let terms = (0..count).map(load).collect::<Staged<Vec<_>>>()?;
                pairwise(stage, operator, &terms)
            };
            (0..totals.len()).map(of_lane).collect::<Staged<Vec<_>>>()
        };

        store(stage, totals)?;
        stage.barrier();
        let mut remaining = threads_per_row;
        while remaining > 8 {
            let count = (remaining / 4).min(radix);
            remaining /= count;
            let takes_part = stage.b().with(BinOp::Lt, self.place.thread_in_row, remaining as u64);
            stage.when(takes_part, &mut |stage| {
                gather(stage, thread, count, remaining).and_then(|totals| store(stage, &totals))
            })?;
            stage.barrier();
        }
        // Every thread combines the last few, which spares a broadcast.
        gather(stage, first_in_row, remaining, 1)
    }
}

/// Combines `items` as a tree, which keeps their order and loses less to rounding than a chain does.
fn pairwise(stage: &mut Stage, operator: usize, items: &[Item]) -> Staged<Item> {
    if let [only] = items {
        return Ok(only.clone());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let halves = [pairwise(stage, operator, left)?, pairwise(stage, operator, right)?];
    stage.call(operator, halves, None)
}
