//! What [`kernmill_lang::tile`] declares.

use kernmill_lang::abi::intrinsic::Tile;
use kernmill_lang::abi::types::Type;
use kernmill_lang::tile::Units;

use super::assembly::{TILE_ALIGNMENT, text};
use super::thread::MOST_SHARED_BYTES;
use crate::ir::{Builtin, IrBuilder, MemoryId, Space, Stmt};
use crate::lower::storage::{PlaceBuilder, RegionKind};
use crate::lower::value::{Iter, Place, RecordKind, Rvalue};
use crate::lower::{Flow, Lower};

/// The most of one tile's elements that a thread may hold. A GPU has half as many registers, and spills the rest.
const MOST_REGISTERS: usize = 512;

pub fn call(lower: &mut Lower, function: Tile, ty: &Type, arguments: &[Rvalue]) -> Flow<Rvalue> {
    let places = &mut lower.places;
    match (function, arguments) {
        (Tile::Registers, [len, item]) => registers(lower, len, item),
        (Tile::Register, [registers, index]) => Ok(registers.parts()[constant(places, index)?].clone()),
        (Tile::RegisterMut, [registers, index]) => {
            let index = constant(places, index)?;
            if let Place::Stored(address) = places.referent(Place::Fixed(registers.clone()))?
                && let RegionKind::Record(_, regions) = address.region.kind()
            {
                return places.borrow(Place::Stored(address.child(&regions[index])), true);
            }
            places.refuse("a kernel cannot choose at run time which tile to change")
        }
        (Tile::Unrolled, [range, body]) => {
            let start = constant(places, &range.parts()[Iter::SOURCE])?;
            let end = constant(places, &range.parts()[Iter::ARGUMENT])?;
            (start..end).try_for_each(|index| call_with(lower, body, index).map(drop))?;
            Ok(Rvalue::unit())
        }
        (Tile::Known, [name, value]) => {
            let name = text(places, name)?;
            let value = places.num(value)?.value;
            match places.kernel().constant(value) {
                Some(value) => Ok(Rvalue::record(RecordKind::Known(value as usize), [])),
                None => places
                    .refuse(format!("{name} must be a constant, and not a variable that a closure captures")),
            }
        }
        (Tile::ValueOf, [Rvalue::Record(RecordKind::Known(value), _)]) => {
            Ok(Rvalue::usize(places.b().usize(*value)))
        }
        (Tile::Serial, []) => {
            let b = places.b();
            let unused = b.label().0 as usize;
            Ok(Rvalue::usize(b.usize(unused)))
        }
        (Tile::CheckAxis, [Rvalue::Num(axis), Rvalue::Num(len), Rvalue::Num(at)]) => {
            Ok(Rvalue::bool(places.check_axis(axis.value, len.value, at.value)))
        }
        (Tile::Memory | Tile::Staging, [len]) => {
            let len = constant(places, len)?;
            let b = places.b();
            let memory = if function == Tile::Staging {
                *lower.staging.entry((ty.size(), len)).or_insert_with(|| shared_memory(b, ty, len))
            } else {
                shared_memory(b, ty, len)
            };
            let len = b.usize(len);
            places.slice_of(ty, memory, len)
        }
        (Tile::Together, []) => {
            let b = places.b();
            b.kernel.cooperates.get_or_insert(b.position);
            b.push(Stmt::Together(b.position));
            Ok(Rvalue::unit())
        }
        (Tile::InTrial, []) => Ok(Rvalue::bool(places.b().builtin(Builtin::InTrial))),
        (Tile::Units, []) => {
            let Units { mma, cooperative, hopper } = lower.shape.units;
            let units = [mma, cooperative, hopper.into()];
            Ok(Rvalue::Array(units.map(|unit| Rvalue::usize(places.b().usize(unit.into()))).into()))
        }
        _ => unreachable!("rustc has checked the arguments of {function:?}"),
    }
}

fn constant(places: &mut PlaceBuilder, number: &Rvalue) -> Flow<usize> {
    let number = places.num(number)?.value;
    match places.kernel().constant(number) {
        Some(number) => Ok(number as usize),
        None => places.refuse("a tile's registers must be counted by constants"),
    }
}

fn call_with(lower: &mut Lower, function: &Rvalue, index: usize) -> Flow<Rvalue> {
    let index = Rvalue::usize(lower.b().usize(index));
    lower.invoke(Place::Fixed(function.clone()), vec![index])
}

fn registers(lower: &mut Lower, len: &Rvalue, item: &Rvalue) -> Flow<Rvalue> {
    let len = constant(&mut lower.places, len)?;
    if len > MOST_REGISTERS {
        return lower.refuse(format!(
            "each thread would hold {len} elements of this tile, beyond the limit of {MOST_REGISTERS}: \
             use a smaller tile, or a larger workgroup"
        ));
    }
    let items = (0..len).map(|index| call_with(lower, item, index));
    Ok(Rvalue::Record(RecordKind::Registers(len), items.collect::<Flow<_>>()?))
}

fn shared_memory(b: &mut IrBuilder, element: &Type, len: usize) -> MemoryId {
    let bytes = (len as u64).saturating_mul(element.size() as u64).min(MOST_SHARED_BYTES);
    b.kernel.cooperates.get_or_insert(b.position);
    let memory = b.memory(Space::Shared, bytes);
    let is_swizzled = b.kernel.units.mma > 0 && bytes >= TILE_ALIGNMENT;
    let declared = &mut b.kernel.memories[memory.index()];
    declared.zeroed = false;
    if is_swizzled {
        declared.align = TILE_ALIGNMENT;
    }
    memory
}
