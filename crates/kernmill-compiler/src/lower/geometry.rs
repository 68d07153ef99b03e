//! The functions of `thread`, `workgroup` and `subgroup`.

use kernmill_lang::abi::intrinsic::Thread;
use kernmill_lang::abi::types::{Scalar, Type};

use super::storage::laid_out;
use super::value::{Num, Place, Val};
use super::{Flow, Lower};
use crate::arguments::header;
use crate::ir::{Builder, Builtin, MemoryId, Space, Stmt, Ty, Value};

impl Lower<'_> {
    pub(super) fn geometry(&mut self, function: Thread, ty: Option<Type>, arguments: &[Val]) -> Flow<Val> {
        if self.is_array_step {
            return self.refuse(
                "`thread`, `workgroup` and `subgroup` cannot be used in a function of an array's elements, which \
                 any thread may compute: pass it an `arange`, or launch a kernel through `Array::custom`",
            );
        }
        if !matches!(function, Thread::Index | Thread::Position | Thread::Extent) {
            self.b.kernel.cooperates.get_or_insert(self.b.position);
        }
        let ty = ty.unwrap_or(Type::Tuple(&[]));
        let index = match function {
            Thread::Index => self.b.builtin(Builtin::Index),
            Thread::LocalIndex => self.b.builtin(Builtin::Local),
            Thread::SubgroupSize => self.b.builtin(Builtin::SubgroupSize),
            Thread::Lane => self.b.builtin(Builtin::SubgroupLane),
            Thread::WorkgroupIndex => (0..self.shape.rank).rev().fold(self.b.u32(0), |outer, axis| {
                let count = self.b.param(Ty::U32, header::GROUPS + axis);
                let position = self.b.builtin(Builtin::Group(axis as u8));
                self.b.mul_add(outer, count, position)
            }),
            Thread::Position => {
                let is_flat = self.shape.rank == 1;
                return self.axes(function, &ty, &|b, axis| {
                    b.builtin(if is_flat { Builtin::Index } else { Builtin::Position(axis as u8) })
                });
            }
            Thread::Extent => {
                return self
                    .axes(function, &ty, &|b, axis| b.param(b.kernel.index_ty, header::EXTENT + 2 * axis));
            }
            Thread::WorkgroupPosition => {
                return self.axes(function, &ty, &|b, axis| b.builtin(Builtin::Group(axis as u8)));
            }
            Thread::WorkgroupCount => {
                return self.axes(function, &ty, &|b, axis| b.param(Ty::U32, header::GROUPS + axis));
            }
            Thread::WorkgroupSize => {
                return self.axes(function, &ty, &|b, axis| b.u32(b.kernel.workgroup[axis]));
            }
            Thread::LocalPosition => return self.axes(function, &ty, &|b, axis| b.local_position(axis)),
            Thread::Barrier => {
                self.b.push(Stmt::Barrier(self.b.position));
                return Ok(Val::unit());
            }
            Thread::Shared => {
                let memory = self.validate_type(&ty).and_then(|()| self.shared(ty.size() as u64))?;
                return Ok(Val::reference(Place::Stored(self.whole(laid_out(&ty, memory, 0, &[])))));
            }
            Thread::SharedSlice | Thread::UninitialisedSlice => {
                return self.shared_slice(&ty, &arguments[0], function == Thread::SharedSlice);
            }
            Thread::Broadcast => {
                return Ok(self.exchange(&arguments[0], &mut |lower, words| lower.b.broadcast(words)));
            }
            Thread::Shuffle => {
                let lane = self.num(&arguments[1]).map(|from| self.b.convert(Ty::U32, from.value))?;
                return Ok(self.exchange(&arguments[0], &mut |lower, words| {
                    words.iter().map(|&word| lower.shuffle(word, lane)).collect()
                }));
            }
            Thread::Ballot => {
                let vote = self.num(&arguments[0])?.value;
                let words = [(); 4].map(|()| self.b.result(Ty::U32));
                self.b.push(Stmt::Ballot(words, vote));
                return Ok(Val::Array(words.map(|word| Num::new(Scalar::U32, word).into()).into()));
            }
        };
        Ok(Val::usize(self.b.to_usize(index)))
    }

    /// An array of the type `ty`, with what `along` gives for each axis of the grid.
    fn axes(
        &mut self,
        function: Thread,
        ty: &Type,
        along: &dyn Fn(&mut Builder, usize) -> Value,
    ) -> Flow<Val> {
        let &Type::Array(_, axes) = ty else { return self.mismatched_note() };
        let rank = self.shape.rank;
        let is_position =
            matches!(function, Thread::Position | Thread::WorkgroupPosition | Thread::LocalPosition);
        if !(1..=3).contains(&axes) {
            return self.refuse(format!("a grid has one, two or three axes, not {axes}"));
        }
        if axes < rank && is_position {
            return self.refuse(format!(
                "the grid has {rank} axes, but this asks for a position along {axes}: use an `index`, or all {rank}"
            ));
        }
        if self.frame().pinned.is_none() && function != Thread::WorkgroupSize {
            self.axes = self.axes.max(axes);
        }
        let item = |axis: usize| {
            let value = if axis < rank { along(self.b, axis) } else { self.b.u32(u32::from(!is_position)) };
            Val::usize(self.b.to_usize(value))
        };
        Ok(Val::Array((0..axes).map(item).collect()))
    }

    fn shared_slice(&mut self, element: &Type, len: &Val, zeroed: bool) -> Flow<Val> {
        let len = self.num(len)?.value;
        let size = element.size() as u64;
        let known = self.b.kernel.constant(len).map(|len| len.saturating_mul(size).min(1 << 40));
        let memory = self.shared(known.unwrap_or(size))?;
        self.b.kernel.memories[memory.index()].zeroed = zeroed;
        if known.is_none() {
            self.b.push(Stmt::Reserve(memory, len, size as u32));
        }
        self.slice_of(element, memory, len)
    }

    pub(super) fn shared(&mut self, bytes: u64) -> Flow<MemoryId> {
        self.b.kernel.cooperates.get_or_insert(self.b.position);
        if self.nesting > 0 {
            return self.refuse(
                "shared memory must be declared outside loops and branches: move it up, and pass it down",
            );
        }
        Ok(self.b.memory(Space::Shared, bytes))
    }

    fn shuffle(&mut self, word: Value, lane: Value) -> Value {
        let result = self.b.result(Ty::U32);
        self.b.push(Stmt::Shuffle(result, word, lane));
        result
    }

    pub(super) fn map_words(&mut self, value: &Val, function: &Val) -> Flow<Val> {
        let mut outcome = Ok(());
        let mapped = self.exchange(value, &mut |lower, words| {
            let call = |&word: &Value| {
                let result =
                    lower.invoke(Place::Fixed(function.clone()), vec![Num::new(Scalar::U32, word).into()])?;
                lower.num(&result).map(|result| result.value)
            };
            words.iter().map(call).collect::<Flow<_>>().unwrap_or_else(|stop| {
                outcome = Err(stop);
                words.to_vec()
            })
        });
        outcome.map(|()| mapped)
    }

    /// Passes each scalar of `value` between threads, as words.
    fn exchange(&mut self, value: &Val, pass: &mut dyn FnMut(&mut Self, &[Value]) -> Vec<Value>) -> Val {
        value.map_numbers(&mut |num| {
            let words = self.b.words(num.value);
            let words = pass(self, &words);
            self.b.join(self.b.ty(num.value), &words)
        })
    }
}
