//! The optional features that a kernel asks of a device.
//!
//! ```text
//! v0: F64 = load m0 8(Index, true)                    Need::F64
//! v1: U64 = atomic Add m1 8(0 U32, true, 1 U64)       Need::Atomic64
//! v2: U32 = shuffle(Local, 0 U32)                     Need::Subgroups
//! ```
//!
//! 64-bit integers are not among them, since the pass [`pairs`](crate::passes::pairs) makes up for their lack.

use crate::ir::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    F64,
    Atomic64,
    Subgroups,
    /// Inline PTX, for this architecture.
    Ptx(Architecture),
    /// WGSL's cooperative matrices.
    Cooperative,
}

/// Each need, with the first place that has it.
pub fn needs(kernel: &Kernel) -> Vec<(Need, &'static Position)> {
    let mut needs = vec![];
    let mut add = |need, position| {
        if needs.iter().all(|&(known, _)| known != need) {
            needs.push((need, position));
        }
    };
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Inline(inline) = stmt {
            add(need_of_text(inline.kind), inline.position);
        }
        for &value in stmt.results().iter().chain(&kernel.uses(stmt)) {
            if let Some(need) = need_of_value(stmt, &kernel[value]) {
                add(need, kernel.position_of(stmt).unwrap_or(kernel[value].position));
            }
        }
    });
    needs
}

/// Whether one of the kernel's needs passes `test`.
pub fn needs_any(kernel: &Kernel, test: fn(Need) -> bool) -> bool {
    needs(kernel).into_iter().any(|(need, _)| test(need))
}

fn need_of_text(kind: InlineKind) -> Need {
    match kind {
        InlineKind::Instructions | InlineKind::Overlapping(_) | InlineKind::Directive => {
            Need::Ptx(Architecture::OLDEST)
        }
        InlineKind::Require(architecture) => Need::Ptx(architecture),
        InlineKind::Cooperative(_) => Need::Cooperative,
    }
}

/// For a value that `stmt` defines or reads.
fn need_of_value(stmt: &Stmt, def: &Def) -> Option<Need> {
    let is_subgroup_builtin = matches!(def.op, Op::Builtin(Builtin::SubgroupSize | Builtin::SubgroupLane));
    if is_subgroup_builtin || matches!(stmt, Stmt::Shuffle(..) | Stmt::Ballot(..)) {
        Some(Need::Subgroups)
    } else if def.ty == Ty::F64 {
        Some(Need::F64)
    } else {
        matches!(stmt, Stmt::Atomic(_, _, Access { size: 8, .. }, _)).then_some(Need::Atomic64)
    }
}
