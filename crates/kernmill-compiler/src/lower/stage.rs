//! Kernels that are put together at run time, out of device functions and plain IR.

use kernmill_lang::abi::types::Type;
use kernmill_tree::Unroll;

use super::storage::{Address, Region};
use super::value::{EnumValue, Place, Rvalue};
use super::{Flow, Lower, Stop};
use crate::ir::{IrBuilder, Kernel, MemoryId, Position, Space, Stmt, Value};

/// What stands in for a kernel's body. The arguments' identity must cover all that it depends on.
pub trait Generator: Sync {
    fn name(&self) -> &'static str;

    fn write(&self, stage: &mut Stage) -> Staged<()>;

    /// The whole kernel, if it is another's derivative. [`write`](Self::write) is then not called.
    fn derived(&self) -> Option<Kernel> {
        None
    }
}

/// Writing stops at a refusal, and after a call that never returns.
pub type Staged<T> = Result<T, Halt>;

pub struct Halt(pub(super) Stop);

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        Self(stop)
    }
}

/// A value of any type of the language.
#[derive(Clone)]
pub struct Item(Rvalue);

impl Item {
    /// A struct's field.
    pub fn field(&self, name: &str) -> Self {
        let Rvalue::Record(kind, fields) = &self.0 else { unreachable!("the generator knows its types") };
        Self(fields[kind.field(name).expect("the generator knows its fields")].clone())
    }
}

/// A buffer or shared memory. Nothing checks its indices.
#[derive(Clone)]
pub struct Elements(Address);

pub struct Variable(Address);

pub struct Stage<'a, 'b> {
    pub(super) lower: &'a mut Lower<'b>,
    pub(super) parameters: &'a [Rvalue],
}

impl Stage<'_, '_> {
    pub fn b(&mut self) -> &mut IrBuilder {
        self.lower.b()
    }

    /// An index as a `usize`.
    pub fn usize(&mut self, index: Value) -> Item {
        Item(Rvalue::usize(self.b().to_usize(index)))
    }

    /// An integer as an index.
    pub fn index(&mut self, item: &Item) -> Staged<Value> {
        let number = self.lower.places.num(&item.0)?.value;
        Ok(self.b().to_index(number))
    }

    /// Calls the function that is this parameter. With a `line`, its faults are blamed on that.
    pub fn call(
        &mut self,
        parameter: usize,
        arguments: impl IntoIterator<Item = Item>,
        line: Option<&'static Position>,
    ) -> Staged<Item> {
        let function = Place::Fixed(self.parameters[parameter].clone());
        let arguments = arguments.into_iter().map(|item| item.0).collect();
        self.lower.blames_caller = line.is_some();
        let position = line.unwrap_or(self.b().position);
        Ok(Item(self.lower.at(position, |lower| lower.invoke(function, arguments))?))
    }

    /// The launch's buffer of this number.
    pub fn buffer(&mut self, number: usize, element: &Type) -> Elements {
        let is_it =
            |space: &Space| matches!(space, Space::Buffer { binding, .. } if *binding as usize == number);
        let memory = self
            .b()
            .kernel
            .memories
            .iter()
            .position(|memory| is_it(&memory.space))
            .expect("the generator bound it");
        self.elements(MemoryId(memory as u32), element)
    }

    /// Shared memory that is not zeroed, so each element must be written before it is read.
    pub fn shared(&mut self, element: &Type, len: usize) -> Elements {
        let memory = self.b().memory(Space::Shared, (element.size() * len) as u64);
        self.b().kernel.memories[memory.index()].zeroed = false;
        self.elements(memory, element)
    }

    fn elements(&mut self, memory: MemoryId, element: &Type) -> Elements {
        Elements(Address::whole(self.b(), Region::in_memory(element, memory, 0, &[element.size()])))
    }

    pub fn load(&mut self, elements: &Elements, index: Value) -> Staged<Item> {
        Ok(Item(self.lower.places.load(&Address { indices: vec![index], ..elements.0.clone() })?))
    }

    pub fn store(&mut self, elements: &Elements, index: Value, guard: Value, item: &Item) -> Staged<()> {
        Ok(self
            .lower
            .places
            .store(&Address { indices: vec![index], guard, ..elements.0.clone() }, &item.0)?)
    }

    pub fn variable(&mut self, first: &Item) -> Staged<Variable> {
        Ok(Variable(self.lower.places.spill(&first.0)?))
    }

    pub fn get(&mut self, variable: &Variable) -> Staged<Item> {
        Ok(Item(self.lower.places.load(&variable.0)?))
    }

    pub fn set(&mut self, variable: &Variable, item: &Item) -> Staged<()> {
        Ok(self.lower.places.store(&variable.0, &item.0)?)
    }

    /// Between two elements of one type.
    pub fn select(&mut self, condition: Value, then: &Item, otherwise: &Item) -> Item {
        Item(select(self.b(), condition, &then.0, &otherwise.0))
    }

    pub fn barrier(&mut self) {
        let position = self.b().position;
        self.b().push(Stmt::Barrier(position));
    }

    pub fn when(&mut self, condition: Value, write: &mut dyn FnMut(&mut Stage) -> Staged<()>) -> Staged<()> {
        let parameters = self.parameters;
        Ok(self.lower.when(condition, &mut |lower| staged(lower, parameters, write))?)
    }

    /// A loop over `0..count`.
    pub fn repeat(&mut self, count: Value, write: Iteration) -> Staged<()> {
        self.count(count, Unroll::BySize, write)
    }

    /// The same, never unrolled.
    pub fn repeat_rolled(&mut self, count: Value, write: Iteration) -> Staged<()> {
        self.count(count, Unroll::By(1), write)
    }

    fn count(&mut self, count: Value, unroll: Unroll, write: Iteration) -> Staged<()> {
        let parameters = self.parameters;
        let zero = self.b().index(0);
        Ok(self.lower.count(zero, count, unroll, &mut |lower, index| {
            staged(lower, parameters, &mut |stage| write(stage, index))
        })?)
    }
}

/// Writes a loop's body, for this index.
pub type Iteration<'a> = &'a mut dyn FnMut(&mut Stage, Value) -> Staged<()>;

fn select(b: &mut IrBuilder, condition: Value, then: &Rvalue, otherwise: &Rvalue) -> Rvalue {
    match (then, otherwise) {
        (Rvalue::Num(x), Rvalue::Num(y)) => x.with(b.select(condition, x.value, y.value)).into(),
        (Rvalue::Enum(x), Rvalue::Enum(y)) => {
            let tag = x.tag.with(b.select(condition, x.tag.value, y.tag.value));
            let payload = |sides: (&Option<Rvalue>, &Option<Rvalue>)| match sides {
                (Some(x), Some(y)) => Some(select(b, condition, x, y)),
                // Only one side can be this variant.
                (x, y) => x.clone().or(y.clone()),
            };
            EnumValue { tag, payloads: x.payloads.iter().zip(&y.payloads).map(payload).collect(), ..**x }
                .into()
        }
        _ => {
            let mut others = otherwise.parts().iter();
            then.map_parts(&mut |part| select(b, condition, part, others.next().unwrap_or(part)))
        }
    }
}

pub(super) fn staged(
    lower: &mut Lower,
    parameters: &[Rvalue],
    write: &mut dyn FnMut(&mut Stage) -> Staged<()>,
) -> Flow<()> {
    write(&mut Stage { lower, parameters }).map_err(|halt| halt.0)
}
