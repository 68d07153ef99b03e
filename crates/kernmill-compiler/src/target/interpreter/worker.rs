//! Runs a plan's instructions for one batch after another.
//!
//! All of a batch's threads take each instruction together. Where they disagree on a branch, each side runs under a
//! mask, which matters only to assignments and to memory.

use std::ops::Range;

use super::check::Checker;
use super::chunks::{self, CHUNK};
use super::mask::{Blocks, Mask, lanes};
use super::memory::{AccessSite, BatchAccess};
use super::plan::{Instruction, Plan};
use super::registers::{BLOCK, BatchScratch, CHUNKS_PER_BLOCK, Register, each_chunk};
use super::shadow::Direction;
use crate::arguments::{double_word, header};
use crate::ir::{Builtin, Def, Label, Memory, Op, Position, Space, Ty};
use crate::target::batches::{BatchLocation, Batches};

/// Its masks have `W` words, which is enough for the plan's lanes.
pub struct BatchWorker<'a, const W: usize> {
    batches: &'a Batches<'a>,
    plan: &'a Plan,
    scratch: BatchScratch,
    /// Where each memory starts.
    bases: Vec<*mut u8>,
    /// For each label: the threads that have broken to it, and wait there for the rest.
    waiting: Vec<Mask<W>>,
    checker: Option<&'a mut Checker>,
}

impl<'a, const W: usize> BatchWorker<'a, W> {
    pub fn new(
        batches: &'a Batches<'a>,
        plan: &'a Plan,
        scratch: BatchScratch,
        checker: Option<&'a mut Checker>,
    ) -> Self {
        let address = |word| std::ptr::with_exposed_provenance_mut(double_word(batches.words, word) as usize);
        let base = |(memory, &offset): (&Memory, &usize)| match memory.space {
            Space::Buffer { word, .. } => address(word as usize),
            Space::Page => address(header::PAGE),
            Space::Shared | Space::Private | Space::Table(_) => scratch.at(offset),
        };
        let bases = plan.kernel.memories.iter().zip(&plan.memory_offsets).map(base).collect();
        let waiting = vec![Mask::NONE; plan.kernel.labels as usize];
        Self { batches, plan, scratch, bases, waiting, checker }
    }

    pub fn run(&mut self, batches: Range<u64>) {
        self.set_up_launch();
        for batch in batches {
            let location = self.batches.locate(batch);
            self.set_up_batch(&location);
            if self.checker.as_mut().is_some_and(|checker| !checker.begin_batch()) {
                return;
            }
            self.body(&self.plan.instructions, Mask::first(location.threads));
        }
    }

    /// Fills what is the same for every batch.
    fn set_up_launch(&self) {
        let plan = self.plan;
        let words = self.batches.words;
        for &(value, register) in &plan.globals {
            let Def { ty, op, .. } = plan.kernel[value];
            let fill = |bits| self.fill(register, ty, bits, &[]);
            let count_up_to = |period| {
                (0..plan.lanes)
                    .for_each(|lane| self.scratch.set_lane(register, lane, (lane % period) as u32));
            };
            match op {
                Op::Const(bits) if ty == Ty::Bool => fill(bits.wrapping_neg()),
                Op::Const(bits) => fill(bits),
                Op::Param(word) if ty.bits() == 64 => fill(double_word(words, word as usize)),
                Op::Param(word) => fill(words[word as usize].into()),
                Op::Builtin(Builtin::SubgroupSize) => fill(plan.subgroup_size as u64),
                Op::Builtin(Builtin::SubgroupLane) => count_up_to(plan.subgroup_size),
                Op::Builtin(Builtin::Local) => count_up_to(plan.lanes),
                // The other built-ins change from batch to batch.
                _ => {}
            }
        }
        for table in &plan.tables {
            // SAFETY: the plan has reserved this much scratch for the table.
            unsafe {
                self.scratch
                    .at(table.offset)
                    .copy_from_nonoverlapping(table.bytes.as_ptr(), table.bytes.len())
            };
        }
    }

