//! Runs a plan's steps for one batch of threads at a time.
//!
//! All of a batch's threads take each step together. Where they disagree on a branch, each side
//! runs under a mask, which matters only to assignments and to memory.

use std::cell::Cell;
use std::ops::Range;

use crate::arguments::{double_word, header};
use crate::ir::{Builtin, Op, Space, Ty};

use super::check::Checker;
use super::memory::{Access, Target};
use super::plan::{Batching, Plan, Step};
use super::registers::{BLOCK, Blocks, CHUNKS_PER_BLOCK, Mask, Register, Scratch, each_chunk, lanes};
use super::simd::CHUNK;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code)] [u8; 64]);

thread_local! {
    /// The registers and local arrays of the batch that this thread is running.
    static SCRATCH: Cell<Vec<Line>> = const { Cell::new(vec![]) };
}

/// The host could not give a thread this much scratch memory.
pub struct NoMemory {
    pub bytes: usize,
}

/// A launch's grid, cut into batches.
pub struct Batches<'a> {
    pub plan: &'a Plan,
    words: &'a [u32],
    pub extent: [u64; 3],
    /// How many batches lie along each axis.
    counts: [u64; 3],
}

pub fn unflatten(index: u64, [width, height, _]: [u64; 3]) -> [u64; 3] {
    [index % width, index / width % height, index / width / height]
}

impl<'a> Batches<'a> {
    pub fn new(plan: &'a Plan, words: &'a [u32]) -> Self {
        let extent = [0, 2, 4].map(|word| double_word(words, header::EXTENT + word));
        let counts = match plan.batching {
            Batching::Flat => [double_word(words, header::THREADS).div_ceil(plan.lanes as u64), 1, 1],
            Batching::Rows => [extent[0].div_ceil(plan.lanes as u64), extent[1], extent[2]],
            Batching::Workgroups => [0, 1, 2].map(|axis| words[header::GROUPS + axis].into()),
        };
        Self { plan, words, extent, counts }
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().product()
    }

    /// A batch's place among the others, its first thread's position, and how many threads it has.
    fn locate(&self, batch: u64) -> ([u64; 3], [u64; 3], usize) {
        let place =
            if self.plan.batching == Batching::Flat { [batch, 0, 0] } else { unflatten(batch, self.counts) };
        let (first, lanes) = (place[0] * self.plan.lanes as u64, self.plan.lanes as u64);
        let rest = match self.plan.batching {
            Batching::Flat => double_word(self.words, header::THREADS) - first,
            Batching::Rows => self.extent[0] - first,
            Batching::Workgroups => {
                let origin = [0, 1, 2].map(|axis| place[axis] * u64::from(self.plan.kernel.workgroup[axis]));
                return (place, origin, self.plan.kernel.workgroup_threads() as usize);
            }
        };
        (place, [first, place[1], place[2]], rest.min(lanes) as usize)
    }

    /// A thread's position in the grid.
    pub fn position(&self, batch: u64, lane: usize) -> [u64; 3] {
        let (_, origin, _) = self.locate(batch);
        let local = match self.plan.batching {
            Batching::Flat => return unflatten(origin[0] + lane as u64, self.extent),
            Batching::Rows => [lane as u64, 0, 0],
            Batching::Workgroups => unflatten(lane as u64, self.plan.kernel.workgroup.map(u64::from)),
        };
        [0, 1, 2].map(|axis| origin[axis] + local[axis])
    }

    /// Gives this thread the scratch memory that it needs to run batches.
    pub fn prepare_thread(&self) -> Result<(), NoMemory> {
        let bytes =
            self.plan.windowed.as_ref().map_or(0, |plan| plan.scratch_bytes).max(self.plan.scratch_bytes);
        let lines = bytes / size_of::<Line>() + 1;
        let mut scratch = SCRATCH.take();
        if scratch.len() < lines {
            scratch = vec![];
            scratch.try_reserve_exact(lines).map_err(|_| NoMemory { bytes })?;
            scratch.resize(lines, Line([0; 64]));
        }
        SCRATCH.set(scratch);
        Ok(())
    }

