//! The walk over the tree: each kind of expression, as a value or as a place.

use std::rc::Rc;

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::note::Note;
use kernmill_lang::abi::tree::{Kind, Name, Node, Nodes, NoteId, Operator};
use kernmill_lang::abi::types::Type;

use super::call::FunctionValue;
use super::sequence::Bounds;
use super::value::{Form, Place, Val};
use super::{Flow, Lower, Stop};
use crate::arguments::page;
use crate::ir::{Stmt, Value};

impl Lower<'_> {
    pub(super) fn value(&mut self, expr: Node) -> Flow<Val> {
        self.at(&expr.position, |lower| {
            if is_short_of_stack() {
                return lower.refuse("this has too many levels of nesting to compile on this module's stack");
            }
            lower.evaluate(expr)
        })
    }

    pub(super) fn values(&mut self, exprs: Nodes) -> Flow<Vec<Val>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub(super) fn maybe(&mut self, expr: Option<Node>) -> Flow<Val> {
        expr.map_or(Ok(Val::unit()), |expr| self.value(expr))
    }

    pub(super) fn truth(&mut self, expr: Node) -> Flow<Value> {
        let value = self.value(expr)?;
        Ok(self.num(&value)?.value)
    }

    pub(super) fn place(&mut self, expr: Node) -> Flow<Place> {
        self.at(&expr.position, |lower| match expr.kind {
            Kind::Local(mention) => lower.variable(mention),
            Kind::Captured(k) => Ok(lower.frame().captured[k].clone()),
            Kind::Field(base, name) => lower.place(base).and_then(|base| lower.field(base, name)),
            Kind::Index(base, index) => {
                let (base, index) = (lower.place(base)?, lower.value(index)?);
                Ok(lower.index(base, &index, Bounds::Fault)?.0)
            }
            Kind::Deref(inner, note) => {
                let (inner, left) = (lower.place(inner)?, lower.count_note(note));
                let mut chain = lower.chain(inner)?;
                if let [only] = &chain[..]
                    && let Some((Form::Opaque(name), _)) = lower.fields(only)?
                {
                    return lower.refuse_deref(name);
                }
                Ok(chain.swap_remove((chain.len() - 1).saturating_sub(left)))
            }
            _ => lower.evaluate(expr).map(Place::Fixed),
        })
    }

    fn count_note(&self, note: NoteId) -> usize {
        if let Note::Count(count) = self.frame().description.notes[note] { count } else { 0 }
    }

    pub(super) fn callee(&self, note: NoteId) -> Flow<Callee> {
        match self.frame().description.notes[note] {
            Note::Callee(callee) => Ok(callee),
            _ => self.mismatched_note(),
        }
    }

    pub(super) fn mismatched_note<T>(&self) -> Flow<T> {
        self.refuse("`kernmill-macros` and `kernmill-compiler` disagree: use the same version of both")
    }

    fn evaluate(&mut self, expr: Node) -> Flow<Val> {
        let description = self.frame().description.clone();
        let notes = &description.notes;
        Ok(match expr.kind {
            Kind::Local(_) | Kind::Captured(_) | Kind::Field(..) | Kind::Index(..) | Kind::Deref(..) => {
                let place = self.place(expr)?;
                self.read(&place)?
            }
            Kind::Number(digits, note) if let Note::Type(Type::Scalar(scalar)) = notes[note] => {
                self.number(digits, scalar)?.into()
            }
            Kind::Bool(truth) => Val::bool(self.b.bool(truth)),
            Kind::Text(text) => Val::record(Form::Text(text), []),
            Kind::Constant(note) if let Note::Constant(constant, comparable) = &notes[note] => {
                self.constant(constant, *comparable)?
            }
            Kind::Function(note) => Val::record(
                Form::Function(Rc::new(FunctionValue {
                    pulls: Default::default(),
                    callee: self.callee(note)?,
                    captured: vec![],
                    steps: vec![],
                })),
                [],
            ),
            Kind::Closure(closure) => self.closure(closure)?,

            Kind::Negate(operand, note) | Kind::Not(operand, note) => {
                let operand = self.value(operand)?;
                self.call(self.callee(note)?, vec![operand], &[])?
            }
            Kind::Binary(left, right, note) => {
                let operands = vec![self.value(left)?, self.value(right)?];
                self.call(self.callee(note)?, operands, &[])?
            }
            Kind::Compare(comparison, left, right, note) => {
                let operands = [self.value(left)?, self.value(right)?];
                Val::bool(self.compare(comparison, operands, self.callee(note)?)?)
            }
            Kind::Cast(operand, note) if let Note::Type(Type::Scalar(scalar)) = notes[note] => {
                self.value(operand).and_then(|operand| self.cast_value(&operand, scalar))?.into()
            }

            Kind::Assign(left, right) => {
                self.value(right).and_then(|value| self.assign(left, value)).map(|()| Val::unit())?
            }
            Kind::Update(operator, left, right, note, order) => {
                let place_first = order.is_some_and(|order| matches!(notes[order], Note::PlaceFirst(true)));
                self.update(operator, [left, right], note, place_first)?
            }
            Kind::Borrow(inner, mutable) => {
                self.place(inner).and_then(|place| self.borrow(place, mutable))?
            }

            Kind::Range(start, end, inclusive) => {
                let ends = [self.maybe(start)?, self.maybe(end)?];
                self.range(ends, inclusive)
            }
            Kind::Tuple(parts) => Val::record(Form::Tuple, self.values(parts)?),
            Kind::Array(items) => Val::Array(self.values(items)?.into()),
            Kind::Repeat(item, note) => {
                self.value(item).and_then(|item| self.repeat(item, self.count_note(note)))?
            }
            Kind::Struct(path, fields, rest, note) if let Note::Record(record) = &notes[note] => self
                .struct_fields(fields, rest)
                .and_then(|fields| self.struct_literal(record, path, fields))?,
            Kind::Construct(fields, note) if let Note::Record(record) = &notes[note] => {
                self.values(fields).and_then(|fields| self.construct(record, fields))?
            }

            Kind::Call(arguments, note) => {
                let arguments = self.values(arguments)?;
                self.call(self.callee(note)?, arguments, &[])?
            }
            Kind::Method(receiver, arguments, note) => self.method(receiver, arguments, note)?,
            Kind::Invoke(callee, arguments) => {
                let (callee, arguments) = (self.place(callee)?, self.values(arguments)?);
                self.invoke(callee, arguments)?
            }

            Kind::Panic(values, note) | Kind::Print(values, note)
                if let Note::Format(types, render) = &notes[note] =>
            {
                let mut words = vec![];
                for (value, ty) in values.iter().zip(types) {
                    self.value(value).and_then(|value| self.encode(ty, &value, &mut words))?;
                }
                if let Kind::Print(..) = expr.kind {
                    let report = self.report("print", Some(*render));
                    self.b.push(Stmt::Print(report, words));
                    return Ok(Val::unit());
                }
                let (room, never) = (page::SLOT_WORDS - page::DETAIL, self.b.bool(false));
                if words.len() > room {
                    return self.refuse(format!("a panic's message may show {} bytes of values", 4 * room));
                }
                self.check_with(never, "panic", Some(*render), words);
                return Err(Stop::Diverged);
            }
            _ => self.control(expr)?,
        })
    }

    fn apply(&mut self, operator: Operator, a: &Val, b: &Val) -> Flow<Val> {
        let (a, b) = (self.num(a)?, self.num(b)?);
        Ok(self.operate(operator, a, b)?.into())
    }

    fn update(
        &mut self,
        operator: Operator,
        [left, right]: [Node; 2],
        note: NoteId,
        place_first: bool,
    ) -> Flow<Val> {
        if let callee @ Callee::Function(_) = self.callee(note)? {
            let target = self.place(left).and_then(|place| self.borrow(place, true))?;
            let operand = self.value(right)?;
            return self.call(callee, vec![target, operand], &[]);
        }
        let early = place_first.then(|| self.place(left)).transpose()?;
        let (operand, place) = (self.value(right)?, early.map_or_else(|| self.place(left), Ok)?);
        let current = self.at(&left.position, |lower| lower.read(&place))?;
        let result = self.apply(operator, &current, &operand)?;
        self.write(&place, &result).map(|()| Val::unit())
    }

    fn assign(&mut self, target: Node, value: Val) -> Flow<()> {
        match target.kind {
            Kind::Discard => Ok(()),
            Kind::Parts(parts) => parts.iter().enumerate().try_for_each(|(k, (name, target))| {
                let part = match &value {
                    Val::Array(items) => items[k].clone(),
                    _ => self.field(Place::Fixed(value.clone()), name).and_then(|field| self.read(&field))?,
                };
                self.assign(target, part)
            }),
            _ => self.place(target).and_then(|place| self.write(&place, &value)),
        }
    }

    fn struct_fields(
        &mut self,
        given: &'static [(Name, kernmill_lang::abi::tree::Expr)],
        rest: Option<Node>,
    ) -> Flow<Vec<(String, Val)>> {
        let mut fields: Vec<_> = given
            .iter()
            .map(|(name, expr)| Ok((name.to_string(), self.value(expr)?)))
            .collect::<Flow<_>>()?;
        match self.maybe(rest)? {
            Val::Record(Form::Struct(base), values) => {
                let others = base.names.iter().cloned().zip(values.iter().cloned());
                fields.extend(others.filter(|(name, _)| given.iter().all(|(own, _)| own != name)));
            }
            Val::Record(Form::Opaque(name), _) => return self.opaque(name),
            _ => {}
        }
        Ok(fields)
    }
}

/// On wasm the stack comes first in memory and grows down, so a local's address is the room that is left.
fn is_short_of_stack() -> bool {
    let local = 0u8;
    cfg!(target_family = "wasm") && (&raw const local).addr() < 128 << 10
}
