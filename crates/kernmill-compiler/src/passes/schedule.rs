//! Lays the grid's threads onto a GPU's workgroups.
//!
//! ```text
//! store m0(Index, x)             index = Group0 * 256 + Local
//!                                if index < threads
//!                                  store m0(index, x)
//! ```
//!
//! A GPU gets one-dimensional workgroups in a grid of up to three axes, with a guard for the threads that round the
//! grid up. A kernel that uses its workgroup has no such guard, since it is launched in whole workgroups.

use std::mem::swap;

use crate::arguments::header;
use crate::ir::*;

/// A folded grid has this many workgroups along x, and the rest along y.
pub const FOLD: u32 = 1 << 15;

/// What a target tells a thread of its place in the grid. As a pass, it computes the other from that.
#[derive(Clone, Copy, PartialEq)]
pub enum Coordinates {
    FlatIndex,
    Positions,
}

impl Pass for Coordinates {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        let b = &mut *r.b;
        let width_and_height = |b: &mut IrBuilder| [0, 2].map(|word| b.param(def.ty, header::EXTENT + word));
        match (*self, def.op) {
            (Self::FlatIndex, Op::Builtin(Builtin::Position(axis))) => {
                let index = b.builtin(Builtin::Index);
                let size = width_and_height(b);
                b.unflatten(index, size)[usize::from(axis)]
            }
            (Self::Positions, Op::Builtin(Builtin::Index)) => {
                let [x, y, z] = [0, 1, 2].map(|axis| b.builtin(Builtin::Position(axis)));
                let [width, height] = width_and_height(b);
                let row = b.mul_add(z, height, y);
                b.mul_add(row, width, x)
            }
            _ => b.op(def.ty, def.op),
        }
    }
}

/// Whether the kernel is short and elementwise, so that one thread may do the work of four neighbours with vec4 loads
/// and stores.
pub fn suits_four_at_a_time(kernel: &Kernel) -> bool {
    const MOST_STATEMENTS: usize = 500;
    let is_elementwise = |stmt: &Stmt| match stmt {
        Stmt::Load(_, access) | Stmt::Store(access, _) => kernel.is_elementwise(access),
        _ => false,
    };
    let reads_a_constant = |access: &Access| match kernel[access.memory].space {
        Space::Buffer { writable, .. } => !writable && kernel.is_fixed(access.at),
        Space::Table(_) => true,
        Space::Page | Space::Shared | Space::Private => false,
    };
    let is_unsuited = |stmt: &Stmt| {
        !stmt.access().is_none_or(reads_a_constant)
            || matches!(stmt, Stmt::Loop { .. } | Stmt::Inline(_) | Stmt::Define(_))
    };
    kernel.cooperates.is_none()
        && size(&kernel.body) <= MOST_STATEMENTS
        && kernel.body.iter().all(|stmt| is_elementwise(stmt) || !stmt.contains(&is_unsuited))
}

/// How a launch's threads lie on a GPU.
#[derive(Clone, Copy)]
pub struct GpuGrid {
    /// The kernel uses only the flat index, and the grid has one axis.
    pub flat: bool,
    /// The grid is beyond the device's limits, and has been laid out in rows of [`FOLD`] workgroups.
    pub folded: bool,
    /// Each thread does the work of four neighbours.
    pub by_four: bool,
}

/// For a kernel that already uses the grid's [`Coordinates`].
pub fn onto_gpu(kernel: &Kernel, grid: GpuGrid) -> Kernel {
    GridMapping { grid, groups: vec![], positions: vec![] }.run(kernel)
}

struct GridMapping {
    grid: GpuGrid,
    /// What [`Builtin::Group`] has become, along each axis.
    groups: Vec<Value>,
    /// The same for [`Builtin::Position`]. In a flat grid there is only one, which is the index.
    positions: Vec<Value>,
}

