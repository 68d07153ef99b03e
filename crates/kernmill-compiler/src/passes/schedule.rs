//! Lays the grid's threads onto a device.
//!
//! A GPU gets one-dimensional workgroups in a grid of up to three axes, with a guard for the threads
//! that round the grid up.

use crate::arguments::header;
use crate::ir::*;

/// A folded grid has this many workgroups along x, and the rest along y.
pub const FOLD: u32 = 1 << 15;

/// Rewrites positions in terms of the flat index if true, and otherwise the reverse.
pub struct Flatten(pub bool);

impl Pass for Flatten {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        let extents = |b: &mut Builder| [0, 2].map(|word| b.param(def.ty, header::EXTENT + word));
        match def.op {
            Op::Builtin(Builtin::Position(axis)) if self.0 => {
                let (index, extents) = (r.b.builtin(Builtin::Index), extents(r.b));
                r.b.unflatten(index, extents)[usize::from(axis)]
            }
            Op::Builtin(Builtin::Index) if !self.0 => {
                let ([x, y, z], [width, height]) =
                    ([0, 1, 2].map(|axis| r.b.builtin(Builtin::Position(axis))), extents(r.b));
                let row = r.b.mul_add(z, height, y);
                r.b.mul_add(row, width, x)
            }
            _ => r.b.op(def.ty, def.op),
        }
    }
}

/// Whether the kernel only walks buffers in step with its index, so that a thread may do the work
/// of four neighbours with wide loads and stores.
pub fn suits_four_at_a_time(kernel: &Kernel) -> bool {
    const LONGEST: usize = 500;
    let walks = |stmt: &Stmt| match stmt {
        Stmt::Load(_, access) | Stmt::Store(access, _) => {
            kernel[access.at].op == Op::Builtin(Builtin::Index) && kernel.constant(access.guard) == Some(1)
        }
        _ => false,
    };
    let strays = |stmt: &Stmt| {
        let harmless = |access: &Access| match kernel[access.memory].space {
            Space::Buffer { writable: false, .. } => kernel.is_fixed(access.at),
            Space::Table(_) => true,
            _ => false,
        };
        !stmt.access().is_none_or(harmless)
            || matches!(stmt, Stmt::Loop(..) | Stmt::Inline(_) | Stmt::Define(_))
    };
    let sound = |stmt: &Stmt| walks(stmt) || !contains(std::slice::from_ref(stmt), &strays);
    kernel.cooperates.is_none() && size(&kernel.body) <= LONGEST && kernel.body.iter().all(sound)
}

pub struct Gpu {
    /// The kernel uses only the flat index, and the grid has one axis.
    pub flat: bool,
    /// The grid is beyond the device's limits, and has been laid out in rows of [`FOLD`].
    pub folded: bool,
    pub by_four: bool,
    pub places: Places,
}

/// What the built-ins have become.
#[derive(Default)]
pub struct Places {
    groups: Vec<Value>,
    positions: Vec<Value>,
}

impl Pass for Gpu {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        match def.op {
            Op::Builtin(Builtin::Index) => self.places.positions[0],
            Op::Builtin(Builtin::Position(axis)) => self.places.positions[usize::from(axis)],
            Op::Builtin(Builtin::Group(axis)) => self.places.groups[usize::from(axis)],
            _ => r.b.op(def.ty, def.op),
        }
    }

    fn kernel(&mut self, r: &mut Rewriter) {
        let (b, ty) = (&mut *r.b, r.old.index_ty);
        let mut groups = [0, 1, 2].map(|axis| b.builtin(Builtin::Group(axis)));
        let mut inside = b.bool(true);
        if self.folded {
            let (fold, count) = (b.u32(FOLD), b.param(Ty::U32, header::GROUP_COUNT));
            let number = b.mul_add(groups[1], fold, groups[0]);
            let counts = [0, 1].map(|axis| b.param(Ty::U32, header::GROUPS + axis));
            groups = if self.flat { [number, b.u32(0), b.u32(0)] } else { b.unflatten(number, counts) };
            inside = b.lt(number, count);
        }
        self.places.groups = groups.to_vec();
        for (axis, group) in groups.into_iter().enumerate().take(if self.flat { 1 } else { 3 }) {
            let (local, size) = (b.local_position(axis), b.index(r.old.workgroup[axis] as usize));
            let (group, local) = (b.to_index(group), b.to_index(local));
            let position = b.mul_add(group, size, local);
            self.places.positions.push(position);
            if r.old.cooperates.is_none() && !self.by_four {
                let extent = b.param(ty, if self.flat { header::THREADS } else { header::EXTENT + 2 * axis });
                let below = b.lt(position, extent);
                inside = b.and(inside, below);
            }
        }
        let mark = r.b.begin();
        match self.by_four {
            true => self.four_at_a_time(r),
            false => self.inline(r, &r.old.body),
        }
        let body = r.b.end(mark);
        r.b.push(Stmt::If(inside, body, vec![]));
    }
}

impl Gpu {
    /// Four threads take each statement in turn, which puts their loads side by side. Threads have
    /// no order among themselves, so this is one of the ways they might have run.
    fn four_at_a_time(&mut self, r: &mut Rewriter) {
        let first = r.b.with(BinOp::Mul, self.places.positions[0], 4);
        let (last, threads) = (r.b.with(BinOp::Add, first, 3), r.b.param(r.old.index_ty, header::THREADS));
        let whole = r.b.lt(last, threads);

        let mark = r.b.begin();
        let mut lanes = [0, 1, 2, 3].map(|lane| {
            let vars: Vec<_> = r.old.vars.iter().map(|&ty| r.b.var(ty)).collect();
            (r.b.with(BinOp::Add, first, lane), r.values.clone(), vars)
        });
        for stmt in &r.old.body {
            for (index, values, vars) in &mut lanes {
                self.places.positions[0] = *index;
                let mut swap = |r: &mut Rewriter| {
                    (std::mem::swap(&mut r.values, values), std::mem::swap(&mut r.vars, vars))
                };
                swap(r);
                self.copy(r, stmt);
                swap(r);
            }
        }
        let together = r.b.end(mark);

        let (label, index) = (r.b.label(), r.b.result(r.old.index_ty));
        self.places.positions[0] = index;
        for (&var, &ty) in r.vars.iter().zip(&r.old.vars) {
            let zero = r.b.constant(ty, 0);
            r.b.set(var, zero);
        }
        self.inline(r, &r.old.body);
        let one_by_one = For { label, index, start: first, end: threads, body: r.b.end(mark), unroll: false };
        r.b.push(Stmt::If(whole, together, vec![Stmt::For(Box::new(one_by_one))]));
    }
}