    /// Fills the threads' positions and zeroes the variables.
    fn set_up_batch(&self, &BatchLocation { position, origin, .. }: &BatchLocation) {
        let plan = self.plan;
        for &(value, register) in &plan.globals {
            let (first, axis) = match plan.kernel[value].op {
                Op::Builtin(Builtin::Index) => (origin, 0),
                Op::Builtin(Builtin::Position(axis)) => (origin, usize::from(axis)),
                Op::Builtin(Builtin::Group(axis)) => (position, usize::from(axis)),
                _ => continue,
            };
            self.fill(register, plan.kernel[value].ty, first[axis], &plan.positions[axis]);
        }
        if !plan.var_bytes.is_empty() {
            // SAFETY: the plan has reserved this scratch for its variables.
            unsafe { self.scratch.at(plan.var_bytes.start).write_bytes(0, plan.var_bytes.len()) };
        }
    }

    /// Sets each lane to `start` plus its own offset. A uniform register just gets `start`.
    fn fill(&self, register: Register, ty: Ty, start: u64, offsets: &[u32]) {
        let scratch = self.scratch;
        let (chunks, _) = if register.is_uniform() { &[0; BLOCK] } else { offsets }.as_chunks::<CHUNK>();
        self.plan.simd.run(
            #[inline(always)]
            move || {
                let column = scratch.open(register);
                for (k, offsets) in chunks.iter().enumerate() {
                    let block = column.skip(k / CHUNKS_PER_BLOCK);
                    if ty.bits() == 64 {
                        block.set(k, std::array::from_fn(|lane| start.wrapping_add(offsets[lane].into())));
                    } else {
                        block.set(k, std::array::from_fn(|lane| (start as u32).wrapping_add(offsets[lane])));
                    }
                }
            },
        );
    }

    /// Those of `running` for which `condition` holds. Here and below, `span` is the blocks in which some are running.
    fn passing(&self, condition: Register, running: Mask<W>, span: Blocks) -> Mask<W> {
        let scratch = self.scratch;
        if condition.is_uniform() {
            return if scratch.get_lane::<u32>(condition, 0) == 0 { Mask::NONE } else { running };
        }
        let mut holds = Mask::NONE;
        let words = &mut holds.0;
        self.plan.simd.run(
            #[inline(always)]
            move || {
                for block in span {
                    let bits = |k| {
                        u64::from(chunks::bits(scratch.open(condition).skip(block).get(k))) << (k * CHUNK)
                    };
                    words[block % W] = bits(0) | bits(1) | bits(2) | bits(3);
                }
            },
        );
        holds & running
    }

    /// Returns the threads that reach the end.
    fn body(&mut self, body: &[Instruction], mut running: Mask<W>) -> Mask<W> {
        if body.is_empty() || !running.any() {
            return running;
        }
        let mut span = running.span();
        for instruction in body {
            let still_running = match instruction {
                Instruction::Assign32 { to, from } => {
                    self.assign::<u32>(*to, *from, &running, span);
                    continue;
                }
                Instruction::Compute { routine, operands } => {
                    routine.run(operands, self.scratch, span);
                    continue;
                }
                // The test at the top of a loop, which mostly lets every thread pass.
                Instruction::If { condition, then, otherwise }
                    if let ([], [Instruction::Break(label)]) = (&then[..], &otherwise[..]) =>
                {
                    let passing = self.passing(*condition, running, span);
                    let leaving = running.without(passing);
                    if !leaving.any() {
                        continue;
                    }
                    self.wait_at(*label, leaving);
                    passing
                }
                Instruction::If { condition, then, otherwise } => {
                    let passing = self.passing(*condition, running, span);
                    self.body(then, passing) | self.body(otherwise, running.without(passing))
                }
                Instruction::Block { label, body } => self.body(body, running) | self.take_waiting(*label),
                Instruction::Loop { label, body, position } => {
                    let mut inside = running;
                    while inside.any() && self.may_iterate(position, &inside) {
                        inside = self.body(body, inside);
                    }
                    self.take_waiting(*label)
                }
                Instruction::Break(label) => {
                    self.wait_at(*label, running);
                    return Mask::NONE;
                }
                _ => {
                    self.out_of_line(instruction, running, span);
                    continue;
                }
            };
            if still_running.differs_from(running) {
                running = still_running;
                span = running.span();
                if !running.any() {
                    break;
                }
            }
        }
        running
    }

