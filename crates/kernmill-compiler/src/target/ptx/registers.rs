//! Virtual registers: their names, their declarations and their first values.
//!
//! | Register | Holds |
//! |---|---|
//! | `%p7`, `%r7`, `%d7` | A value or a variable of 1, 32 or 64 bits that has no name in Rust |
//! | `%total_7`, `%total_x3` | A value or a variable that has one |
//! | `%m0` | The address of a memory |
//! | `%near`, `%far` | The address of the next access: 32 bits for shared memory, and 64 for any other |
//! | `%kept0` | An address from which a later access takes a step |
//! | `%test`, `%half`, `%low`, `%high` | A temporary within one statement |

use super::PtxWriter;
use crate::ir::*;
use crate::target::{names, put};

/// The type for an instruction that does arithmetic.
pub fn typed(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool => "pred",
        Ty::U32 => "u32",
        Ty::I32 => "s32",
        Ty::U64 => "u64",
        Ty::I64 => "s64",
        Ty::F32 => "f32",
        Ty::F64 => "f64",
    }
}

/// The type for one that only moves bits.
pub fn untyped(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool => "pred",
        Ty::U32 | Ty::I32 | Ty::F32 => "b32",
        Ty::U64 | Ty::I64 | Ty::F64 => "b64",
    }
}

fn register(name: Option<String>, ty: Ty, number: usize) -> String {
    match (name, ty.bits()) {
        (Some(name), _) => format!("%{name}"),
        (None, 1) => format!("%p{number}"),
        (None, 32) => format!("%r{number}"),
        (None, _) => format!("%d{number}"),
    }
}

/// Whether an operation may have numbers written in place of its operands.
pub fn takes_immediates(op: Op) -> bool {
    matches!(op, Op::Binary(..) | Op::Select(..) | Op::Fma(..))
}

/// For each value: whether some instruction needs it in a register.
pub fn needed(kernel: &Kernel) -> Vec<bool> {
    let mut needed = vec![false; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        let takes_immediates = matches!(stmt, Stmt::Let(value) if takes_immediates(kernel[*value].op));
        for value in kernel.uses(stmt) {
            let is_number = kernel.constant(value).is_some() && kernel[value].ty != Ty::Bool;
            needed[value.index()] |= !(takes_immediates && is_number);
        }
    });
    needed
}

/// The operand whose register an operation shares, if it leaves the bits as they are.
pub fn alias(op: Op) -> Option<Value> {
    if let Op::Unary(UnOp::Bitcast | UnOp::FastMath, same) = op { Some(same) } else { None }
}

impl PtxWriter<'_> {
    /// The register of a value.
    pub(super) fn value(&self, value: Value) -> String {
        let Def { ty, op, .. } = self.kernel[value];
        if let Some(var) = self.in_place.home_of_chain(value) {
            return self.var(var);
        }
        match alias(op).or(self.in_place.first_of_chain(value)) {
            Some(same) => self.value(same),
            None => register(names::value_name(self.kernel, value), ty, value.index()),
        }
    }

    /// A value as an operand that may be an immediate.
    pub(super) fn operand(&self, value: Value) -> String {
        match (self.kernel.constant(value), self.kernel[value].ty) {
            (None, _) | (_, Ty::Bool) => self.value(value),
            (Some(bits), Ty::F32) => format!("0f{bits:08x}"),
            (Some(bits), Ty::F64) => format!("0d{bits:016x}"),
            (Some(bits), Ty::U32 | Ty::I32 | Ty::U64 | Ty::I64) => format!("{bits:#x}"),
        }
    }

    /// The register of a variable. Their numbers follow those of the values.
    pub(super) fn var(&self, var: Var) -> String {
        let kernel = self.kernel;
        register(names::var_name(kernel, var), kernel.vars[var.index()], kernel.values.len() + var.index())
    }

    pub(super) fn mov(&mut self, ty: Ty, to: &str, from: &str) {
        put!(self, "mov.{} {to}, {from};", untyped(ty));
    }

    /// Opens a function that starts at `position`. It declares every register, since only those that are used cost
    /// anything.
    pub(super) fn declare_registers(&mut self, position: &'static Position) {
        let kernel = self.kernel;
        let count = kernel.values.len() + kernel.vars.len() + 1;
        put!(self, ".reg .pred %p<{count}>, %test;");
        put!(self, ".reg .b16 %half;");
        put!(self, ".reg .b32 %r<{count}>, %low, %high, %near;");
        put!(self, ".reg .b64 %d<{count}>, %far;");
        for class in ["pred", "b32", "b64"] {
            let values = kernel.value_ids().filter(|&value| untyped(kernel[value].ty) == class);
            let vars = kernel.var_ids().filter(|var| untyped(kernel.vars[var.index()]) == class);
            let value_names = values.filter_map(|value| names::value_name(kernel, value));
            let var_names = vars.filter_map(|var| names::var_name(kernel, var));
            let named = Vec::from_iter(value_names.chain(var_names).map(|name| format!("%{name}")));
            named.chunks(8).for_each(|line| put!(self, ".reg .{class} {};", line.join(", ")));
        }
        self.last_line = None;
        self.locate(position);
    }

    /// Zeroes the variables of `body`, and those that it may pass to a function.
    pub(super) fn zero_vars(&mut self, body: &[Stmt]) {
        let mut vars = vars_of(body);
        vars.extend(self.captures.values().flat_map(|captures| &captures.vars));
        for var in vars {
            self.mov(self.kernel.vars[var.index()], &self.var(var), "0");
        }
    }

    /// Fills the register of a constant, an argument or a built-in, if it needs one. It ignores any other value.
    pub(super) fn load_global(&mut self, value: Value) {
        let Def { ty, op, .. } = self.kernel[value];
        if !self.needs_register[value.index()] || !op.is_global() {
            return;
        }
        let register = self.value(value);
        match op {
            Op::Const(bits) => self.mov(ty, &register, &format!("{bits:#x}")),
            // A load of 64 bits must be aligned.
            Op::Param(word) if ty.bits() == 64 && word % 2 == 1 => {
                let [low, high] = [4 * word, 4 * word + 4];
                put!(self, "ld.param.b32 %low, [arguments+{low}]; ld.param.b32 %high, [arguments+{high}];");
                put!(self, "mov.b64 {register}, {{%low, %high}};");
            }
            Op::Param(word) => put!(self, "ld.param.{} {register}, [arguments+{}];", untyped(ty), 4 * word),
            Op::Builtin(builtin) => put!(self, "mov.u32 {register}, {};", special_register(builtin)),
            _ => unreachable!("no other operation is global"),
        }
    }
}

fn special_register(builtin: Builtin) -> &'static str {
    match builtin {
        Builtin::Group(axis) => ["%ctaid.x", "%ctaid.y", "%ctaid.z"][usize::from(axis)],
        Builtin::Local => "%tid.x",
        Builtin::SubgroupSize => "32",
        Builtin::SubgroupLane => "%laneid",
        Builtin::Index | Builtin::Position(_) => unreachable!("scheduling replaces these"),
        Builtin::SubgroupIndex => unreachable!("CUDA's threads are never renumbered"),
        Builtin::InTrial => unreachable!("trials have been removed"),
    }
}
