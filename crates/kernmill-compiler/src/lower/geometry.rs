//! The functions of `thread`, `workgroup` and `subgroup`.

use super::storage::laid_out;
use super::value::{Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{Builtin, MemoryId, Space, Stmt, Ty, Value};
use crate::lang::arguments::header;
use crate::lang::types::{Scalar, Type};

impl Lower<'_> {
    pub(super) fn geometry(&mut self, name: &str, ty: Option<Type>, arguments: &[Val]) -> Flow<Val> {
        if self.is_array_step {
            return self.refuse(format!(
                "`{name}` cannot be used in a function of an array's elements, which any thread may compute: \
                 pass it an `arange`, or launch a kernel through `Array::custom`"
            ));
        }
        if !name.starts_with("thread::") {
            self.b.kernel.cooperates.get_or_insert(self.b.position);
        }
        let index = match (name, ty, arguments) {
            ("thread::index", ..) => self.b.builtin(Builtin::Index),
            ("workgroup::thread_index", ..) => self.b.builtin(Builtin::Local),
            ("subgroup::size", ..) => self.b.builtin(Builtin::SubgroupSize),
            ("subgroup::thread_index", ..) => self.b.builtin(Builtin::SubgroupLane),
            ("workgroup::index", ..) => (0..self.shape.rank).rev().fold(self.b.u32(0), |outer, axis| {
                let (count, position) = (
                    self.b.param(Ty::U32, header::GROUPS + axis),
                    self.b.builtin(Builtin::Group(axis as u8)),
                );
                self.b.mul_add(outer, count, position)
            }),
            ("workgroup::barrier", ..) => {
                self.b.push(Stmt::Barrier(self.b.position));
                return Ok(Val::unit());
            }
            ("workgroup::shared", Some(ty), _) => {
                let memory = self.admit_type(&ty).and_then(|()| self.shared(ty.size() as u64))?;
                return Ok(Val::reference(Place::Stored(self.whole(laid_out(&ty, memory, 0, &[])))));
            }
            ("workgroup::shared_slice" | "workgroup::uninitialised_slice", Some(ty), [len]) => {
                let len = self.num(len)?.value;
                let known =
                    self.b.kernel.constant(len).map(|len| len.saturating_mul(ty.size() as u64).min(1 << 40));
                let memory = self.shared(known.unwrap_or(ty.size() as u64))?;
                self.b.kernel.memories[memory.index()].zeroed = name == "workgroup::shared_slice";
                if known.is_none() {
                    self.b.push(Stmt::Reserve(memory, len, ty.size() as u32));
                }
                return self.slice_of(&ty, memory, len);
            }
            ("workgroup::broadcast", _, [value]) => {
                return Ok(self.exchange(value, &mut |lower, words| lower.b.broadcast(words)));
            }
            ("subgroup::exchange", _, [value, from]) => {
                let lane = self.num(from).map(|from| self.b.convert(Ty::U32, from.value))?;
                return Ok(self.exchange(value, &mut |lower, words| {
                    words.iter().map(|&word| lower.shuffle(word, lane)).collect()
                }));
            }
            ("subgroup::ballot", _, [vote]) => {
                let (vote, words) = (self.num(vote)?.value, [(); 4].map(|()| self.b.result(Ty::U32)));
                self.b.push(Stmt::Ballot(words, vote));
                return Ok(Val::Array(words.map(|word| Num::new(Scalar::U32, word).into()).into()));
            }
            (_, Some(Type::Array(_, axes)), _) => return self.axes(name, axes),
            _ => return self.refuse(format!("`{name}` cannot be used here")),
        };
        Ok(Val::usize(self.b.to_usize(index)))
    }

    fn axes(&mut self, name: &str, axes: usize) -> Flow<Val> {
        let rank = self.shape.rank;
        if !(1..=3).contains(&axes) {
            return self.refuse(format!("`{name}` gives one, two or three axes, not {axes}"));
        }
        if axes < rank && name.ends_with("position") {
            return self.refuse(format!("the grid has {rank} axes, but this asks for a position along {axes}: use an `index`, or all {rank}"));
        }
        if self.frame().pinned.is_none() && name != "workgroup::size" {
            self.axes = self.axes.max(axes);
        }
        let along = |axis: usize| {
            let b = &mut *self.b;
            let value = match name {
                _ if axis >= rank => b.u32(u32::from(!name.ends_with("position"))),
                "thread::position" => {
                    b.builtin(if rank == 1 { Builtin::Index } else { Builtin::Position(axis as u8) })
                }
                "thread::extent" => b.param(b.kernel.index_ty, header::EXTENT + 2 * axis),
                "workgroup::position" => b.builtin(Builtin::Group(axis as u8)),
                "workgroup::count" => b.param(Ty::U32, header::GROUPS + axis),
                "workgroup::size" => b.u32(b.kernel.workgroup[axis]),
                _ => b.local_position(axis),
            };
            Val::usize(b.to_usize(value))
        };
        Ok(Val::Array((0..axes).map(along).collect()))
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
