//! Removes the trials, once the analysis of [`uniformity`](crate::analysis::uniformity) has read them.
//!
//! ```text
//! if(InTrial)
//!   v0 = load m0(Group0)
//!   ..
//! store m1(Local, 1)             store m1(Local, 1)
//! ```

use super::optimise;
use crate::ir::*;

pub fn remove(kernel: Kernel) -> Kernel {
    if kernel.mentions(is_in_trial) { optimise(NoTrials.run(&kernel)) } else { kernel }
}

fn is_in_trial(def: &Def) -> bool {
    def.op == Op::Builtin(Builtin::InTrial)
}

struct NoTrials;

impl Pass for NoTrials {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        if is_in_trial(&def) { r.b.bool(false) } else { r.b.op(def.ty, def.op) }
    }
}
