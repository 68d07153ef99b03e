//! The functions of `thread`, `workgroup` and `subgroup`.

use kernmill_lang::abi::intrinsic::Thread;
use kernmill_lang::abi::types::{Scalar, Type};

use crate::arguments::header;
use crate::ir::{Builtin, IrBuilder, MemoryId, Space, Stmt, Ty, Value};
use crate::lower::scalar::{Num, ScalarBuilder};
use crate::lower::storage::{Address, Region};
use crate::lower::value::{Place, Rvalue};
use crate::lower::{Flow, Lower};
use crate::resolve::unsupported;

/// No device has this much shared memory, and sums of such sizes cannot overflow.
pub const MOST_SHARED_BYTES: u64 = 1 << 40;

pub fn call(lower: &mut Lower, function: Thread, ty: &Type, arguments: &[Rvalue]) -> Flow<Rvalue> {
    if lower.is_array_step {
        return lower.refuse(
            "`thread`, `workgroup` and `subgroup` cannot be used in a function of an array's elements, which \
             any thread may compute: pass it an `arange`, or launch a kernel through `Array::custom`",
        );
    }
    let rank = lower.shape.rank;
    let b = lower.b();
    if !matches!(function, Thread::Index | Thread::Position | Thread::Extent) {
        b.kernel.cooperates.get_or_insert(b.position);
    }
    let builtin = |b: &mut IrBuilder, builtin| {
        let value = b.builtin(builtin);
        Ok(Rvalue::usize(b.to_usize(value)))
    };
    let each_axis = |lower: &mut Lower, along: AlongAxis| per_axis(lower, function, ty, along);
    match function {
        Thread::Index => builtin(b, Builtin::Index),
        Thread::LocalIndex => builtin(b, Builtin::Local),
        Thread::SubgroupSize => builtin(b, Builtin::SubgroupSize),
        Thread::Lane => builtin(b, Builtin::SubgroupLane),
        Thread::WorkgroupIndex => Ok(workgroup_index(b, rank)),

        Thread::Position if rank == 1 => each_axis(lower, &|b, _| b.builtin(Builtin::Index)),
        Thread::Position => each_axis(lower, &|b, axis| b.builtin(Builtin::Position(axis as u8))),
        Thread::Extent => each_axis(lower, &|b, axis| b.param(b.kernel.index_ty, header::EXTENT + 2 * axis)),
        Thread::WorkgroupPosition => each_axis(lower, &|b, axis| b.builtin(Builtin::Group(axis as u8))),
        Thread::WorkgroupCount => each_axis(lower, &|b, axis| b.param(Ty::U32, header::GROUPS + axis)),
        Thread::WorkgroupSize => each_axis(lower, &|b, axis| b.u32(b.kernel.workgroup[axis])),
        Thread::LocalPosition => each_axis(lower, &|b, axis| b.local_position(axis)),

        Thread::Barrier => {
            b.push(Stmt::Barrier(b.position));
            Ok(Rvalue::unit())
        }
        Thread::Shared => {
            unsupported::validate_type(ty).or_else(|reason| lower.refuse(reason))?;
            let memory = shared_memory(lower, ty.size() as u64)?;
            Ok(Rvalue::reference(Place::Stored(Address::whole(
                lower.b(),
                Region::in_memory(ty, memory, 0, &[]),
            ))))
        }
        Thread::SharedSlice => shared_slice(lower, ty, &arguments[0], true),
        Thread::UninitialisedSlice => shared_slice(lower, ty, &arguments[0], false),

        Thread::Broadcast => Ok(between_threads(lower, &arguments[0], &mut |b, words| b.broadcast(words))),
        Thread::Shuffle => {
            let lane = lower.places.num(&arguments[1])?.value;
            let lane = lower.b().convert(Ty::U32, lane);
            Ok(between_threads(lower, &arguments[0], &mut |b, words| {
                words.iter().map(|&word| b.shuffle(word, lane)).collect()
            }))
        }
        Thread::Ballot => {
            let vote = lower.places.num(&arguments[0])?.value;
            let words = [(); 4].map(|()| lower.b().result(Ty::U32));
            lower.b().push(Stmt::Ballot(words, vote));
            Ok(Rvalue::Array(words.map(|word| Num::new(Scalar::U32, word).into()).into()))
        }
    }
}

