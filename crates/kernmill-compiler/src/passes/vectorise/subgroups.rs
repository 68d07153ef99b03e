//! Shuffles and ballots. A subgroup is several vectors, which exchange values through shared memory and a barrier.

use super::Vectoriser;
use crate::ir::*;

/// It is the same for every width of vector, so that a subgroup's sums round alike on all processors.
pub const SUBGROUP_SIZE: u32 = 32;

/// Two buffers, each with a word for every thread. Exchanges take them in turn, so that a vector may write the next while the
/// others are still reading the last, and one barrier is enough.
#[derive(Clone, Copy)]
pub struct SubgroupExchange {
    memory: MemoryId,
    /// The index at which the next exchange's buffer starts.
    next: Var,
}

impl Vectoriser<'_> {
    /// The memory for an exchange, and the index there of the subgroup's first word.
    fn begin_exchange(&mut self, b: &mut IrBuilder) -> (MemoryId, Value) {
        let words = u64::from(b.kernel.workgroup_threads().next_multiple_of(SUBGROUP_SIZE));
        let SubgroupExchange { memory, next } = *self.exchange.get_or_insert_with(|| SubgroupExchange {
            memory: b.memory(Space::Shared, 2 * 4 * words),
            next: b.var(Ty::U32),
        });
        let buffer = b.get(next);
        let other = b.with(BinOp::Xor, buffer, words);
        b.set(next, other);
        let subgroup = b.with(BinOp::And, self.first_thread, (!(SUBGROUP_SIZE - 1)).into());
        (memory, b.add(buffer, subgroup))
    }

    pub(super) fn shuffle(&mut self, r: &mut Rewriter, result: Value, value: Value, old_lane: Value) {
        let [value, lane] = [value, old_lane].map(|operand| self.value(r, operand));
        let b = &mut *r.b;
        let (memory, subgroup) = self.begin_exchange(b);
        let word_of = |b: &mut IrBuilder, thread| {
            let lane = b.with(BinOp::Rem, thread, SUBGROUP_SIZE.into());
            let word = b.add(subgroup, lane);
            b.to_index(word)
        };
        let first = word_of(b, self.first_thread);
        let own = self.strided(b, first, 1);
        let own = b.access(memory, 4, own);
        b.store(own, value);
        b.push(Stmt::Barrier(b.position));
        let shuffled = if self.divergence.is_uniform(old_lane) {
            let at = word_of(b, lane);
            let source = b.access(memory, 4, at);
            b.load(Ty::U32, source)
        } else {
            self.permuted(b, memory, subgroup, lane)
        };
        r.define(result, shuffled);
    }

    /// Gives each lane the word of a subgroup that it names. Permuting all of the subgroup's vectors is quicker than a gather.
    fn permuted(&self, b: &mut IrBuilder, memory: MemoryId, subgroup: Value, lane: Value) -> Value {
        let lane = b.with(BinOp::Rem, lane, SUBGROUP_SIZE.into());
        let mut chosen = None;
        for first_lane in (0..SUBGROUP_SIZE.into()).step_by(self.lanes as usize) {
            let first = b.with(BinOp::Add, subgroup, first_lane);
            let first = b.to_index(first);
            let at = self.strided(b, first, 1);
            let source = b.access(memory, 4, at);
            let vector = b.load(Ty::U32, source);
            let permuted = b.result(Ty::U32);
            b.push(Stmt::Shuffle(permuted, vector, lane));
            let is_earlier = b.with(BinOp::Lt, lane, first_lane);
            chosen = Some(chosen.map_or(permuted, |earlier| b.select(is_earlier, earlier, permuted)));
        }
        chosen.expect("a subgroup has a vector")
    }

    /// Each vector leaves its votes in a word of its own.
    pub(super) fn subgroup_ballot(&mut self, r: &mut Rewriter, results: &[Value; 4], vote: Value) {
        let vote = self.value(r, vote);
        let b = &mut *r.b;
        let (memory, subgroup) = self.begin_exchange(b);
        let word_of = |b: &mut IrBuilder, lane| {
            let word = b.add(subgroup, lane);
            b.access(memory, 4, word)
        };
        let first_lane = b.with(BinOp::Rem, self.first_thread, SUBGROUP_SIZE.into());
        let voting = b.and(self.active, vote);
        let votes = self.ballot(b, voting);
        let own = word_of(b, first_lane);
        b.store(own, votes);
        b.push(Stmt::Barrier(b.position));

        let first_of_subgroup = b.binary(BinOp::Sub, self.first_thread, first_lane);
        let threads = b.kernel.workgroup_threads();
        let mut all_votes = b.u32(0);
        for first_lane in (0..SUBGROUP_SIZE.min(threads)).step_by(self.lanes as usize) {
            let exists = b.with(BinOp::Lt, first_of_subgroup, (threads - first_lane).into());
            let first_lane = b.u32(first_lane);
            let access = word_of(b, first_lane);
            let votes = b.load(Ty::U32, access);
            let votes = b.select_or(exists, votes, 0);
            let in_place = b.binary(BinOp::Shl, votes, first_lane);
            all_votes = b.or(all_votes, in_place);
        }
        let none = b.u32(0);
        results.iter().zip([all_votes, none, none, none]).for_each(|(&result, word)| r.define(result, word));
    }
}
