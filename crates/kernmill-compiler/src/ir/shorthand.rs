//! The [`IrBuilder`]'s method for each operation and simple statement. Each works out its result's type.

use super::*;

impl IrBuilder {
    /// A constant with the low bits of `bits`.
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.op(ty, Op::Const(bits & ty.mask()))
    }

    pub fn float(&mut self, ty: Ty, value: f64) -> Value {
        self.constant(ty, ty.float_bits(value))
    }

    pub fn bool(&mut self, truth: bool) -> Value {
        self.constant(Ty::Bool, truth.into())
    }

    pub fn u32(&mut self, value: u32) -> Value {
        self.constant(Ty::U32, value.into())
    }

    /// A constant of the kernel's index type.
    pub fn index(&mut self, value: usize) -> Value {
        self.constant(self.kernel.index_ty, value as u64)
    }

    /// A constant of Rust's `usize`, which may be wider than an index.
    pub fn usize(&mut self, value: usize) -> Value {
        self.constant(Ty::USIZE, value as u64)
    }

    /// The argument that starts at `word`.
    pub fn param(&mut self, ty: Ty, word: usize) -> Value {
        self.op(ty, Op::Param(word as u32))
    }

    pub fn builtin(&mut self, builtin: Builtin) -> Value {
        self.op(builtin.ty(self.kernel.index_ty), Op::Builtin(builtin))
    }

    pub fn unary(&mut self, op: UnOp, a: Value) -> Value {
        self.op(if op == UnOp::IsNan { Ty::Bool } else { self.ty(a) }, Op::Unary(op, a))
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.unary(UnOp::Not, a)
    }

    pub fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let ty = if op.is_comparison() { Ty::Bool } else { self.ty(a) };
        self.op(ty, Op::Binary(op, a, b))
    }

    /// `op` with a constant on the right.
    pub fn with(&mut self, op: BinOp, a: Value, bits: u64) -> Value {
        let ty = if matches!(op, BinOp::Shl | BinOp::Shr) { Ty::U32 } else { self.ty(a) };
        let b = self.constant(ty, bits);
        self.binary(op, a, b)
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::And, a, b)
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::Or, a, b)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::Add, a, b)
    }

    /// `a * b + c`, for integers.
    pub fn mul_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(BinOp::Mul, a, b);
        self.add(product, c)
    }

    pub fn lt(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::Lt, a, b)
    }

    /// `a <= b`, for integers too.
    pub fn le(&mut self, a: Value, b: Value) -> Value {
        if self.ty(a).is_float() {
            return self.binary(BinOp::Le, a, b);
        }
        let greater = self.lt(b, a);
        self.not(greater)
    }

    pub fn ne(&mut self, a: Value, b: Value) -> Value {
        let equal = self.binary(BinOp::Eq, a, b);
        self.not(equal)
    }

    pub fn nonzero(&mut self, a: Value) -> Value {
        let zero = self.with(BinOp::Eq, a, 0);
        self.not(zero)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.op(self.ty(a), Op::Select(condition, a, b))
    }

    /// `a` if `condition` holds, and otherwise the constant with these bits.
    pub fn select_or(&mut self, condition: Value, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.select(condition, a, b)
    }

    /// As [`UnOp::Convert`]. It also converts a `Bool` to an integer.
    pub fn convert(&mut self, ty: Ty, a: Value) -> Value {
        if self.ty(a) == Ty::Bool && ty != Ty::Bool {
            let one = self.constant(ty, 1);
            return self.select_or(a, one, 0);
        }
        self.op(ty, Op::Unary(UnOp::Convert, a))
    }

    /// Converts `a` to the kernel's index type.
    pub fn to_index(&mut self, a: Value) -> Value {
        self.convert(self.kernel.index_ty, a)
    }

    pub fn to_usize(&mut self, a: Value) -> Value {
        self.convert(Ty::USIZE, a)
    }

    pub fn bitcast(&mut self, ty: Ty, a: Value) -> Value {
        self.op(ty, Op::Unary(UnOp::Bitcast, a))
    }

    pub fn get(&mut self, var: Var) -> Value {
        let value = self.result(self.kernel.vars[var.index()]);
        self.push(Stmt::Get(value, var));
        value
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.push(Stmt::Set(var, value));
    }

    /// An access to a scalar of `size` bytes, with no guard. `at` may be any integer.
    pub fn access(&mut self, memory: MemoryId, size: u8, at: Value) -> Access {
        Access { memory, size, at: self.to_index(at), guard: self.bool(true), position: self.position }
    }

    pub fn load(&mut self, ty: Ty, access: Access) -> Value {
        let value = self.result(ty);
        self.push(Stmt::Load(Values::from_elem(value, 1), access));
        value
    }

    pub fn store(&mut self, access: Access, value: Value) {
        self.push(Stmt::Store(access, Values::from_elem(value, 1)));
    }

    /// The `value` of that `lane` of the subgroup.
    pub fn shuffle(&mut self, value: Value, lane: Value) -> Value {
        let result = self.result(self.ty(value));
        self.push(Stmt::Shuffle(result, value, lane));
        result
    }

    /// Gives the previous value.
    pub fn atomic(&mut self, op: AtomicOp, access: Access, operand: Value) -> Value {
        let previous = self.result(self.ty(operand));
        self.push(Stmt::Atomic(previous, op, access, operand));
        previous
    }
}