fn workgroup_index(b: &mut IrBuilder, rank: usize) -> Rvalue {
    let index = (0..rank).rev().fold(b.u32(0), |outer, axis| {
        let count = b.param(Ty::U32, header::GROUPS + axis);
        let position = b.builtin(Builtin::Group(axis as u8));
        b.mul_add(outer, count, position)
    });
    Rvalue::usize(b.to_usize(index))
}

type AlongAxis<'a> = &'a dyn Fn(&mut IrBuilder, usize) -> Value;

/// An array of the type `ty`, with what `along` gives for each axis of the grid.
fn per_axis(lower: &mut Lower, function: Thread, ty: &Type, along: AlongAxis) -> Flow<Rvalue> {
    let &Type::Array(_, axes) = ty else { unreachable!("{function:?} gives an array") };
    let rank = lower.shape.rank;
    let is_position =
        matches!(function, Thread::Position | Thread::WorkgroupPosition | Thread::LocalPosition);
    if !(1..=3).contains(&axes) {
        return lower.refuse(format!("a grid has one, two or three axes, not {axes}"));
    }
    if axes < rank && is_position {
        return lower.refuse(format!(
            "the grid has {rank} axes, but this asks for a position along {axes}: use an `index`, or all {rank}"
        ));
    }
    if lower.frame().blamed.is_none() && function != Thread::WorkgroupSize {
        lower.axes = lower.axes.max(axes);
    }
    let b = lower.b();
    let item = |axis: usize| {
        // Along an axis that the grid lacks, a position is 0 and a size is 1.
        let value = if axis < rank { along(b, axis) } else { b.u32(u32::from(!is_position)) };
        Rvalue::usize(b.to_usize(value))
    };
    Ok(Rvalue::Array((0..axes).map(item).collect()))
}

fn shared_slice(lower: &mut Lower, element: &Type, len: &Rvalue, is_zeroed: bool) -> Flow<Rvalue> {
    let len = lower.places.num(len)?.value;
    let size = element.size() as u64;
    let known_bytes = lower.b().kernel.constant(len).map(|len| len.saturating_mul(size));
    let memory = shared_memory(lower, known_bytes.unwrap_or(size))?;
    lower.b().kernel.memories[memory.index()].zeroed = is_zeroed;
    if known_bytes.is_none() {
        lower.b().push(Stmt::Reserve(memory, len, size as u32));
    }
    lower.places.slice_of(element, memory, len)
}

pub fn shared_memory(lower: &mut Lower, bytes: u64) -> Flow<MemoryId> {
    if lower.nesting > 0 {
        return lower.refuse(
            "shared memory must be declared outside loops and branches: move it up, and pass it down",
        );
    }
    let b = lower.b();
    b.kernel.cooperates.get_or_insert(b.position);
    Ok(b.memory(Space::Shared, bytes.min(MOST_SHARED_BYTES)))
}

/// Passes each scalar of `value` between threads, as words. A float that may have a derivative is passed whole.
fn between_threads(
    lower: &mut Lower,
    value: &Rvalue,
    pass: &mut dyn FnMut(&mut IrBuilder, &[Value]) -> Vec<Value>,
) -> Rvalue {
    let keeps_floats = lower.is_differentiated;
    let b = lower.b();
    value.map_numbers(&mut |Num { scalar, value }| {
        if keeps_floats && scalar.is_half() {
            let mut scalars = ScalarBuilder::trusted(b);
            let wide = scalars.widen_half(Num::new(scalar, value)).value;
            let received = pass(scalars.b, &[wide])[0];
            return scalars.narrow_half(scalar, received).value;
        } else if keeps_floats && scalar.is_float() {
            return pass(b, &[value])[0];
        }
        let words = b.words(value);
        let words = pass(b, &words);
        b.join(b.ty(value), &words)
    })
}