    fn may_iterate(&mut self, position: &'static Position, inside: &Mask<W>) -> bool {
        self.checker.as_mut().is_none_or(|checker| checker.begin_iteration(position, inside.chunks()))
    }

    fn wait_at(&mut self, label: Label, threads: Mask<W>) {
        self.waiting[label.index()] = self.waiting[label.index()] | threads;
    }

    fn take_waiting(&mut self, label: Label) -> Mask<W> {
        std::mem::replace(&mut self.waiting[label.index()], Mask::NONE)
    }

    /// The rarer or longer instructions, which would crowd the loop in [`Self::body`].
    #[inline(never)]
    fn out_of_line(&mut self, instruction: &Instruction, running: Mask<W>, span: Blocks) {
        let simd = self.plan.simd;
        match instruction {
            Instruction::Assign64 { to, from } => self.assign::<u64>(*to, *from, &running, span),
            Instruction::Load(access) => {
                self.access(access, Some(Direction::Read), running, span, |site| access.load(simd, site));
            }
            Instruction::Store(access) => {
                self.access(access, Some(Direction::Write), running, span, |site| access.store(simd, site));
            }
            Instruction::Atomic(atomic) => {
                self.access(&atomic.access, None, running, span, |site| atomic.run(site))
            }
            Instruction::Barrier => self.checker.iter_mut().for_each(|checker| checker.barrier()),
            Instruction::Shuffle { result, value, lane } => self.shuffle(*result, *value, *lane, &running),
            Instruction::Ballot { results, vote } => {
                self.ballot(results, self.passing(*vote, running, span), &running)
            }
            Instruction::Assign32 { .. }
            | Instruction::Compute { .. }
            | Instruction::If { .. }
            | Instruction::Block { .. }
            | Instruction::Loop { .. }
            | Instruction::Break(_) => unreachable!("`body` runs these"),
        }
    }

    fn shuffle(&self, result: Register, value: Register, source: Register, running: &Mask<W>) {
        let scratch = self.scratch;
        let size = self.plan.subgroup_size;
        for lane in lanes(running.chunks()) {
            let from = lane - lane % size + scratch.get_lane::<u32>(source, lane) as usize % size;
            scratch.set_lane(result, lane, scratch.get_lane::<u32>(value, from));
        }
    }

    /// A subgroup here has at most 32 threads, so only the first word has votes.
    fn ballot(&self, results: &[Register; 4], votes: Mask<W>, running: &Mask<W>) {
        let size = self.plan.subgroup_size;
        for lane in lanes(running.chunks()) {
            let first = lane - lane % size;
            let own_votes = (votes.0[first / 64] >> (first % 64)) as u32 & (u32::MAX >> (32 - size));
            for (&result, bits) in results.iter().zip([own_votes, 0, 0, 0]) {
                self.scratch.set_lane(result, lane, bits);
            }
        }
    }

    fn assign<T: Copy>(&self, to: Register, from: Register, running: &Mask<W>, span: Blocks) {
        let scratch = self.scratch;
        let uniform = to.is_uniform();
        self.plan.simd.run(
            #[inline(always)]
            move || {
                each_chunk!(block in if uniform { Blocks::FIRST } else { span }, k, scratch[to, from], {
                    let bits = if uniform { u16::MAX } else { (running.0[block % W] >> (k * CHUNK)) as u16 };
                    to.set::<T>(k, chunks::blend(bits, from.get(k), to.get(k)));
                });
            },
        );
    }

    /// Applies an access's guard, shows the access to the checker, and has `perform` do it. An atomic has no
    /// `direction`, since it cannot race.
    fn access(
        &mut self,
        access: &BatchAccess,
        direction: Option<Direction>,
        running: Mask<W>,
        span: Blocks,
        perform: impl FnOnce(AccessSite),
    ) {
        let running = access.guard.map_or(running, |guard| self.passing(guard, running, span));
        if let (Some(checker), Some(direction)) = (&mut self.checker, direction) {
            checker.watch(&self.plan.kernel, access, direction, self.scratch, running.chunks());
        }
        perform(AccessSite {
            scratch: self.scratch,
            base: self.bases[access.memory],
            running: &running.0,
            span,
        });
    }
}
