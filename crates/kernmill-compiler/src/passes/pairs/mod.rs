//! Replaces each 64-bit integer by a pair of 32-bit ones, for a device that has none, as no browser has.
//!
//! ```text
//! v0: U64 = Add(a, b)            low = Add(a.low, b.low)
//!                                carry = Select(Lt(low, a.low), 1, 0)
//!                                high = Add(Add(a.high, b.high), carry)
//! ```
//!
//! It follows [`narrow`](super::narrow), so it meets only the values that really may need 64 bits.

mod arithmetic;

use arithmetic::Pair;

use crate::ir::*;

/// The kernel may use neither `f64` nor 64-bit atomics, which no such device has.
pub fn split(kernel: &Kernel) -> Kernel {
    Split::default().run(kernel)
}

#[derive(Default)]
struct Split {
    /// What each old 64-bit integer has become.
    pairs: IdMap<Value, Pair>,
    /// The variables of each low and high half.
    vars: IdMap<Var, [Var; 2]>,
    /// The tables of words that take the place of tables of 64-bit integers.
    tables: IdMap<MemoryId, MemoryId>,
}

impl Pass for Split {
    fn kernel(&mut self, r: &mut Rewriter) {
        for var in r.old.var_ids().filter(|var| r.old.vars[var.index()].is_wide_integer()) {
            self.vars.insert(var, [r.b.var(Ty::U32), r.b.var(Ty::U32)]);
        }
        self.stmts(r, &r.old.body);
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let old = r.old;
        let is_wide = |value: &Value| old[*value].ty.is_wide_integer();
        match stmt {
            Stmt::Let(value) if is_wide(value) => {
                let pair = self.wide_result(r, old[*value]);
                self.pairs.insert(*value, pair);
            }
            Stmt::Let(value) if old[*value].op.operands().iter().any(is_wide) => {
                let new = self.narrow_result(r, old[*value]);
                r.define(*value, new);
            }
            Stmt::Get(value, var) if is_wide(value) => {
                self.pairs.insert(*value, Pair::get(r.b, self.vars[*var]));
            }
            Stmt::Set(var, value) if is_wide(value) => self.pair(r, *value).set(r.b, self.vars[*var]),
            Stmt::Load(values, access) if is_wide(&values[0]) => {
                let [low, high] = self.halves(r, access).map(|half| r.b.load(Ty::U32, half));
                self.pairs.insert(values[0], Pair { low, high });
            }
            Stmt::Store(access, values) if is_wide(&values[0]) => {
                let [low, high] = self.halves(r, access);
                let pair = self.pair(r, values[0]);
                r.b.store(low, pair.low);
                r.b.store(high, pair.high);
            }
            Stmt::For(range) if is_wide(&range.index) => self.counted_loop(r, range),
            Stmt::Define(function) => {
                let mark = r.b.begin();
                let parameters = self.results(r, &function.parameters);
                self.stmts(r, &function.body);
                let body = r.b.end(mark);
                r.b.push(Stmt::Define(Box::new(Function { parameters, body, ..**function })));
            }
            Stmt::Call(call) => {
                let arguments = self.words(r, &call.arguments);
                let results = self.results(r, &call.results);
                r.b.push(Stmt::Call(Box::new(Call { function: call.function, arguments, results })));
            }
            Stmt::Return(results) => {
                let results = self.words(r, results);
                r.b.push(Stmt::Return(results));
            }
            // The host has already worked out the length.
            Stmt::Reserve(..) => {}
            _ => self.copy(r, stmt),
        }
    }
}

impl Split {
    fn pair(&self, r: &mut Rewriter, old: Value) -> Pair {
        match r.old[old].op {
            Op::Const(bits) => Pair::constant(r.b, bits),
            Op::Param(word) => {
                let [low, high] = [word, word + 1].map(|word| r.b.param(Ty::U32, word as usize));
                Pair { low, high }
            }
            _ => self.pairs[old],
        }
    }

    /// `values`, with two in place of each wide one.
    fn words(&mut self, r: &mut Rewriter, values: &[Value]) -> Vec<Value> {
        let mut words = vec![];
        for &value in values {
            if r.old[value].ty.is_wide_integer() {
                let Pair { low, high } = self.pair(r, value);
                words.extend([low, high]);
            } else {
                words.push(self.value(r, value));
            }
        }
        words
    }

