//! Patterns, and the conditions and arms that hold them.

use std::rc::Rc;

use kernmill_tree::{self as tree, Kind};

use super::{TreeReader, guards};
use crate::hir::{Arm, Bound, Condition, Expr, ExprKind, NameBinding, Pattern, VariantName};

impl TreeReader<'_> {
    pub(super) fn patterns(&mut self, patterns: &'static [tree::Pattern]) -> Vec<Pattern> {
        patterns.iter().map(|pattern| self.pattern(pattern)).collect()
    }

    pub(super) fn pattern(&mut self, pattern: &'static tree::Pattern) -> Pattern {
        use tree::Pattern as Written;
        match pattern {
            Written::Any => Pattern::Any,
            Written::Rest => Pattern::Rest,
            Written::Bind { name, mention, by_ref, mutable, inner } => Pattern::Bind {
                binding: NameBinding {
                    local: self.local(*mention),
                    name,
                    is_ref: *by_ref,
                    is_mutable: *mutable,
                },
                inner: inner.as_ref().map(|inner| Box::new(self.pattern(inner))),
            },
            Written::None => Pattern::Unit(VariantName { name: "None", is_certain: false }),
            Written::Equals(bound) => Pattern::Equals(self.bound(bound)),
            Written::Range(start, end, is_inclusive) => Pattern::Range {
                start: start.as_ref().map(|start| self.bound(start)),
                end: end.as_ref().map(|end| self.bound(end)),
                is_inclusive: *is_inclusive,
            },
            Written::Deref(inner) => Pattern::Deref(Box::new(self.pattern(inner))),
            Written::Either(cases) => Pattern::Either(self.patterns(cases)),
            Written::Tuple(parts) => Pattern::Tuple(self.patterns(parts)),
            Written::Slice(parts) => Pattern::Slice(self.patterns(parts)),
            Written::TupleStruct(path, parts) => {
                Pattern::TupleStruct(self.variant_name(path), self.patterns(parts))
            }
            Written::Struct(path, fields) => {
                let fields =
                    fields.iter().map(|(name, field)| (name.as_str(), self.pattern(field))).collect();
                Pattern::Struct(self.variant_name(path), fields)
            }
        }
    }

    fn bound(&mut self, bound: &'static tree::Bound) -> Bound {
        match bound {
            tree::Bound::Number(literal) => Bound::Literal(*literal),
            tree::Bound::Constant(note) => Bound::Constant(Rc::new(self.constant(*note))),
        }
    }

    pub(super) fn condition(&mut self, node: &'static tree::Expr) -> Condition {
        match &node.kind {
            Kind::Matches(pattern, value) => Condition::Let {
                pattern: self.pattern(pattern),
                value: self.expr(value),
                position: self.tree.position(node),
            },
            Kind::And(first, rest) if has_let(node) => {
                Condition::Chain(Box::new(self.condition(first)), Box::new(self.condition(rest)))
            }
            _ => Condition::Test(self.expr(node)),
        }
    }

    pub(super) fn arm(&mut self, arm: &'static tree::Arm) -> Arm {
        let pattern = self.pattern(&arm.pattern);
        let body = self.expr(&arm.body);
        let Some(written) = &arm.guard else { return Arm { alternatives: vec![pattern], guard: None, body } };
        let guard = self.condition(written);
        match guards::alternatives(&pattern, &guard) {
            Ok(alternatives) => Arm { alternatives, guard: Some(guard), body },
            Err(reason) => {
                let refusal = Expr { kind: ExprKind::Refused(reason), position: self.tree.position(written) };
                Arm { alternatives: vec![pattern], guard: Some(Condition::Test(refusal)), body }
            }
        }
    }
}

fn has_let(condition: &tree::Expr) -> bool {
    match &condition.kind {
        Kind::Matches(..) => true,
        Kind::And(left, right) => has_let(left) || has_let(right),
        _ => false,
    }
}
