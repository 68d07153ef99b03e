//! Sums over the lanes of a subgroup that add to the same element.
//!
//! The sum is a *reduce-scatter*. At each step two lanes swap halves of their terms, so 32 terms take 31 shuffles in all, and leave each lane
//! with one total to add to memory.

use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

/// How many lanes take part in one sum.
pub const LANES: u32 = 32;

/// A set of the five bits of a lane's number.
pub type LaneBits = u32;

pub const ALL_BITS: LaneBits = LANES - 1;

/// For each value: the bits of a lane's number that it depends on. It is the same in lanes that agree in those.
pub fn dependence(kernel: &Kernel, uniformity: &Uniformity, rank: usize) -> Vec<LaneBits> {
    let of_global = |def: &Def| match def.op {
        Op::Builtin(Builtin::Position(axis)) => of_axis(kernel.workgroup, axis.into()),
        Op::Builtin(Builtin::Group(_)) | Op::Const(_) | Op::Param(_) => 0,
        _ => ALL_BITS,
    };
    let mut bits = Vec::from_iter(kernel.values.iter().map(of_global));
    walk(&kernel.body, &mut |stmt| {
        let of_operands = kernel.uses(stmt).iter().fold(0, |all, operand| all | bits[operand.index()]);
        for &result in stmt.results() {
            bits[result.index()] = match stmt {
                _ if !uniformity.varies(result) => 0,
                Stmt::Let(_) => field_of_lane(kernel, result, rank).map_or(of_operands, |field| field.bits),
                Stmt::Load(_, access) if kernel[access.memory].is_read_only() => of_operands,
                _ => ALL_BITS,
            };
        }
    });
    bits
}

fn of_axis(workgroup: [u32; 3], axis: usize) -> LaneBits {
    let stride: u32 = workgroup[..axis].iter().product();
    match stride * workgroup[axis] {
        _ if stride.is_multiple_of(LANES) => 0,
        end if end.is_power_of_two() => (end - stride) & ALL_BITS,
        _ => ALL_BITS,
    }
}

/// A value that has some bits of the lane's number, moved down by `shift`, and is otherwise the same in all lanes.
struct Field {
    bits: LaneBits,
    shift: u32,
}

fn field_of_lane(kernel: &Kernel, value: Value, rank: usize) -> Option<Field> {
    let of = |operand| field_of_lane(kernel, operand, rank);
    match kernel[value].op {
        Op::Builtin(Builtin::Local) => Some(Field { bits: ALL_BITS, shift: 0 }),
        Op::Builtin(Builtin::Index) if rank == 1 => Some(Field { bits: ALL_BITS, shift: 0 }),
        Op::Unary(UnOp::Convert, x) if kernel[value].ty.is_integer() => of(x),
        Op::Binary(BinOp::Shr, x, by) => {
            let Field { bits, shift } = of(x)?;
            let shift = (shift + kernel.constant(by)? as u32).min(LANES.ilog2());
            Some(Field { bits: bits >> shift << shift, shift })
        }
        Op::Binary(BinOp::And, x, mask) => {
            let Field { bits, shift } = of(x)?;
            Some(Field { bits: bits & (kernel.constant(mask)? as u32) << shift, shift })
        }
        _ => None,
    }
}

/// A marked float, and the index at which it is to be added.
#[derive(Clone, Copy)]
pub struct Term {
    pub at: Value,
    pub value: Value,
}

/// Fewer terms with the same total, given that lanes which differ only in the `shared` bits have the same indices.
pub fn reduce_scatter(b: &mut IrBuilder, mut terms: Vec<Term>, shared: LaneBits) -> Vec<Term> {
    let lane = b.builtin(Builtin::SubgroupLane);
    for bit in (0..LANES.ilog2()).map(|place| 1 << place).filter(|bit| shared & bit != 0) {
        let own_bit = b.with(BinOp::And, lane, bit.into());
        let is_upper = b.nonzero(own_bit);
        let partner = b.with(BinOp::Xor, lane, bit.into());
        let combine = |pair: &[Term]| {
            let [lower, upper] = [pair[0], pair[pair.len() - 1]];
            let kept = b.select(is_upper, upper.value, lower.value);
            let sent = b.select(is_upper, lower.value, upper.value);
            let received = b.shuffle(sent, partner);
            let mut value = b.add(kept, received);
            // Both lanes have the sum of a term with no pair, and only one may add it.
            if pair.len() == 1 {
                let mark = b.float(b.ty(value), -0.0);
                value = b.select(is_upper, mark, value);
            }
            Term { at: b.select(is_upper, upper.at, lower.at), value }
        };
        terms = terms.chunks(2).map(combine).collect();
    }
    terms
}
