//! What a kernel asks of a device beyond the basics.

use crate::ir::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    F64,
    Atomic64,
    Subgroups,
    Ptx(Architecture),
    Cooperative,
}

/// Each need, with the first place that has it.
pub fn needs(kernel: &Kernel) -> Vec<(Need, &'static Position)> {
    let mut needs: Vec<(Need, _)> = vec![];
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Inline(inline) = stmt {
            let need = match inline.kind {
                InlineKind::Cooperative(_) => Need::Cooperative,
                InlineKind::Require(architecture) => Need::Ptx(architecture),
                _ => Need::Ptx(Architecture::OLDEST),
            };
            if needs.iter().all(|(known, _)| *known != need) {
                needs.push((need, inline.position));
            }
        }
        let own = kernel.position_of(stmt);
        for &value in stmt.results().iter().chain(&kernel.uses(stmt)) {
            let Def { ty, op, position, .. } = kernel[value];
            let need = match (stmt, ty, op) {
                (Stmt::Shuffle(..) | Stmt::Ballot(..), ..) => Need::Subgroups,
                (.., Op::Builtin(Builtin::SubgroupSize | Builtin::SubgroupLane)) => Need::Subgroups,
                (Stmt::Atomic(_, _, Access { size: 8, .. }, _), ..) => Need::Atomic64,
                (_, Ty::F64, _) => Need::F64,
                _ => continue,
            };
            if needs.iter().all(|(known, _)| *known != need) {
                needs.push((need, own.unwrap_or(position)));
            }
        }
    });
    needs
}
