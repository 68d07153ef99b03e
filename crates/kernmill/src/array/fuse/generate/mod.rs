//! Writes a plan's IR.
//!
//! A thread may take several neighbouring elements at once, its *vector lanes*. It computes each step for all
//! of them before the next step, which puts neighbouring loads side by side, where a later pass joins them
//! into a vec4. A thread beyond the end repeats the last one's work and drops the result, so that no function
//! ever sees an element that is not in the array.
//!
//! `indices` computes coordinates and addresses, and `rows` writes the loops and trees of reductions.

mod indices;
mod rows;

use indices::{FlatIndex, Point, ThreadPlace};
use kernmill_compiler::ir::{BinOp, Value};
use kernmill_compiler::lower::stage::{Generator, Item, Stage, Staged};
use kernmill_compiler::sorting::sort_by_key;
use kernmill_lang::abi::types::Type;

use super::plan::{ByAddress, KernelPlan, PlannedOp, PlannedStep};

/// For each slot, its item in each lane of each point.
type Items = Vec<Vec<Item>>;

impl Generator for KernelPlan {
    fn name(&self) -> &'static str {
        if self.outer == self.axes.len() { "array::map" } else { "array::reduce" }
    }

    fn write(&self, stage: &mut Stage) -> Staged<()> {
        let mut writer = KernelWriter {
            plan: self,
            varies_along_row: self.slots_that_vary_along_row(),
            lanes: self.lanes(self.outer),
            place: self.thread_place(stage.b()),
            per_row: vec![vec![]; self.steps.len()],
            resident: vec![vec![]; self.steps.len()],
        };
        // What varies along a row is computed later, within the loop of whichever reduction or store needs
        // it.
        for PlannedStep { slot, ty, op } in &self.steps {
            writer.per_row[usize::from(*slot)] = match *op {
                PlannedOp::Reduce { operator, operand } => writer.reduce(stage, ty.0, operator, operand)?,
                _ if writer.varies_along_row[usize::from(*slot)] => continue,
                _ => {
                    let operand = |slot: usize, k: usize| writer.per_row[slot][k].clone();
                    writer.step(
                        stage,
                        ty.0,
                        op,
                        std::slice::from_ref(&writer.place.row),
                        &writer.lanes,
                        &operand,
                    )?
                }
            };
        }
        writer.store_result(stage)
    }
}

impl PlannedOp {
    fn operands(&self) -> &[u16] {
        match self {
            Self::Map { operands, .. } | Self::Generate { key: operands, .. } => operands,
            Self::Fetch { index: operand, .. } | Self::Reduce { operand, .. } => {
                std::slice::from_ref(operand)
            }
            Self::Load { .. } => &[],
        }
    }
}

impl KernelPlan {
    fn runs_along_row(&self, pattern: usize) -> bool {
        self.patterns[pattern].strides[self.outer..].iter().any(|stride| !stride.is_zero())
    }

    fn slots_that_vary_along_row(&self) -> Vec<bool> {
        let mut varies = vec![false; self.steps.len()];
        for PlannedStep { slot, op, .. } in &self.steps {
            varies[usize::from(*slot)] = match *op {
                PlannedOp::Load { pattern, .. } | PlannedOp::Generate { pattern, .. } => {
                    self.runs_along_row(pattern)
                }
                PlannedOp::Reduce { .. } => false,
                _ => op.operands().iter().any(|&operand| varies[usize::from(operand)]),
            };
        }
        varies
    }
}

struct KernelWriter<'a> {
    plan: &'a KernelPlan,
    /// For each slot.
    varies_along_row: Vec<bool>,
    /// The vector lanes on the outer axes.
    lanes: Vec<Vec<usize>>,
    place: ThreadPlace,
    /// The slots that do not vary along a row.
    per_row: Items,
    /// Those that do, if the row stays in registers.
    resident: Items,
}

impl KernelWriter<'_> {
    /// One step, at each lane of each point. `operand` gives a slot's item at one of those, by its number
    /// among them.
    fn step(
        &self,
        stage: &mut Stage,
        ty: &Type,
        op: &PlannedOp,
        points: &[Point],
        lanes: &[Vec<usize>],
        operand: &dyn Fn(usize, usize) -> Item,
    ) -> Staged<Vec<Item>> {
        let point = |k: usize| &points[k / lanes.len()];
        let lane = |k: usize| &lanes[k % lanes.len()];
        let mut order: Vec<_> = (0..points.len() * lanes.len()).collect();
        if let PlannedOp::Load { pattern, .. } = *op
            && let Some(axis) = self.plan.patterns[pattern].vec4_axis
        {
            // The four loads of a vec4 must follow one another.
            sort_by_key(&mut order, |&k| (k / lanes.len(), lane(k)[axis + 1..].to_vec()));
        }
        let line = match op {
            PlannedOp::Map { line: Some(ByAddress(line)), .. } => {
                Some(crate::support::caller::position(line))
            }
            _ => None,
        };
        let mut items = vec![None; order.len()];
        for k in order {
            let index = |stage: &mut Stage, pattern: usize| {
                self.plan.flat_index(stage.b(), pattern, point(k), lane(k))
            };
            items[k] = Some(match *op {
                PlannedOp::Load { buffer, pattern } => {
                    let buffer = stage.buffer(buffer, ty);
                    let index = index(stage, pattern).whole;
                    stage.load(&buffer, index)?
                }
                PlannedOp::Fetch { buffer, index } => {
                    let buffer = stage.buffer(buffer, ty);
                    let index = stage.index(&operand(index.into(), k))?;
                    stage.load(&buffer, index)?
                }
                PlannedOp::Generate { function, pattern, ref key } => {
                    let FlatIndex { vec4, component, .. } = index(stage, pattern);
                    // There is one key, and taking it from one lane lets four neighbours share their work.
                    let key = key.iter().map(|&slot| operand(slot.into(), 0));
                    let index = [vec4, component].map(|part| stage.usize(part));
                    stage.call(function, key.chain(index), None)?
                }
                PlannedOp::Map { function, .. } | PlannedOp::Reduce { operator: function, .. } => {
                    stage.call(function, op.operands().iter().map(|&slot| operand(slot.into(), k)), line)?
                }
            });
        }
        Ok(items.into_iter().flatten().collect())
    }

    /// Stores slot 0, by pattern 0, in buffer 0.
    fn store_result(&mut self, stage: &mut Stage) -> Staged<()> {
        let plan = self.plan;
        let is_live = self.place.is_live;
        let output = stage.buffer(0, plan.steps[plan.steps.len() - 1].ty.0);
        let stores_whole_rows = plan.runs_along_row(0);
        let lanes = plan.lanes(if stores_whole_rows { plan.axes.len() } else { plan.outer });
        let store = &mut |stage: &mut Stage, points: &[Point], items: Vec<Item>, in_row: &[Value]| {
            items.iter().enumerate().try_for_each(|(k, item)| {
                let point = k / lanes.len();
                let index = plan.flat_index(stage.b(), 0, &points[point], &lanes[k % lanes.len()]).whole;
                let guard = stage.b().and(in_row[point], is_live);
                stage.store(&output, index, guard, item)
            })
        };
        if stores_whole_rows {
            return self.sweep(stage, 0, store);
        }
        let is_first_in_row = stage.b().with(BinOp::Eq, self.place.thread_in_row, 0);
        store(stage, std::slice::from_ref(&self.place.row), self.per_row[0].clone(), &[is_first_in_row])
    }
}
