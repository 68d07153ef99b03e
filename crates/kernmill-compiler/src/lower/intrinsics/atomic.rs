//! The methods of `Atomic`.

use kernmill_lang::abi::intrinsic::Atomic;

use crate::ir::{AtomicOp, BinOp, UnOp};
use crate::lower::Flow;
use crate::lower::scalar::{Num, ir_type};
use crate::lower::storage::{MemoryCell, PlaceBuilder, RegionKind};
use crate::lower::value::{Place, Rvalue};

pub fn method(
    places: &mut PlaceBuilder,
    method: Atomic,
    receiver: Place,
    arguments: &[Rvalue],
) -> Flow<Rvalue> {
    let (scalar, access) = match places.referent(receiver)? {
        Place::Stored(address)
            if let RegionKind::Cell(cell @ MemoryCell { is_atomic: true, .. }) = address.region.kind() =>
        {
            (cell.scalar, cell.access(places.b(), &address))
        }
        _ => return places.refuse("an atomic must be in a buffer or in shared memory"),
    };
    let operands: Vec<_> = arguments.iter().map(|value| Ok(places.num(value)?.value)).collect::<Flow<_>>()?;
    let b = places.b();
    let ty = ir_type(scalar);
    let zero = b.constant(ty, 0);
    let operand = operands.last().copied().unwrap_or(zero);
    let (op, operand) = match method {
        Atomic::Load => (AtomicOp::Load, operand),
        Atomic::Store => (AtomicOp::Store, operand),
        Atomic::Swap => (AtomicOp::Swap, operand),
        Atomic::CompareAndSwap => (AtomicOp::CompareSwap(operands[0]), operand),
        Atomic::FetchAdd => (AtomicOp::Add, operand),
        Atomic::FetchSub if ty.is_float() => (AtomicOp::Add, b.unary(UnOp::Neg, operand)),
        Atomic::FetchSub => (AtomicOp::Add, b.binary(BinOp::Sub, zero, operand)),
        Atomic::FetchMin => (AtomicOp::Min, operand),
        Atomic::FetchMax => (AtomicOp::Max, operand),
        Atomic::FetchAnd => (AtomicOp::And, operand),
        Atomic::FetchOr => (AtomicOp::Or, operand),
        Atomic::FetchXor => (AtomicOp::Xor, operand),
    };
    let previous = match op {
        // No target has these for floats.
        AtomicOp::Min | AtomicOp::Max if ty.is_float() => {
            let op = if op == AtomicOp::Min { BinOp::Min } else { BinOp::Max };
            b.atomic_update(ty, access, |b, current| b.binary(op, current, operand))
        }
        _ => b.atomic(op, access, operand),
    };
    Ok(if op == AtomicOp::Store { Rvalue::unit() } else { Num::new(scalar, previous).into() })
}
