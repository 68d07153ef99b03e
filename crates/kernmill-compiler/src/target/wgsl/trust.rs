//! When wgpu's own safeguards, and WGSL's second barrier, can be left out.

use crate::ir::*;

/// A compiler may read racing memory twice, once for our check and once for the access. So our
/// checks suffice only if no index, guard or loop bound comes from memory that may change. Values are not followed
/// through calls.
pub fn indices_hold(kernel: &Kernel) -> bool {
    let (first_var, first_memory) = (kernel.values.len(), kernel.values.len() + kernel.vars.len());
    let mut unstable = vec![false; first_memory];
    unstable.extend(kernel.memories.iter().map(Memory::is_volatile));
    let reads_volatile =
        |stmt: &Stmt| matches!(stmt, Stmt::Load(_, access) if kernel[access.memory].is_volatile());
    if !kernel.functions().is_empty() && contains(&kernel.body, &reads_volatile) {
        return false;
    }
    let (mut grew, mut holds) = (true, true);
    while std::mem::take(&mut grew) {
        walk(&kernel.body, &mut |stmt| {
            let (source, sink) = match stmt {
                Stmt::Get(_, var) => (Some(first_var + var.index()), None),
                Stmt::Set(var, _) => (None, Some(first_var + var.index())),
                Stmt::Load(_, access) => (Some(first_memory + access.memory.index()), None),
                Stmt::Store(access, _) => (None, Some(first_memory + access.memory.index())),
                _ => (None, None),
            };
            if kernel.uses(stmt).iter().map(|value| value.index()).chain(source).any(|k| unstable[k]) {
                for k in stmt.results().iter().map(|value| value.index()).chain(sink) {
                    grew |= !std::mem::replace(&mut unstable[k], true);
                }
            }
            holds &= stmt
                .access()
                .is_none_or(|access| !unstable[access.at.index()] && !unstable[access.guard.index()]);
        });
    }
    holds
}

fn writable_buffer(kernel: &Kernel, stmt: &Stmt) -> Option<MemoryId> {
    stmt.access()
        .map(|access| access.memory)
        .filter(|&memory| matches!(kernel[memory].space, Space::Buffer { writable: true, .. }))
}

/// Whether it accesses a writable buffer, or is a loop whose earlier turns may have.
pub fn visits_a_buffer(kernel: &Kernel, stmt: &Stmt) -> bool {
    let visits = |stmt: &Stmt| writable_buffer(kernel, stmt).is_some();
    visits(stmt) || stmt.is_loop() && stmt.bodies().any(|body| contains(body, &visits))
}

/// Whether a writable buffer may be accessed on both sides of a barrier.
pub fn revisits_a_buffer(kernel: &Kernel) -> bool {
    let buffer = |stmt: &Stmt| writable_buffer(kernel, stmt);
    let is_barrier = |stmt: &Stmt| matches!(stmt, Stmt::Barrier(_));
    let (mut before, mut since, mut revisits) = (vec![], vec![], false);
    walk(&kernel.body, &mut |stmt| {
        if is_barrier(stmt) {
            before.append(&mut since);
        }
        revisits |= buffer(stmt).is_some_and(|memory| before.contains(&memory));
        since.extend(buffer(stmt));
        let repeated =
            |body: &Body| contains(body, &is_barrier) && contains(body, &|inner| buffer(inner).is_some());
        revisits |= stmt.is_loop() && stmt.bodies().any(repeated);
        revisits |=
            matches!(stmt, Stmt::Define(own) if contains(&own.body, &|inner| buffer(inner).is_some()));
    });
    revisits
}
