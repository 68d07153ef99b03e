//! Local arrays in which a thread keeps several sets of values for some variables.

use crate::ir::*;

pub struct Slots {
    /// Each variable, and the array of its values.
    stacks: Vec<(Var, MemoryId)>,
}

impl Slots {
    pub fn new(b: &mut IrBuilder, vars: &[Var], count: u32) -> Self {
        let stack =
            |&var: &Var| (var, b.memory(Space::Private, (count * Self::bytes(&b.kernel, &[var])).into()));
        Self { stacks: vars.iter().map(stack).collect() }
    }

    /// The size of one slot.
    pub fn bytes(kernel: &Kernel, vars: &[Var]) -> u32 {
        vars.iter().map(|var| scalar_bytes(kernel.vars[var.index()])).sum()
    }

    pub fn save(&self, b: &mut IrBuilder, slot: Value) {
        for &(var, stack) in &self.stacks {
            let value = b.get(var);
            let value = b.convert(stored_ty(b.ty(value)), value);
            let access = b.access(stack, scalar_bytes(b.ty(value)) as u8, slot);
            b.store(access, value);
        }
    }

    pub fn restore(&self, b: &mut IrBuilder, slot: Value) {
        for &(var, stack) in &self.stacks {
            let ty = b.kernel.vars[var.index()];
            let access = b.access(stack, scalar_bytes(ty) as u8, slot);
            let value = b.load(stored_ty(ty), access);
            let value = if ty == Ty::Bool { b.nonzero(value) } else { value };
            b.set(var, value);
        }
    }
}

fn stored_ty(ty: Ty) -> Ty {
    if ty == Ty::Bool { Ty::U32 } else { ty }
}

fn scalar_bytes(ty: Ty) -> u32 {
    stored_ty(ty).bits() / 8
}

/// As [`IrBuilder::repeat`], for a body that is written through a rewriter.
pub fn repeat(r: &mut Rewriter, [start, end]: [Value; 2], write: &mut dyn FnMut(&mut Rewriter, Value)) {
    let mark = r.b.begin();
    let label = r.b.label();
    let index = r.b.result(Ty::U32);
    write(r, index);
    let body = r.b.end(mark);
    r.b.push(Stmt::For(Box::new(For { label, index, start, end, body, unroll: Unroll::By(1) })));
}