    /// Runs some of the batches on this thread, which has been [prepared](Self::prepare_thread).
    pub fn run(&self, batches: Range<u64>, checker: Option<&mut Checker>) {
        let Some(windowed) = &self.plan.windowed else { return self.run_with(self.plan, batches, checker) };
        let full = (double_word(self.words, header::THREADS) / self.plan.lanes as u64)
            .clamp(batches.start, batches.end);
        self.run_with(windowed, batches.start..full, None);
        self.run_with(self.plan, full..batches.end, None);
    }

    fn run_with(&self, plan: &Plan, batches: Range<u64>, checker: Option<&mut Checker>) {
        if batches.is_empty() {
            return;
        }
        let mut memory = SCRATCH.take();
        assert!(size_of_val(&memory[..]) > plan.scratch_bytes, "the thread has not been prepared");
        // SAFETY: the memory is this thread's own, aligned, and large enough for the plan.
        let scratch = unsafe { Scratch::new(memory.as_mut_ptr().cast()) };
        match self.plan.lanes {
            ..=256 => Worker::<4>::new(self, plan, scratch, checker).run(batches),
            257..=512 => Worker::<8>::new(self, plan, scratch, checker).run(batches),
            _ => Worker::<16>::new(self, plan, scratch, checker).run(batches),
        }
        SCRATCH.set(memory);
    }
}

struct Worker<'a, const W: usize> {
    batches: &'a Batches<'a>,
    plan: &'a Plan,
    scratch: Scratch,
    /// Where each memory starts.
    bases: Vec<*mut u8>,
    /// The threads that have broken to each label.
    waiting: Vec<Mask<W>>,
    checker: Option<&'a mut Checker>,
}

impl<'a, const W: usize> Worker<'a, W> {
    fn new(
        batches: &'a Batches<'a>,
        plan: &'a Plan,
        scratch: Scratch,
        checker: Option<&'a mut Checker>,
    ) -> Self {
        let words = batches.words;
        let address = |word: usize| std::ptr::with_exposed_provenance_mut(double_word(words, word) as usize);
        let base = |(memory, &place): (&crate::ir::Memory, &usize)| match memory.space {
            Space::Buffer { word, .. } => address(word as usize),
            Space::Page => address(header::PAGE),
            _ => scratch.at(place),
        };
        let bases = plan.kernel.memories.iter().zip(&plan.places).map(base).collect();
        let worker = Self {
            batches,
            plan,
            scratch,
            bases,
            waiting: vec![Mask::NONE; plan.kernel.labels as usize],
            checker,
        };
        worker.set_up();
        worker
    }

