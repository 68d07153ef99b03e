//! When wgpu's own safeguards, and WGSL's second barrier, can be left out.

use smallvec::SmallVec;

use crate::analysis::flow::FlowNode;
use crate::ir::*;

/// Whether our own checks are enough to keep every access in bounds.
///
/// A driver may read racing memory twice, once for our check and once for the access. So they are enough only if no
/// index or guard comes from memory that other threads may write.
pub fn indices_hold(kernel: &Kernel) -> bool {
    let reads_volatile =
        |stmt: &Stmt| matches!(stmt, Stmt::Load(_, access) if kernel[access.memory].is_volatile());
    // Values are not followed through calls.
    if !kernel.functions().is_empty() && contains(&kernel.body, &reads_volatile) {
        return false;
    }
    let is_unstable = unstable_nodes(kernel);
    let is_unsafe = |access: &Access| is_unstable[access.at.index()] || is_unstable[access.guard.index()];
    !contains(&kernel.body, &|stmt| stmt.access().is_some_and(is_unsafe))
}

/// For each [`FlowNode`]: whether it comes from memory that other threads may write.
fn unstable_nodes(kernel: &Kernel) -> Vec<bool> {
    let mut is_unstable = vec![false; FlowNode::count(kernel)];
    for memory in kernel.memory_ids() {
        is_unstable[FlowNode::of_memory(kernel, memory).index()] = kernel[memory].is_volatile();
    }
    let mut grew = true;
    while std::mem::take(&mut grew) {
        walk(&kernel.body, &mut |stmt| {
            let mut inputs = SmallVec::<[_; 8]>::from_iter(kernel.uses(stmt).into_iter().map(FlowNode::from));
            let mut outputs =
                SmallVec::<[_; 8]>::from_iter(stmt.results().iter().copied().map(FlowNode::from));
            match stmt {
                Stmt::Get(_, var) => inputs.push(FlowNode::of_var(kernel, *var)),
                Stmt::Set(var, _) => outputs.push(FlowNode::of_var(kernel, *var)),
                Stmt::Load(_, access) => inputs.push(FlowNode::of_memory(kernel, access.memory)),
                Stmt::Store(access, _) => outputs.push(FlowNode::of_memory(kernel, access.memory)),
                _ => {}
            }
            if inputs.iter().any(|node| is_unstable[node.index()]) {
                outputs
                    .iter()
                    .for_each(|node| grew |= !std::mem::replace(&mut is_unstable[node.index()], true));
            }
        });
    }
    is_unstable
}

fn writable_buffer(kernel: &Kernel, stmt: &Stmt) -> Option<MemoryId> {
    stmt.access()
        .map(|access| access.memory)
        .filter(|&memory| matches!(kernel[memory].space, Space::Buffer { writable: true, .. }))
}

/// Whether it accesses a writable buffer, or is a loop whose earlier iterations may have.
pub fn visits_a_buffer(kernel: &Kernel, stmt: &Stmt) -> bool {
    let visits = |stmt: &Stmt| writable_buffer(kernel, stmt).is_some();
    visits(stmt) || stmt.is_loop() && stmt.bodies().any(|body| contains(body, &visits))
}

/// Whether a writable buffer may be accessed on both sides of a barrier.
pub fn revisits_a_buffer(kernel: &Kernel) -> bool {
    let is_barrier = |stmt: &Stmt| matches!(stmt, Stmt::Barrier(_));
    let visits = |body: &Body| contains(body, &|stmt| writable_buffer(kernel, stmt).is_some());
    let mut before_barrier = vec![];
    let mut since_barrier = vec![];
    let mut revisits = false;
    walk(&kernel.body, &mut |stmt| {
        if is_barrier(stmt) {
            before_barrier.append(&mut since_barrier);
        }
        if let Some(buffer) = writable_buffer(kernel, stmt) {
            revisits |= before_barrier.contains(&buffer);
            since_barrier.push(buffer);
        }
        // A loop comes round to its own accesses, and a function may be called on both sides.
        revisits |= stmt.is_loop() && stmt.bodies().any(|body| contains(body, &is_barrier) && visits(body));
        revisits |= matches!(stmt, Stmt::Define(function) if visits(&function.body));
    });
    revisits
}