impl Pass for GridMapping {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        match def.op {
            Op::Builtin(Builtin::Index) => self.positions[0],
            Op::Builtin(Builtin::Position(axis)) => self.positions[usize::from(axis)],
            Op::Builtin(Builtin::Group(axis)) => self.groups[usize::from(axis)],
            _ => r.b.op(def.ty, def.op),
        }
    }

    fn kernel(&mut self, r: &mut Rewriter) {
        let mut is_in_grid = self.locate_workgroup(r.b);
        for axis in 0..if self.grid.flat { 1 } else { 3 } {
            let position = self.locate_thread(r.b, axis);
            if r.old.cooperates.is_none() && !self.grid.by_four {
                let word = if self.grid.flat { header::THREADS } else { header::EXTENT + 2 * axis };
                let extent = r.b.param(r.old.index_ty, word);
                let is_within_axis = r.b.lt(position, extent);
                is_in_grid = r.b.and(is_in_grid, is_within_axis);
            }
        }
        let body = self.nested(r, |pass, r| match pass.grid.by_four {
            true => pass.four_at_a_time(r),
            false => pass.stmts(r, &r.old.body),
        });
        r.b.push(Stmt::If(is_in_grid, body, vec![]));
    }
}

/// The state of one of the four threads whose work a thread does.
struct VirtualThread {
    index: Value,
    values: Vec<Option<Value>>,
    vars: Vec<Var>,
}

impl VirtualThread {
    fn swap_with(&mut self, r: &mut Rewriter) {
        swap(&mut r.values, &mut self.values);
        swap(&mut r.vars, &mut self.vars);
    }
}

impl GridMapping {
    /// Computes the workgroup's position, and gives whether it is in the grid. A folded grid's last row may be too
    /// long.
    fn locate_workgroup(&mut self, b: &mut IrBuilder) -> Value {
        self.groups = (0..3).map(|axis| b.builtin(Builtin::Group(axis))).collect();
        let always = b.bool(true);
        if !self.grid.folded {
            return always;
        }
        let fold = b.u32(FOLD);
        let total = b.param(Ty::U32, header::GROUP_COUNT);
        let number = b.mul_add(self.groups[1], fold, self.groups[0]);
        let counts = [0, 1].map(|axis| b.param(Ty::U32, header::GROUPS + axis));
        self.groups =
            if self.grid.flat { [number, b.u32(0), b.u32(0)] } else { b.unflatten(number, counts) }.into();
        b.lt(number, total)
    }

    /// Computes the thread's position along the next axis.
    fn locate_thread(&mut self, b: &mut IrBuilder, axis: usize) -> Value {
        let local = b.local_position(axis);
        let size = b.index(b.kernel.workgroup[axis] as usize);
        let group = b.to_index(self.groups[axis]);
        let local = b.to_index(local);
        *self.positions.push_mut(b.mul_add(group, size, local))
    }

    /// The grid's last thread may have fewer than four elements, and takes those one by one.
    fn four_at_a_time(&mut self, r: &mut Rewriter) {
        let first = r.b.with(BinOp::Mul, self.positions[0], 4);
        let last = r.b.with(BinOp::Add, first, 3);
        let threads = r.b.param(r.old.index_ty, header::THREADS);
        let has_four = r.b.lt(last, threads);
        let interleaved = self.nested(r, |pass, r| pass.interleave(r, first));
        let one_by_one = self.one_by_one(r, first, threads);
        r.b.push(Stmt::If(has_four, interleaved, vec![one_by_one]));
    }

    /// Writes each statement once for each of four threads, which puts their loads side by side. Threads have no order
    /// among themselves, so this is one of the orders in which they might have run.
    fn interleave(&mut self, r: &mut Rewriter, first: Value) {
        let mut threads = [0, 1, 2, 3].map(|offset| VirtualThread {
            index: r.b.with(BinOp::Add, first, offset),
            values: r.values.clone(),
            vars: r.old.vars.iter().map(|&ty| r.b.var(ty)).collect(),
        });
        for stmt in &r.old.body {
            for thread in &mut threads {
                self.positions[0] = thread.index;
                thread.swap_with(r);
                self.copy(r, stmt);
                thread.swap_with(r);
            }
        }
    }

    /// A loop that runs the kernel for each index in `start..end`, with its variables zeroed each time.
    fn one_by_one(&mut self, r: &mut Rewriter, start: Value, end: Value) -> Stmt {
        let mark = r.b.begin();
        let label = r.b.label();
        let index = r.b.result(r.old.index_ty);
        self.positions[0] = index;
        for (&var, &ty) in r.vars.iter().zip(&r.old.vars) {
            let zero = r.b.constant(ty, 0);
            r.b.set(var, zero);
        }
        self.stmts(r, &r.old.body);
        Stmt::For(Box::new(For { label, index, start, end, body: r.b.end(mark), unroll: Unroll::BySize }))
    }
}
