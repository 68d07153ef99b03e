//! Expressions.

use std::rc::Rc;

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::note::{LargeNote, Note};
use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_tree::{self as tree, Kind, NoteId};

use super::{TreeReader, mismatched_note, unsupported};
use crate::arguments::page;
use crate::hir::{self, Assignee, Capture, Closure, Expr, ExprKind, MarkedIndex, Message};
use crate::sorting::sort;

impl TreeReader<'_> {
    pub(super) fn expr(&mut self, node: &'static tree::Expr) -> Expr {
        let kind = if unsupported::is_short_of_stack() {
            Err(unsupported::TOO_DEEP.into())
        } else {
            self.kind(node)
        };
        Expr { kind: kind.unwrap_or_else(ExprKind::Refused), position: self.tree.position(node) }
    }

    pub(super) fn boxed(&mut self, node: &'static tree::Expr) -> Box<Expr> {
        Box::new(self.expr(node))
    }

    fn list(&mut self, nodes: &'static [tree::Expr]) -> Vec<Expr> {
        nodes.iter().map(|node| self.expr(node)).collect()
    }

    /// A part of `parent` that may be left out, and then is `()`.
    fn or_unit(&mut self, node: &'static Option<Box<tree::Expr>>, parent: &'static tree::Expr) -> Box<Expr> {
        match node {
            Some(node) => self.boxed(node),
            None => Box::new(Expr { kind: ExprKind::Tuple(vec![]), position: self.tree.position(parent) }),
        }
    }

    fn callee(&self, note: NoteId) -> Callee {
        let Note::Callee(callee) = *self.note(note) else { mismatched_note() };
        callee
    }

    pub(super) fn constant(&self, note: NoteId) -> ExprKind {
        let LargeNote::Constant(constant) = self.large_note(note) else { mismatched_note() };
        ExprKind::Constant(constant.clone())
    }

    fn marked_index(&self, note: NoteId) -> Option<MarkedIndex> {
        let Note::Index { shared, mutable } = *self.note(note) else { mismatched_note() };
        matches!(shared, Callee::Function(_)).then_some(MarkedIndex { shared, mutable })
    }

    fn count(&self, note: NoteId) -> usize {
        let Note::Count(count) = *self.note(note) else { mismatched_note() };
        count
    }

    fn scalar(&self, note: NoteId) -> Result<Scalar, String> {
        match *self.note(note) {
            Note::Type(Type::Scalar(scalar)) => Ok(scalar),
            Note::Type(other) => Err(format!("a cast to `{other}` cannot be used in a kernel")),
            _ => mismatched_note(),
        }
    }

    fn kind(&mut self, node: &'static tree::Expr) -> Result<ExprKind, String> {
        Ok(match &node.kind {
            Kind::Number(literal, note) => {
                let scalar = self.scalar(*note)?;
                ExprKind::Number(scalar, hir::literal_bits(*literal, scalar)?)
            }
            Kind::Bool(truth) => ExprKind::Number(Scalar::Bool, (*truth).into()),
            Kind::Text(text) => ExprKind::Text(text),
            Kind::Constant(note) => self.constant(*note),
            Kind::Function(note) => ExprKind::Function(self.callee(*note)),
            Kind::Closure(closure) => ExprKind::Closure(Rc::new(self.closure(closure))),

            Kind::Local(mention) => ExprKind::Local(self.local(*mention)),
            Kind::Captured(number) => ExprKind::Captured(*number as usize),
            Kind::Field(base, name) => ExprKind::Field(self.boxed(base), name),
            Kind::Index(base, index, note) => ExprKind::Index {
                base: self.boxed(base),
                index: self.boxed(index),
                marked: self.marked_index(*note),
            },
            Kind::Deref(reference, note) => {
                ExprKind::Deref { reference: self.boxed(reference), references_left: self.count(*note) }
            }
            Kind::Borrow(place, is_mutable) => {
                ExprKind::Borrow { place: self.boxed(place), is_mutable: *is_mutable }
            }

            Kind::Tuple(parts) => ExprKind::Tuple(self.list(parts)),
            Kind::Array(items) => ExprKind::Array(self.list(items)),
            Kind::Repeat(item, note) => ExprKind::Repeat { item: self.boxed(item), len: self.count(*note) },
            Kind::Range(start, end, is_inclusive) => ExprKind::Range {
                start: self.or_unit(start, node),
                end: self.or_unit(end, node),
                is_inclusive: *is_inclusive,
            },
            Kind::Struct(path, fields, rest, note) => self.struct_literal(path, fields, rest, *note)?,
            Kind::Construct(fields, note) => self.constructor_call(fields, *note)?,

            Kind::Negate(operand, note) | Kind::Not(operand, note) => {
                ExprKind::Call { callee: self.callee(*note), arguments: vec![self.expr(operand)] }
            }
            Kind::Binary(left, right, note) => ExprKind::Call {
                callee: self.callee(*note),
                arguments: vec![self.expr(left), self.expr(right)],
            },
            Kind::Call(arguments, note) => {
                ExprKind::Call { callee: self.callee(*note), arguments: self.list(arguments) }
            }
            Kind::Method(receiver, arguments, note) => ExprKind::MethodCall {
                callee: self.callee(*note),
                receiver: self.boxed(receiver),
                arguments: self.list(arguments),
            },
            Kind::Invoke(function, arguments) => {
                ExprKind::Invoke { function: self.boxed(function), arguments: self.list(arguments) }
            }
            Kind::Compare(comparison, left, right, note) => ExprKind::Compare {
                comparison: *comparison,
                left: self.boxed(left),
                right: self.boxed(right),
                marked: if let Callee::Function(function) = self.callee(*note) {
                    Some(function)
                } else {
                    None
                },
            },
            Kind::Cast(operand, note) => ExprKind::Cast(self.boxed(operand), self.scalar(*note)?),
            Kind::And(left, right) => ExprKind::And(self.boxed(left), self.boxed(right)),
            Kind::Or(left, right) => ExprKind::Or(self.boxed(left), self.boxed(right)),

            Kind::Assign(target, value) => {
                ExprKind::Assign { target: Box::new(self.assignee(target)), value: self.boxed(value) }
            }
            Kind::Update(_, place, value, note, _)
                if let callee @ Callee::Function(_) = self.callee(*note) =>
            {
                let borrow = ExprKind::Borrow { place: self.boxed(place), is_mutable: true };
                let target = Expr { kind: borrow, position: self.tree.position(node) };
                ExprKind::Call { callee, arguments: vec![target, self.expr(value)] }
            }
            Kind::Update(operator, place, value, _, order) => ExprKind::CompoundAssign {
                operator: *operator,
                place: self.boxed(place),
                value: self.boxed(value),
                is_place_first: order
                    .is_some_and(|order| matches!(*self.note(order), Note::PlaceFirst(true))),
            },

            Kind::Let(pattern, None, _) => ExprKind::Declare(self.pattern(pattern).locals()),
            Kind::Let(pattern, Some(value), otherwise) => ExprKind::Let {
                pattern: self.pattern(pattern),
                value: self.boxed(value),
                otherwise: otherwise.as_ref().map(|otherwise| self.boxed(otherwise)),
            },
            Kind::Block(statements, tail) => {
                ExprKind::Block { statements: self.list(statements), tail: self.or_unit(tail, node) }
            }
            Kind::Labelled(body) => ExprKind::Labelled(self.boxed(body)),
            Kind::If(condition, then, otherwise) => ExprKind::If {
                condition: Box::new(self.condition(condition)),
                then: self.boxed(then),
                otherwise: self.or_unit(otherwise, node),
            },
            Kind::Match(scrutinee, arms) => ExprKind::Match {
                scrutinee: self.boxed(scrutinee),
                arms: arms.iter().map(|arm| self.arm(arm)).collect(),
            },
            Kind::Loop(condition, body, unroll) => ExprKind::Loop {
                condition: condition.as_ref().map(|condition| Box::new(self.condition(condition))),
                body: self.boxed(body),
                unroll: *unroll,
            },
            Kind::For(pattern, items, body, unroll) => ExprKind::For {
                pattern: self.pattern(pattern),
                items: self.boxed(items),
                body: self.boxed(body),
                unroll: *unroll,
            },
            Kind::Break(levels, value) => {
                ExprKind::Break { levels: *levels as usize, value: self.or_unit(value, node) }
            }
            Kind::Continue(levels) => ExprKind::Continue { levels: *levels as usize },
            Kind::Return(value) => ExprKind::Return(self.or_unit(value, node)),
            Kind::Try(operand, note) => {
                ExprKind::Try { operand: self.boxed(operand), conversion: self.callee(*note) }
            }

            Kind::Print(values, note) => ExprKind::Print(self.message(values, *note)),
            Kind::Panic(values, note) => ExprKind::Panic(fitting_a_report(self.message(values, *note))?),
            Kind::WhenChecking(check) => ExprKind::WhenChecking(self.boxed(check)),

            Kind::Matches(..) | Kind::Parts(_) | Kind::Discard => {
                unreachable!("rustc allows this only in a condition, or on the left of `=`")
            }
        })
    }

    fn assignee(&mut self, node: &'static tree::Expr) -> Assignee {
        match &node.kind {
            Kind::Discard => Assignee::Discard,
            Kind::Parts(parts) => Assignee::Parts(
                parts.iter().map(|(name, part)| (name.as_str(), self.assignee(part))).collect(),
            ),
            _ => Assignee::Place(self.expr(node)),
        }
    }

    fn message(&mut self, values: &'static [tree::Expr], note: NoteId) -> Message {
        let LargeNote::Format(types, render) = self.large_note(note) else { mismatched_note() };
        Message { values: types.iter().copied().zip(self.list(values)).collect(), render: *render }
    }

    fn closure(&mut self, closure: &'static tree::Closure) -> Closure {
        let mentioned = (closure.first_mention..closure.end_mention).map(|mention| self.local(mention));
        let mut outer = Vec::from_iter(mentioned.filter(|local| local.0 < closure.first_mention));
        sort(&mut outer);
        outer.dedup();
        let is_rebound = |local| closure.rebinds.iter().any(|&mention| self.local(mention) == local);
        Closure {
            captures: outer
                .into_iter()
                .map(|local| Capture { local, is_rebound: is_rebound(local) })
                .collect(),
            parameters: self.patterns(&closure.parameters),
            body: self.expr(&closure.body),
            moves: closure.moves,
        }
    }
}

fn fitting_a_report(message: Message) -> Result<Message, String> {
    const ROOM: usize = page::SLOT_WORDS - page::DETAIL;
    if message.values.iter().map(|(ty, _)| ty.words()).sum::<usize>() > ROOM {
        return Err(format!("a panic's message may show {} bytes of values", 4 * ROOM));
    }
    Ok(message)
}
