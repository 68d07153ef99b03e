//! What has no derivative.

use super::activity::{Dependence, Transfer};
use super::usefulness::Usefulness;
use crate::ir::*;
use crate::{Refusal, Result};

pub const FROM_BITS: &str = "a float that is made from another's bits";

pub fn no_gradient(position: &'static Position, through: &str) -> Refusal {
    Refusal::new(position, format!("there is no gradient through {through}"))
}

/// Refuses the first statement through which an output depends on the inputs in a way that has no derivative.
pub fn validate(kernel: &Kernel, usefulness: &Usefulness) -> Result<()> {
    let mut stmts = vec![];
    walk(&kernel.body, &mut |stmt| stmts.push(stmt));
    let refusal = |stmt: &&Stmt| {
        let what = obstacle(kernel, usefulness, stmt)?;
        Some(no_gradient(kernel.position_of(stmt).unwrap_or(kernel.position), what))
    };
    stmts.iter().find_map(refusal).map_or(Ok(()), Err)?;
    Unordered { kernel, usefulness, since_barrier: vec![] }.body(&kernel.body)
}

fn obstacle(kernel: &Kernel, usefulness: &Usefulness, stmt: &Stmt) -> Option<&'static str> {
    let activity = &usefulness.activity;
    let is_lost = |value: &Value| {
        kernel[*value].ty.is_float() && usefulness.is_useful(*value) && !usefulness.has_derivative(*value)
    };
    match stmt {
        Stmt::Inline(inline) => {
            let is_active = |value: &Value| activity.of_value(*value) != Dependence::None;
            let reaches_active =
                inline.access.is_some_and(|own| activity.of_memory(own.memory) != Dependence::None);
            // An argument that is passed by its address is a tensor map, which may describe any buffer. Plain tiles never use theirs.
            let has_map = inline.text.iter().any(|piece| matches!(piece, Piece::Argument(_)))
                && kernel.use_counts()[inline.outputs[0].index()] > 0;
            (kernel.uses(stmt).iter().any(is_active) || reaches_active || has_map).then_some("inline PTX")
        }
        Stmt::Atomic(_, AtomicOp::Swap | AtomicOp::CompareSwap(_), access, operand)
            if kernel[*operand].ty.is_float()
                && activity.of_scalar(kernel, access, kernel[*operand].ty) != Dependence::None =>
        {
            Some("an atomic `swap`, `compare_and_swap`, `fetch_min` or `fetch_max` of floats")
        }
        Stmt::Atomic(previous, AtomicOp::Add, ..) if is_lost(previous) => {
            Some("the result of an atomic addition, which depends on the order of the threads")
        }
        // A variable or a local array is only where such a float went, after the statement that made it.
        Stmt::Get(..) => None,
        Stmt::Let(value) if kernel.uses(stmt).iter().any(is_lost) && is_lost(value) => None,
        Stmt::Load(_, access) if kernel[access.memory].space == Space::Private => None,
        _ => stmt.results().iter().any(is_lost).then_some(FROM_BITS),
    }
}

/// Looks for an atomic load that no barrier keeps apart from an atomic write. Run backwards, the two could come in either order.
struct Unordered<'a> {
    kernel: &'a Kernel,
    usefulness: &'a Usefulness,
    since_barrier: Vec<AtomicUse>,
}

#[derive(Clone, Copy, PartialEq)]
struct AtomicUse {
    memory: MemoryId,
    reads: bool,
}

impl Unordered<'_> {
    fn body(&mut self, body: &[Stmt]) -> Result<()> {
        body.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        let kernel = self.kernel;
        match stmt {
            // A barrier orders only its own workgroup, and any other may use a buffer.
            Stmt::Barrier(_) => {
                self.since_barrier.retain(|earlier| kernel[earlier.memory].space != Space::Shared)
            }
            Stmt::Atomic(..) if self.usefulness.is_differentiated(kernel, stmt) => {
                let Some((transfer, access)) = Transfer::of(kernel, stmt) else { return Ok(()) };
                let own = AtomicUse { memory: access.memory, reads: matches!(transfer, Transfer::Read(_)) };
                if self.since_barrier.contains(&AtomicUse { reads: !own.reads, ..own }) {
                    return Err(no_gradient(
                        access.position,
                        "an atomic that is loaded while other threads may write it: load it after a barrier if it \
                         is shared memory, and otherwise in a later launch",
                    ));
                }
                self.note(own);
            }
            _ => {
                for body in stmt.bodies() {
                    let before = self.since_barrier.clone();
                    self.body(body)?;
                    if stmt.is_loop() {
                        self.body(body)?;
                    }
                    before.into_iter().for_each(|earlier| self.note(earlier));
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, own: AtomicUse) {
        if !self.since_barrier.contains(&own) {
            self.since_barrier.push(own);
        }
    }
}
