//! Chooses which 64-bit integers the pass [`narrow`](crate::passes::narrow) may compute in 32 bits.
//!
//! For a launch of 1,000 threads:
//!
//! ```text
//! v0: U64 = Convert(Index)
//! v1: U64 = Mul(v0, 3 U64)            ZeroExtended: it is stored whole, but is below 3,000
//! store m0 8(Index, true, v1)
//! v2: U64 = Mul(v0, 73856093 U64)     Low: it may pass 32 bits, but only its low half is read
//! v3: U32 = Convert(v2)
//! v4: U64 = Mul(v0, 19349663 U64)     AsWritten: it may pass 32 bits, and a remainder reads them all
//! v5: U64 = Rem(v4, 1021 U64)
//! ```
//!
//! It starts by narrowing all that can be computed from low halves. Then it works backwards from each statement that
//! reads a high half, and stops at the values whose ranges tell what their high halves are.

use super::flow::{FlowGraph, FlowNode, Transfer, transfer};
use super::ranges::Interval;
use crate::ir::*;

/// How a value is computed, or what a holder keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    AsWritten,
    /// From the low halves of its operands. Nothing reads its own high half.
    Low,
    /// As `Low`, but its high half is read, and is zero.
    ZeroExtended,
    /// As `Low`, but its high half is read, and repeats the top bit of the low one.
    SignExtended,
}

/// The width of each [`FlowNode`] of a kernel. Launches for which these are equal can run the same code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Widths(Vec<Width>);

impl Widths {
    /// `estimates` has, for each node, an interval that holds a number with its bits.
    pub fn choose(kernel: &Kernel, flow: &FlowGraph, estimates: &[Interval]) -> Self {
        let mut widths = vec![Width::AsWritten; FlowNode::count(kernel)];
        let mut read_whole: Vec<FlowNode> = vec![];
        walk(&kernel.body, &mut |stmt| {
            let narrowed: &[FlowNode] = match (stmt, transfer(kernel, stmt)) {
                (_, Some(Transfer::Read { value, holder })) => &[value.into(), holder],
                (_, Some(Transfer::Write { holder, .. })) => &[holder],
                (Stmt::Let(value), _) if low_halves_suffice(kernel, *value, estimates) => &[(*value).into()],
                (Stmt::For(range), _) if counts_in_low_half(kernel, range, estimates) => {
                    &[range.index.into()]
                }
                _ => return read_whole.extend(kernel.uses(stmt).into_iter().map(FlowNode::from)),
            };
            narrowed.iter().for_each(|node| widths[node.index()] = Width::Low);
            read_whole.extend(stmt.access().map(|access| FlowNode::from(access.at)));
        });
        while let Some(node) = read_whole.pop() {
            let value = node.value(kernel);
            let has_no_high_half = value.is_some_and(|value| !kernel[value].ty.is_wide_integer());
            if widths[node.index()] != Width::Low || has_no_high_half {
                continue;
            }
            widths[node.index()] = match value {
                Some(value) if estimates[value.index()].fits(Ty::U32) => Width::ZeroExtended,
                Some(value) if estimates[value.index()].fits(Ty::I32) => Width::SignExtended,
                _ => {
                    read_whole.extend(flow.sources(kernel, node));
                    Width::AsWritten
                }
            };
        }
        Self(widths)
    }

    pub fn of(&self, node: impl Into<FlowNode>) -> Width {
        self.0[node.into().index()]
    }
}

/// Whether the low half of an operation's result depends on the high half of a 64-bit integer.
pub fn reads_high_halves(kernel: &Kernel, value: Value) -> bool {
    use BinOp::*;
    let Def { ty, op, .. } = kernel[value];
    let reads_every_bit = match op {
        Op::Binary(Add | Sub | Mul | And | Or | Xor | Shl, ..) | Op::Select(..) => false,
        Op::Binary(MulHigh | Div | Rem | Shr | Min | Max | Eq | Lt | Le, ..) | Op::Fma(..) | Op::Math(..) => {
            true
        }
        Op::Unary(..) => ty.is_float(),
        Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => false,
    };
    reads_every_bit && op.operands().iter().any(|&operand| kernel[operand].ty.is_wide_integer())
}

/// Whether a loop counts in a 64-bit integer between ends that fit in 32 bits.
fn counts_in_low_half(kernel: &Kernel, range: &For, estimates: &[Interval]) -> bool {
    let ty = kernel[range.index].ty;
    ty.is_wide_integer()
        && [range.start, range.end].iter().all(|end| estimates[end.index()].fits(ty.narrow()))
}

/// Whether `value` comes from 64-bit integers, and the same operation on their low halves gives its own low half.
fn low_halves_suffice(kernel: &Kernel, value: Value, estimates: &[Interval]) -> bool {
    let Def { ty, op, .. } = kernel[value];
    let mut wide_operands = op.operands();
    wide_operands.retain(|operand| kernel[*operand].ty.is_wide_integer());
    if !reads_high_halves(kernel, value) {
        return !wide_operands.is_empty();
    }
    let half = kernel[wide_operands[0]].ty.narrow();
    let all_fit = |ty| wide_operands.iter().all(|operand| estimates[operand.index()].fits(ty));
    match op {
        // Extending by the sign keeps the order of unsigned numbers too.
        Op::Binary(BinOp::Eq | BinOp::Lt | BinOp::Min | BinOp::Max, ..) => all_fit(half) || all_fit(Ty::I32),
        // `i32::MIN / -1` overflows.
        Op::Binary(BinOp::Div | BinOp::Rem, a, _) => {
            all_fit(half) && estimates[a.index()].low > i32::MIN.into()
        }
        Op::Binary(BinOp::Shr, ..) => all_fit(half),
        Op::Unary(UnOp::Convert, _) => ty.is_float() && all_fit(half),
        _ => false,
    }
}
