//! The tape: a buffer in which each thread keeps the values that a derivative needs and cannot compute again.
//!
//! Those are the results of atomics and of inline PTX, and loads from memory that is later overwritten. A *taping* kernel is the
//! primal with a store after each. A derivative reads them back in the same order, through a cursor that it treats as one
//! more of the primal's variables. Word `k` of thread `t` is at `k * threads + t`, so neighbours share cache lines.

use kernmill_lang::abi::note::Render;
use kernmill_lang::data::Data;

use super::plan::Plan;
use crate::analysis::ranges::{self, Relevance};
use crate::ir::*;

const HOW_TO_MAKE_ROOM: Render = |words| {
    format!(
        "each thread has room for {} words, and the call's `.tape_words(..)` gives it more",
        u32::decode(words)
    )
};

/// Where a launch has its tape.
#[derive(Clone, Copy)]
pub struct TapeArguments {
    pub memory: MemoryId,
    /// The word of the argument that says how many threads it has room for.
    pub threads: usize,
    /// The same, for the words that each of them has.
    pub capacity: usize,
}

pub struct Tape {
    arguments: TapeArguments,
    pub(super) cursor: Var,
}

impl Tape {
    pub fn new(b: &mut IrBuilder, arguments: TapeArguments) -> Self {
        Self { arguments, cursor: b.var(Ty::U32) }
    }

    pub(super) fn read(&self, b: &mut IrBuilder, ty: Ty) -> Value {
        let words = Vec::from_iter((0..words_of(ty)).map(|_| {
            let access = self.advance(b);
            b.load(Ty::U32, access)
        }));
        b.join(ty, &words)
    }

    fn write(&self, b: &mut IrBuilder, value: Value) {
        for word in b.words(value) {
            let access = self.advance(b);
            b.store(access, word);
        }
    }

    /// The thread's next word.
    fn advance(&self, b: &mut IrBuilder) -> Access {
        let TapeArguments { memory, threads, capacity } = self.arguments;
        let [threads, capacity] = [threads, capacity].map(|word| b.param(Ty::U32, word));
        let cursor = b.get(self.cursor);
        let next = b.with(BinOp::Add, cursor, 1);
        b.set(self.cursor, next);

        let thread = b.builtin(Builtin::Index);
        let threads = b.to_index(threads);
        let [has_thread, has_word] = [b.lt(thread, threads), b.lt(cursor, capacity)];
        let guard = b.and(has_thread, has_word);
        b.kernel.reports.push(Report {
            title: "the gradient's tape is full",
            detail: Some(HOW_TO_MAKE_ROOM),
            position: b.position,
        });
        b.push(Stmt::Check(guard, ReportId(b.kernel.reports.len() as u32 - 1), vec![capacity]));
        let cursor = b.to_index(cursor);
        let at = b.mul_add(cursor, threads, thread);
        Access { guard, ..b.access(memory, 4, at) }
    }
}

fn words_of(ty: Ty) -> u32 {
    ty.bits().div_ceil(32)
}

/// Writes the primal, with a store to the tape after each value that belongs there.
pub fn write_taping(plan: &Plan, r: &mut Rewriter, tape: &Tape) {
    struct Taping<'a>(&'a Plan, &'a Tape);

    impl Pass for Taping<'_> {
        fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
            let Self(plan, tape) = *self;
            self.copy(r, stmt);
            for &result in stmt.results().iter().filter(|&&result| plan.analysis.is_taped(result)) {
                let value = self.value(r, result);
                tape.write(r.b, value);
            }
        }
    }
    Taping(plan, tape).kernel(r);
}

/// Works out, from a launch's arguments, how many words a thread may put on the tape.
pub struct TapeBound {
    /// The primal, with a [`Stmt::Reserve`] of its number of iterations before each counted loop. Range analysis bounds those.
    kernel: Kernel,
    relevance: Relevance,
    entries: Vec<TapeEntry>,
}

struct TapeEntry {
    words: u32,
    /// For each loop around it: the memory that its `Reserve` names, if it is counted.
    loops: Vec<Option<MemoryId>>,
}

impl TapeBound {
    pub fn new(plan: &Plan) -> Self {
        let mut pass = CountIterations { plan, loops: vec![], entries: vec![] };
        let kernel = pass.run(&plan.analysis.kernel);
        Self { relevance: Relevance::of(&kernel), kernel, entries: pass.entries }
    }

    /// `None` if a loop has no bound.
    pub fn words(&self, arguments: &[u32]) -> Option<u64> {
        let has_loops = self.entries.iter().any(|entry| !entry.loops.is_empty());
        let counts = if has_loops {
            ranges::prove(&self.kernel, &self.relevance, Some(arguments)).reserved
        } else {
            vec![]
        };
        // A loop that is never reached has no count.
        let iterations =
            |counter: MemoryId| counts.iter().find(|(own, _)| *own == counter).map_or(0, |(_, count)| *count);
        self.entries.iter().try_fold(0u64, |total, TapeEntry { words, loops }| {
            let words = loops
                .iter()
                .try_fold(u64::from(*words), |words, &counter| words.checked_mul(iterations(counter?)));
            total.checked_add(words?)
        })
    }
}

struct CountIterations<'a> {
    plan: &'a Plan,
    loops: Vec<Option<MemoryId>>,
    entries: Vec<TapeEntry>,
}

impl Pass for CountIterations<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        for &result in stmt.results().iter().filter(|&&result| self.plan.analysis.is_taped(result)) {
            self.entries.push(TapeEntry { words: words_of(r.old[result].ty), loops: self.loops.clone() });
        }
        let outside = self.loops.len();
        if let Stmt::For(range) = stmt {
            let [start, end] = [range.start, range.end].map(|bound| self.value(r, bound));
            let count = r.b.trip_count(start, end);
            let counter = r.b.memory(Space::Shared, 0);
            r.b.push(Stmt::Reserve(counter, count, 1));
            self.loops.push(Some(counter));
        } else if stmt.is_loop() {
            self.loops.push(None);
        }
        self.copy(r, stmt);
        self.loops.truncate(outside);
    }
}
