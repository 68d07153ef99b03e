//! Where 64-bit integers come from, followed through variables and a thread's own arrays.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::*;

/// A value, a variable or a memory. They are numbered in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(pub usize);

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self(value.index())
    }
}

pub struct Flow {
    len: usize,
    /// For a value that is read from a holder, that holder. For a holder, each value that is written to it.
    held: FxHashMap<Node, SmallVec<[Node; 2]>>,
}

impl Flow {
    pub fn of(kernel: &Kernel) -> Self {
        let mut held = FxHashMap::<_, SmallVec<_>>::default();
        walk(&kernel.body, &mut |stmt| match transfer(kernel, stmt) {
            Some(Transfer::Read(value, holder)) => held.entry(value.into()).or_default().push(holder),
            Some(Transfer::Write(holder, value)) => held.entry(holder).or_default().push(value.into()),
            None => {}
        });
        Self { len: kernel.values.len() + kernel.vars.len() + kernel.memories.len(), held }
    }

    pub fn node_count(&self) -> usize {
        self.len
    }

    /// The nodes from which `node` is computed or copied.
    pub fn sources(&self, kernel: &Kernel, node: Node) -> impl Iterator<Item = Node> {
        let operands = kernel.values.get(node.0).into_iter().flat_map(|def| def.op.operands());
        operands.map(Node::from).chain(self.held.get(&node).into_iter().flatten().copied())
    }
}

/// A 64-bit integer passes between a value and a *holder*: a variable, a thread's own array or a constant table.
/// Unlike a buffer or shared memory, a holder has no layout that others rely on.
pub enum Transfer {
    Read(Value, Node),
    Write(Node, Value),
}

pub fn transfer(kernel: &Kernel, stmt: &Stmt) -> Option<Transfer> {
    let is_own = |access: &Access| matches!(kernel[access.memory].space, Space::Private | Space::Table(_));
    let transfer = match stmt {
        Stmt::Get(value, var) => Transfer::Read(*value, var_node(kernel, *var)),
        Stmt::Set(var, value) => Transfer::Write(var_node(kernel, *var), *value),
        Stmt::Load(values, access) if is_own(access) => {
            Transfer::Read(values[0], memory_node(kernel, access.memory))
        }
        Stmt::Store(access, values) if is_own(access) => {
            Transfer::Write(memory_node(kernel, access.memory), values[0])
        }
        _ => return None,
    };
    let (Transfer::Read(value, _) | Transfer::Write(_, value)) = transfer;
    kernel[value].ty.is_wide_integer().then_some(transfer)
}

pub fn var_node(kernel: &Kernel, var: Var) -> Node {
    Node(kernel.values.len() + var.index())
}

pub fn memory_node(kernel: &Kernel, memory: MemoryId) -> Node {
    Node(kernel.values.len() + kernel.vars.len() + memory.index())
}
