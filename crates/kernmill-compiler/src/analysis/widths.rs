//! Chooses which 64-bit integers the pass `narrow` may compute in 32 bits.

use super::flow::{Flow, Node, Transfer, transfer};
use super::ranges::Range;
use crate::ir::*;

/// How a value is computed, or what a variable or an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    AsWritten,
    /// From the low halves of its operands. Nothing reads its own high half.
    Low,
    /// The same, and the high half is zero.
    ZeroExtended,
    /// The same, and the high half repeats the top bit of the low one.
    SignExtended,
}

/// The width of each [`Node`] of a kernel. Launches for which these are equal can run the same code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Widths(pub Vec<Width>);

/// Whether the low half of an operation's result depends on the high half of a 64-bit integer.
pub fn reads_high_halves(kernel: &Kernel, value: Value) -> bool {
    use BinOp::*;
    let Def { ty, op, .. } = kernel[value];
    op.operands().iter().any(|&operand| kernel[operand].ty.is_wide_integer())
        && match op {
            Op::Binary(Add | Sub | Mul | And | Or | Xor | Shl, ..) | Op::Select(..) => false,
            Op::Unary(..) => ty.is_float(),
            _ => true,
        }
}

impl Widths {
    /// `estimates` has, for each node, a range that holds a number with its bits.
    pub fn choose(kernel: &Kernel, flow: &Flow, estimates: &[Range]) -> Self {
        let mut widths = vec![Width::AsWritten; flow.node_count()];
        // The nodes whose high halves are read.
        let mut wanted: Vec<Node> = vec![];
        let fit = |value: Value, ty| Range::of(ty).contains(estimates[value.index()]);
        walk(&kernel.body, &mut |stmt| {
            let narrow: &[Node] = match (stmt, transfer(kernel, stmt)) {
                (_, Some(Transfer::Read(value, holder))) => &[value.into(), holder],
                (_, Some(Transfer::Write(holder, _))) => &[holder],
                (Stmt::Let(value), _) if low_halves_suffice(kernel, *value, estimates) => &[(*value).into()],
                (Stmt::For(range), _) => {
                    let ty = kernel[range.index].ty;
                    let fits =
                        ty.is_wide_integer() && fit(range.start, ty.narrow()) && fit(range.end, ty.narrow());
                    if fits { &[range.index.into()] } else { &[] }
                }
                _ => &[],
            };
            narrow.iter().for_each(|node| widths[node.0] = Width::Low);
            match narrow {
                [] => wanted.extend(kernel.uses(stmt).into_iter().map(Node::from)),
                _ => wanted.extend(stmt.access().map(|access| Node::from(access.at))),
            }
        });
        while let Some(node) = wanted.pop() {
            let is_narrow_anyway = kernel.values.get(node.0).is_some_and(|def| !def.ty.is_wide_integer());
            if widths[node.0] != Width::Low || is_narrow_anyway {
                continue;
            }
            widths[node.0] = match kernel.values.get(node.0) {
                Some(_) if fit(Value(node.0 as u32), Ty::U32) => Width::ZeroExtended,
                Some(_) if fit(Value(node.0 as u32), Ty::I32) => Width::SignExtended,
                _ => {
                    wanted.extend(flow.sources(kernel, node));
                    Width::AsWritten
                }
            };
        }
        Self(widths)
    }
}

/// Whether `value` comes from 64-bit integers, and the same operation on their low halves gives its own.
fn low_halves_suffice(kernel: &Kernel, value: Value, estimates: &[Range]) -> bool {
    let Def { ty, op, .. } = kernel[value];
    let mut operands = op.operands();
    operands.retain(|operand| kernel[*operand].ty.is_wide_integer());
    if !reads_high_halves(kernel, value) {
        return !operands.is_empty();
    }
    let own = kernel[operands[0]].ty.narrow();
    let all_fit = |ty| operands.iter().all(|operand| Range::of(ty).contains(estimates[operand.index()]));
    match op {
        // Extending by the sign keeps the order of unsigned numbers too.
        Op::Binary(BinOp::Eq | BinOp::Lt | BinOp::Min | BinOp::Max, ..) => all_fit(own) || all_fit(Ty::I32),
        // `i32::MIN / -1` overflows.
        Op::Binary(BinOp::Div | BinOp::Rem, a, _) => all_fit(own) && estimates[a.index()].0 > i32::MIN.into(),
        Op::Binary(BinOp::Shr, ..) => all_fit(own),
        Op::Unary(UnOp::Convert, _) => ty.is_float() && all_fit(own),
        _ => false,
    }
}
