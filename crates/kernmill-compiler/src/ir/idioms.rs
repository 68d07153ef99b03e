//! Sequences of several statements that both lowering and the passes write.

use super::*;

impl IrBuilder {
    /// A value's bits as `U32`s, the low one first.
    pub fn words(&mut self, a: Value) -> Vec<Value> {
        let ty = self.ty(a);
        if ty.bits() < 64 {
            return vec![if ty == Ty::Bool { self.convert(Ty::U32, a) } else { self.bitcast(Ty::U32, a) }];
        }
        let bits = self.bitcast(Ty::U64, a);
        let high = self.with(BinOp::Shr, bits, 32);
        vec![self.convert(Ty::U32, bits), self.convert(Ty::U32, high)]
    }

    /// An index as the two words that the host reads, even if it has only 32 bits.
    pub fn index_words(&mut self, a: Value) -> Vec<Value> {
        let mut words = self.words(a);
        if words.len() == 1 {
            let high = if self.ty(a).is_signed() { self.with(BinOp::Shr, a, 31) } else { self.u32(0) };
            words.push(self.bitcast(Ty::U32, high));
        }
        words
    }

    /// The reverse of [`Self::words`].
    pub fn join(&mut self, ty: Ty, words: &[Value]) -> Value {
        let [low, high] = *words else {
            return if ty == Ty::Bool { self.nonzero(words[0]) } else { self.bitcast(ty, words[0]) };
        };
        let low = self.convert(Ty::U64, low);
        let high = self.convert(Ty::U64, high);
        let high = self.with(BinOp::Shl, high, 32);
        let bits = self.or(high, low);
        self.bitcast(ty, bits)
    }

    /// How many integers `start..end` has, as the unsigned type of their width.
    pub fn trip_count(&mut self, start: Value, end: Value) -> Value {
        let end = self.binary(BinOp::Max, start, end);
        let count = self.binary(BinOp::Sub, end, start);
        self.bitcast(self.ty(start).unsigned(), count)
    }

    /// The position along each axis of a flat `index` into a box of this width and height, with x fastest.
    pub fn unflatten(&mut self, index: Value, size: [Value; 2]) -> [Value; 3] {
        let [width, height] = size;
        let x = self.binary(BinOp::Rem, index, width);
        let row = self.binary(BinOp::Div, index, width);
        [x, self.binary(BinOp::Rem, row, height), self.binary(BinOp::Div, row, height)]
    }

    /// The thread's position in its workgroup along `axis`, as a `U32`.
    pub fn local_position(&mut self, axis: usize) -> Value {
        let size = self.kernel.workgroup;
        let local = self.builtin(Builtin::Local);
        let stride: u32 = size[..axis].iter().product();
        let has_slower_axes = size[axis + 1..].iter().any(|&threads| threads > 1);
        let position = self.with(BinOp::Div, local, stride.into());
        if has_slower_axes || size[axis] == 1 {
            self.with(BinOp::Rem, position, size[axis].into())
        } else {
            position
        }
    }

    /// Atomically replaces the value at `access` by `change` of it, in a loop that compares and swaps, and gives the
    /// previous value. A change that makes no difference, such as adding zero, writes nothing and so does not contend.
    pub fn atomic_update(
        &mut self,
        ty: Ty,
        access: Access,
        change: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let seen = self.var(ty);
        let label = self.label();
        let zero = self.constant(ty, 0);
        let first = self.atomic(AtomicOp::Load, access, zero);
        self.set(seen, first);
        let body = self.body(|b| {
            let expected = b.get(seen);
            let leave_if_expected = |b: &mut Self, value| {
                let [value, expected] = [value, expected].map(|either| b.bitcast(ty.unsigned(), either));
                let same = b.binary(BinOp::Eq, value, expected);
                b.when(same, |b| b.push(Stmt::Break(label)));
            };
            let new = change(b, expected);
            leave_if_expected(b, new);
            let found = b.atomic(AtomicOp::CompareSwap(expected), access, new);
            b.set(seen, found);
            leave_if_expected(b, found);
        });
        self.push(Stmt::Loop { label, body, unroll: Unroll::BySize });
        self.get(seen)
    }

    /// What an atomic leaves in memory.
    pub fn updated(&mut self, op: AtomicOp, previous: Value, operand: Value) -> Value {
        let op = match op {
            AtomicOp::Load => return previous,
            AtomicOp::Store | AtomicOp::Swap => return operand,
            AtomicOp::CompareSwap(expected) => {
                let [found, expected] =
                    [previous, expected].map(|value| self.bitcast(self.ty(value).unsigned(), value));
                let matches = self.binary(BinOp::Eq, found, expected);
                return self.select(matches, operand, previous);
            }
            AtomicOp::Add => BinOp::Add,
            AtomicOp::Min => BinOp::Min,
            AtomicOp::Max => BinOp::Max,
            AtomicOp::And => BinOp::And,
            AtomicOp::Or => BinOp::Or,
            AtomicOp::Xor => BinOp::Xor,
        };
        self.binary(op, previous, operand)
    }

    /// The first thread's values, which have one type, in every thread of the workgroup.
    pub fn broadcast(&mut self, words: &[Value]) -> Vec<Value> {
        let ty = self.ty(words[0]);
        let size = ty.bits() as u8 / 8;
        let memory = self.memory(Space::Shared, u64::from(size) * words.len() as u64);
        let cell = |b: &mut Self, k| {
            let at = b.index(k);
            b.access(memory, size, at)
        };
        let local = self.builtin(Builtin::Local);
        let first = self.with(BinOp::Eq, local, 0);
        self.when(first, |b| {
            for (k, &word) in words.iter().enumerate() {
                let access = cell(b, k);
                b.store(access, word);
            }
        });
        self.push(Stmt::Barrier(self.position));
        let load = |k| {
            let access = cell(self, k);
            let value = self.result(ty);
            self.push(Stmt::LoadUniform(value, access));
            value
        };
        (0..words.len()).map(load).collect()
    }
}