    /// The same for values that a statement defines.
    fn results(&mut self, r: &mut Rewriter, values: &[Value]) -> Vec<Value> {
        for &value in values {
            if r.old[value].ty.is_wide_integer() {
                self.pairs.insert(value, Pair { low: r.b.result(Ty::U32), high: r.b.result(Ty::U32) });
            } else {
                r.result(value);
            }
        }
        self.words(r, values)
    }

    /// An operation that gives a 64-bit integer.
    fn wide_result(&mut self, r: &mut Rewriter, Def { ty, op, .. }: Def) -> Pair {
        match op {
            Op::Unary(UnOp::Not, a) => self.pair(r, a).map(|half| r.b.not(half)),
            // The rest are conversions and bit casts.
            Op::Unary(_, a) if r.old[a].ty.is_wide_integer() => self.pair(r, a),
            Op::Unary(_, a) => {
                let a = self.value(r, a);
                Pair::convert(r.b, a)
            }
            Op::Binary(op @ (BinOp::Shl | BinOp::Shr), a, by) => {
                let a = self.pair(r, a);
                let by = self.value(r, by);
                if op == BinOp::Shl { a.shift_left(r.b, by) } else { a.shift_right(r.b, by, ty.is_signed()) }
            }
            Op::Binary(op, a, b) => {
                let a = self.pair(r, a);
                let b = self.pair(r, b);
                a.binary(r.b, op, b, ty.is_signed())
            }
            Op::Select(condition, a, b) => {
                let condition = self.value(r, condition);
                let a = self.pair(r, a);
                let b = self.pair(r, b);
                Pair::select(r.b, condition, a, b)
            }
            Op::Fma(..) | Op::Math(..) | Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => {
                unreachable!("no such `Let` gives a 64-bit integer")
            }
        }
    }

    /// An operation that takes 64-bit integers and gives something else.
    fn narrow_result(&mut self, r: &mut Rewriter, Def { ty, op, .. }: Def) -> Value {
        let operands = op.operands();
        let is_signed = r.old[operands[0]].ty.is_signed();
        let pairs: Vec<_> = operands.iter().map(|&operand| self.pair(r, operand)).collect();
        match op {
            Op::Binary(BinOp::Eq, ..) => pairs[0].equals(r.b, pairs[1]),
            Op::Binary(BinOp::Lt, ..) => pairs[0].is_below(r.b, pairs[1], is_signed),
            Op::Unary(UnOp::Convert, _) if ty == Ty::F32 => pairs[0].to_float(r.b, is_signed),
            Op::Unary(UnOp::Convert, _) => r.b.bitcast(ty, pairs[0].low),
            _ => unreachable!("no other operation takes 64-bit integers and gives something else"),
        }
    }

    /// The accesses to the low word and the high word.
    fn halves(&mut self, r: &mut Rewriter, old: &Access) -> [Access; 2] {
        let mut access = self.access(r, old);
        if let Space::Table(table) = &r.old[old.memory].space {
            access.memory = *self.tables.get_or_insert_with(old.memory, || {
                let words = table.iter().flat_map(|bits| [bits & Ty::U32.mask(), bits >> 32]);
                r.b.memory(Space::Table(words.collect()), r.old[old.memory].bytes)
            });
        }
        let first = r.b.with(BinOp::Mul, access.at, 2);
        [0, 1].map(|word| Access { size: 4, at: r.b.with(BinOp::Add, first, word), ..access })
    }

    /// A `For` can count only in one value, so this one becomes a `Loop`.
    fn counted_loop(&mut self, r: &mut Rewriter, range: &For) {
        let start = self.pair(r, range.start);
        let end = self.pair(r, range.end);
        let counter = [r.b.var(Ty::U32), r.b.var(Ty::U32)];
        start.set(r.b, counter);
        let mark = r.b.begin();
        let label = r.label(range.label);
        let index = Pair::get(r.b, counter);
        let goes_on = index.is_below(r.b, end, r.old[range.index].ty.is_signed());
        r.b.push(Stmt::If(goes_on, vec![], vec![Stmt::Break(label)]));
        let one = Pair::constant(r.b, 1);
        index.plus(r.b, one).set(r.b, counter);
        self.pairs.insert(range.index, index);
        self.stmts(r, &range.body);
        let body = r.b.end(mark);
        let unroll = if range.unroll == Unroll::Fully { Unroll::BySize } else { range.unroll };
        r.b.push(Stmt::Loop { label, body, unroll });
    }
}
