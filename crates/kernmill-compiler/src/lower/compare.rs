//! `==`, `<` and their kin, on scalars and on what is built from them.

use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{BinOp, Ty, Value};
use crate::lang::description::Callee;
use crate::lang::tree::Comparison;
use crate::lang::types::Scalar;

impl Lower<'_> {
    /// `callee` is the user's `eq` or `partial_cmp`, if there is one.
    pub(super) fn compare(
        &mut self,
        comparison: Comparison,
        [a, b]: [Val; 2],
        callee: Callee,
    ) -> Flow<Value> {
        use Comparison::*;
        let Callee::Function(function) = callee else {
            return match comparison {
                Eq => self.equal(&a, &b),
                Ne => self.equal(&a, &b).map(|equal| self.b.not(equal)),
                Lt | Le => self.less(&a, &b, comparison == Le),
                Gt | Ge => self.less(&b, &a, comparison == Ge),
            };
        };
        let result =
            self.inline(function, [a, b].map(|value| Val::reference(Place::Fixed(value))).into(), &[])?;
        let [is_some, ordering] = result.parts() else {
            let equal = self.num(&result)?.value;
            return Ok(if comparison == Ne { self.b.not(equal) } else { equal });
        };
        let (is_some, zero) = (self.num(is_some)?.value, Num::new(Scalar::I32, self.b.constant(Ty::I32, 0)));
        let Some(order) = ordering.parts().first() else { return Ok(is_some) };
        let holds = self.compare(
            comparison,
            [order.clone(), zero.into()],
            Callee::Builtin { name: None, result: None },
        )?;
        Ok(self.b.and(is_some, holds))
    }

    fn comparable(&mut self, a: Num) -> Value {
        if a.scalar == Scalar::Bool { self.b.convert(Ty::U32, a.value) } else { self.widen_half(a).value }
    }

    pub(super) fn equal(&mut self, a: &Val, b: &Val) -> Flow<Value> {
        self.equal_by(a, b, false)
    }

    /// A constant in a pattern is compared field by field, whatever its type's `==` does.
    pub(super) fn equal_by(&mut self, a: &Val, b: &Val, structurally: bool) -> Flow<Value> {
        match (self.owned(a)?, self.owned(b)?) {
            (Val::Num(a), Val::Num(b)) => {
                let (x, y) = (self.comparable(a), self.comparable(b));
                Ok(self.b.binary(BinOp::Eq, x, y))
            }
            // One is the payload of a `None`, and the tags have the say.
            (Val::Unset, _) | (_, Val::Unset) => Ok(self.b.bool(true)),
            (Val::Record(Form::Option, a), Val::Record(Form::Option, b)) => {
                let (tags, payloads) = (self.equal(&a[0], &b[0])?, self.equal_by(&a[1], &b[1], structurally)?);
                let (is_some, yes) = (self.num(&a[0])?.value, self.b.bool(true));
                let payloads = self.b.select(is_some, payloads, yes);
                Ok(self.b.and(tags, payloads))
            }
            (Val::Record(Form::Struct(_), _), Val::Record(Form::Enum(name), _))
            | (Val::Record(Form::Enum(name), _), Val::Record(Form::Struct(_), _)) => self.opaque(name),
            (ref a @ Val::Record(ref form @ Form::Enum(name), _), b)
 if !matches!(&b, Val::Record(other, _) if form.agrees_with(other)) || !structurally && self.own_equality.contains(&name) =>
 self.refuse(format!("`==` on {} cannot be used here: put `#[device]` on its `impl PartialEq`, and compare two of them directly", a.describe())),
(Val::Array(_) | Val::Record(Form::Tuple, _), b @ Val::Record(Form::Struct(_) | Form::Enum(_), _)) => self.unsupported(&b, "`==` with"),
(a @ Val::Record(Form::Struct(_), _), _) if !structurally => self.refuse(format!(
                "`==` on {} cannot be used here: put `#[device]` above its `#[derive(PartialEq)]` or its impl, \
                 and compare two of them directly",
                a.describe()
            )),
            (a @ (Val::Array(_) | Val::Record(Form::Tuple | Form::Enum(_) | Form::Struct(_), _)), b) => {
                let mut all = self.b.bool(a.parts().len() == b.parts().len());
                for (x, y) in a.parts().iter().zip(b.parts()) {
                    let equal = self.equal_by(x, y, structurally)?;
                    all = self.b.and(all, equal);
                }
                Ok(all)
            }
            (other, _) => self.unsupported(&other, "`==` on"),
        }
    }

    pub(super) fn less(&mut self, a: &Val, b: &Val, or_equal: bool) -> Flow<Value> {
        match (self.owned(a)?, self.owned(b)?) {
            (Val::Num(a), Val::Num(b)) => {
                let (x, y) = (self.comparable(a), self.comparable(b));
                Ok(if or_equal { self.b.le(x, y) } else { self.b.lt(x, y) })
            }
            (Val::Unset, _) | (_, Val::Unset) => Ok(self.b.bool(or_equal)),
            (Val::Record(Form::Option, a), Val::Record(Form::Option, b)) => {
                let (x, y) = (self.num(&a[0])?.value, self.num(&b[0])?.value);
                let (both, tags, payloads) = (self.b.and(x, y), self.less(&a[0], &b[0], or_equal)?, self.less(&a[1], &b[1], or_equal)?);
                Ok(self.b.select(both, payloads, tags))
            }
            (Val::Array(_) | Val::Record(Form::Tuple, _), b @ Val::Record(Form::Struct(_) | Form::Enum(_), _)) => self.unsupported(&b, "ordering against"),
(a @ (Val::Array(_) | Val::Record(Form::Tuple | Form::Enum("core::cmp::Ordering"), _)), b) => {
                let (x, y) = (a.parts().len(), b.parts().len());
                let mut rest = self.b.bool(x < y || (x == y && or_equal));
                for (x, y) in a.parts().iter().zip(b.parts()).rev() {
                    let (equal, less) = (self.equal(x, y)?, self.less(x, y, false)?);
                    rest = self.b.select(equal, rest, less);
                }
                Ok(rest)
            }
            (other, _) => self.refuse(format!(
                "ordering {} cannot be used here: put `#[device]` on its `impl PartialOrd`, and compare two of \
                 them directly, as `*a < *b` does",
                other.describe()
            )),
        }
    }
}