    /// Fills what is the same for every batch.
    fn set_up(&self) {
        let (plan, words) = (self.plan, self.batches.words);
        for &(value, register) in &plan.globals {
            let ty = plan.kernel[value].ty;
            match plan.kernel[value].op {
                Op::Const(bits) if ty == Ty::Bool => self.fill(register, ty, bits.wrapping_neg(), &[]),
                Op::Const(bits) => self.fill(register, ty, bits, &[]),
                Op::Param(word) if ty.bits() == 64 => {
                    self.fill(register, ty, double_word(words, word as usize), &[])
                }
                Op::Param(word) => self.fill(register, ty, words[word as usize].into(), &[]),
                Op::Builtin(Builtin::SubgroupSize) => self.fill(register, ty, plan.subgroup as u64, &[]),
                Op::Builtin(builtin @ (Builtin::Local | Builtin::SubgroupLane)) => {
                    let period = if builtin == Builtin::Local { plan.lanes } else { plan.subgroup };
                    (0..plan.lanes)
                        .for_each(|lane| self.scratch.set_lane(register, lane, (lane % period) as u32));
                }
                _ => {}
            }
        }
        for &(place, ref bytes) in &plan.tables {
            // SAFETY: the plan has reserved this much scratch for the table.
            unsafe { self.scratch.at(place).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }

    /// Sets each thread's value to `start` plus its own offset.
    fn fill(&self, register: Register, ty: Ty, start: u64, offsets: &[u32]) {
        let (scratch, (offsets, _)) =
            (self.scratch, if register.is_uniform() { &[0; BLOCK] } else { offsets }.as_chunks::<CHUNK>());
        self.plan.simd.run(
            #[inline(always)]
            move |_| {
                let column = scratch.open(register);
                for (chunk, offsets) in offsets.iter().enumerate() {
                    if ty.bits() == 64 {
                        column
                            .skip(chunk / CHUNKS_PER_BLOCK)
                            .set(chunk, std::array::from_fn(|lane| start.wrapping_add(offsets[lane].into())));
                    } else {
                        column.skip(chunk / CHUNKS_PER_BLOCK).set(
                            chunk,
                            std::array::from_fn(|lane| (start as u32).wrapping_add(offsets[lane])),
                        );
                    }
                }
            },
        );
    }

    fn run(&mut self, batches: Range<u64>) {
        let plan = self.plan;
        for batch in batches {
            let (place, origin, threads) = self.batches.locate(batch);
            for &(value, register) in &plan.globals {
                let (start, axis) = match plan.kernel[value].op {
                    Op::Builtin(Builtin::Index) => (origin[0], 0),
                    Op::Builtin(Builtin::Position(axis)) => (origin[usize::from(axis)], axis),
                    Op::Builtin(Builtin::Group(axis)) => (place[usize::from(axis)], axis),
                    _ => continue,
                };
                self.fill(register, plan.kernel[value].ty, start, &plan.positions[usize::from(axis)]);
            }
            for (k, window) in plan.windows.iter().enumerate() {
                self.scratch
                    .point(1 + k, self.bases[window.memory].wrapping_add(origin[0] as usize * window.size));
            }
            if !plan.vars.is_empty() {
                // SAFETY: the plan has reserved this scratch for its variables.
                unsafe { self.scratch.at(plan.vars.start).write_bytes(0, plan.vars.len()) };
            }
            if self.checker.as_mut().is_some_and(|checker| !checker.begin()) {
                return;
            }
            self.steps(&plan.steps, Mask::first(threads));
        }
    }

    /// Those of `running` for which `condition` holds.
    fn passing(&self, condition: Register, running: Mask<W>, span: Blocks) -> Mask<W> {
        let (scratch, mut holds) = (self.scratch, Mask::NONE);
        if condition.is_uniform() {
            return if scratch.get_lane::<u32>(condition, 0) == 0 { holds } else { running };
        }
        let words = &mut holds.0;
        self.plan.simd.run(
            #[inline(always)]
            move |simd| {
                for block in span {
                    let bits =
                        |k| u64::from(simd.bits(scratch.open(condition).skip(block).get(k))) << (k * CHUNK);
                    words[block % W] = bits(0) | bits(1) | bits(2) | bits(3);
                }
            },
        );
        holds.with(running, |a, b| a & b)
    }

    /// Returns the threads that reach the end.
    fn steps(&mut self, steps: &[Step], mut running: Mask<W>) -> Mask<W> {
        if steps.is_empty() || !running.any() {
            return running;
        }
        let mut span = running.span();
        for step in steps {
            let next = match step {
                Step::Assign(to, from, false) => {
                    self.assign::<u32>(*to, *from, &running, span);
                    continue;
                }
                Step::Compute(operation) => {
                    operation.run(self.scratch, span);
                    continue;
                }
                // The test at the top of a loop, which mostly lets every thread pass.
                Step::If(condition, then, otherwise)
                    if let ([], [Step::Break(label)]) = (&then[..], &otherwise[..]) =>
                {
                    let passing = self.passing(*condition, running, span);
                    let leaving = running.with(passing, |all, some| all & !some);
                    if !leaving.any() {
                        continue;
                    }
                    self.waiting[*label] = self.waiting[*label].with(leaving, |a, b| a | b);
                    passing
                }
                Step::If(condition, then, otherwise) => {
                    let passing = self.passing(*condition, running, span);
                    let (then, failing) =
                        (self.steps(then, passing), running.with(passing, |all, some| all & !some));
                    self.steps(otherwise, failing).with(then, |a, b| a | b)
                }
                Step::Block(label, body) => {
                    self.steps(body, running).with(self.arrivals(*label), |a, b| a | b)
                }
                Step::Loop(label, body, position) => {
                    let mut inside = running;
                    while inside.any()
                        && self.checker.as_mut().is_none_or(|checker| checker.turn(position, inside.chunks()))
                    {
                        inside = self.steps(body, inside);
                    }
                    self.arrivals(*label)
                }
                Step::Break(label) => {
                    self.waiting[*label] = self.waiting[*label].with(running, |a, b| a | b);
                    return Mask::NONE;
                }
                _ => {
                    self.act(step, running, span);
                    continue;
                }
            };
            if next.with(running, |a, b| a ^ b).any() {
                (running, span) = (next, next.span());
                if !running.any() {
                    break;
                }
            }
        }
        running
    }

    fn arrivals(&mut self, label: usize) -> Mask<W> {
        std::mem::replace(&mut self.waiting[label], Mask::NONE)
    }

    /// A step that only the running threads may take.
    #[inline(never)]
    fn act(&mut self, step: &Step, running: Mask<W>, span: Blocks) {
        let (scratch, simd, subgroup) = (self.scratch, self.plan.simd, self.plan.subgroup);
        match step {
            Step::Assign(to, from, _) => self.assign::<u64>(*to, *from, &running, span),
            Step::Load(access) => {
                self.reach(access, Some(false), running, span, |target| access.load(simd, target))
            }
            Step::Store(access) => {
                self.reach(access, Some(true), running, span, |target| access.store(simd, target))
            }
            Step::Atomic(atomic) => {
                self.reach(&atomic.access, None, running, span, |target| atomic.run(target))
            }
            Step::Barrier => self.checker.iter_mut().for_each(|checker| checker.barrier()),
            Step::Shuffle([result, value, from]) => lanes(running.chunks()).for_each(|lane| {
                let from = lane - lane % subgroup + scratch.get_lane::<u32>(*from, lane) as usize % subgroup;
                scratch.set_lane(*result, lane, scratch.get_lane::<u32>(*value, from));
            }),
            Step::Ballot(words, vote) => {
                let votes = self.passing(*vote, running, span);
                for lane in lanes(running.chunks()) {
                    let first = lane - lane % subgroup;
                    let own = (votes.0[first / 64] >> (first % 64)) as u32 & (u32::MAX >> (32 - subgroup));
                    words
                        .iter()
                        .zip([own, 0, 0, 0])
                        .for_each(|(&word, bits)| scratch.set_lane(word, lane, bits));
                }
            }
            _ => {}
        }
    }

    fn assign<T: Copy>(&self, to: Register, from: Register, running: &Mask<W>, span: Blocks) {
        let (scratch, uniform) = (self.scratch, to.is_uniform());
        self.plan.simd.run(
            #[inline(always)]
            move |simd| {
                each_chunk!(block in if uniform { Blocks::FIRST } else { span }, k, scratch[to, from], {
                    let bits = if uniform { u16::MAX } else { (running.0[block % W] >> (k * CHUNK)) as u16 };
                    to.set::<T>(k, simd.blend(bits, from.get(k), to.get(k)));
                });
            },
        );
    }

    /// `writes` is `None` for an atomic, which cannot race.
    fn reach(
        &mut self,
        access: &Access,
        writes: Option<bool>,
        running: Mask<W>,
        span: Blocks,
        act: impl FnOnce(Target),
    ) {
        let running = access.guard.map_or(running, |guard| self.passing(guard, running, span));
        if let (Some(checker), Some(writes)) = (&mut self.checker, writes) {
            checker.touch(&self.plan.kernel, access, writes, self.scratch, running.chunks());
        }
        act(Target { scratch: self.scratch, base: self.bases[access.memory], running: &running.0, span });
    }
}
