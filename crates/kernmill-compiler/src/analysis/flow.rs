//! The data flow of 64-bit integers, followed through variables and a thread's own arrays.
//!
//! ```text
//! set x0(v0)                   the sources of x0 are v0 and v2
//! loop l0()
//!   v1: U64 = get x0()         the source of v1 is x0
//!   v2: U64 = Add(v1, 1 U64)   the sources of v2 are v1 and the constant
//!   set x0(v2)
//! ```
//!
//! A *holder* is a variable, a local array or a constant table. Unlike a buffer or shared memory it has no layout that
//! others rely on, so a pass may change the width of what it holds. The graph ignores the order of statements.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::*;

/// A value, a variable or a memory. One range of numbers covers all three, in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FlowNode(usize);

impl FlowNode {
    pub fn of_var(kernel: &Kernel, var: Var) -> Self {
        Self(kernel.values.len() + var.index())
    }

    pub fn of_memory(kernel: &Kernel, memory: MemoryId) -> Self {
        Self(kernel.values.len() + kernel.vars.len() + memory.index())
    }

    /// How many nodes a kernel has.
    pub fn count(kernel: &Kernel) -> usize {
        kernel.values.len() + kernel.vars.len() + kernel.memories.len()
    }

    pub fn index(self) -> usize {
        self.0
    }

    /// The value that it is, unless it is a variable or a memory.
    pub fn value(self, kernel: &Kernel) -> Option<Value> {
        (self.0 < kernel.values.len()).then_some(Value(self.0 as u32))
    }
}

impl From<Value> for FlowNode {
    fn from(value: Value) -> Self {
        Self(value.index())
    }
}

pub struct FlowGraph {
    /// For a value that is read from a holder: that holder. For a holder: each value that is written to it. Other nodes
    /// have no entry.
    copied_from: FxHashMap<FlowNode, SmallVec<[FlowNode; 2]>>,
}

impl FlowGraph {
    pub fn of(kernel: &Kernel) -> Self {
        let mut copied_from = FxHashMap::<_, SmallVec<_>>::default();
        let mut add = |node, source| copied_from.entry(node).or_default().push(source);
        walk(&kernel.body, &mut |stmt| match transfer(kernel, stmt) {
            Some(Transfer::Read { value, holder }) => add(value.into(), holder),
            Some(Transfer::Write { holder, value }) => add(holder, value.into()),
            None => {}
        });
        Self { copied_from }
    }

    /// The nodes from which `node` is computed or copied.
    pub fn sources(&self, kernel: &Kernel, node: FlowNode) -> impl Iterator<Item = FlowNode> {
        let operands = node.value(kernel).map(|value| kernel[value].op.operands()).unwrap_or_default();
        operands
            .into_iter()
            .map(FlowNode::from)
            .chain(self.copied_from.get(&node).into_iter().flatten().copied())
    }
}

/// A 64-bit integer passes between a value and a holder.
pub enum Transfer {
    Read { value: Value, holder: FlowNode },
    Write { holder: FlowNode, value: Value },
}

pub fn transfer(kernel: &Kernel, stmt: &Stmt) -> Option<Transfer> {
    let holder_of = |access: &Access| {
        let is_holder = matches!(kernel[access.memory].space, Space::Private | Space::Table(_));
        is_holder.then(|| FlowNode::of_memory(kernel, access.memory))
    };
    let transfer = match *stmt {
        Stmt::Get(value, var) => Transfer::Read { value, holder: FlowNode::of_var(kernel, var) },
        Stmt::Set(var, value) => Transfer::Write { holder: FlowNode::of_var(kernel, var), value },
        Stmt::Load(ref values, ref access) => Transfer::Read { value: values[0], holder: holder_of(access)? },
        Stmt::Store(ref access, ref values) => {
            Transfer::Write { holder: holder_of(access)?, value: values[0] }
        }
        _ => return None,
    };
    let (Transfer::Read { value, .. } | Transfer::Write { value, .. }) = transfer;
    kernel[value].ty.is_wide_integer().then_some(transfer)
}
