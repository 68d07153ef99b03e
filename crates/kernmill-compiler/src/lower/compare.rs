//! `==`, `<` and their kin, on scalars and on what is built from them.

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::tree::Comparison;
use kernmill_lang::abi::types::Scalar;

use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{BinOp, Ty, Value};

/// How two values are found equal.
#[derive(Clone, Copy, PartialEq)]
pub enum Equality {
    /// As `==` does, which for a user's type needs its marked impl.
    Operator,
    /// As a constant in a pattern does: field by field, whatever its type's `==` is.
    Structural,
}

impl Lower<'_> {
    /// `callee` is the user's `eq` or `partial_cmp`, if there is one.
    pub(super) fn compare(
        &mut self,
        comparison: Comparison,
        [a, b]: [Val; 2],
        callee: Callee,
    ) -> Flow<Value> {
        let Callee::Function(_) = callee else { return self.compare_plainly(comparison, &a, &b) };
        let result =
            self.call(callee, [a, b].map(|value| Val::reference(Place::Fixed(value))).into(), &[])?;
        let [is_some, ordering] = result.parts() else {
            let equal = self.num(&result)?.value;
            return Ok(if comparison == Comparison::Ne { self.b.not(equal) } else { equal });
        };
        let is_some = self.num(is_some)?.value;
        let Some(sign) = ordering.parts().first() else { return Ok(is_some) };
        let zero = Num::new(Scalar::I32, self.b.constant(Ty::I32, 0));
        let holds = self.compare_plainly(comparison, sign, &zero.into())?;
        Ok(self.b.and(is_some, holds))
    }

    fn compare_plainly(&mut self, comparison: Comparison, a: &Val, b: &Val) -> Flow<Value> {
        use Comparison::*;
        match comparison {
            Eq => self.equal(a, b, Equality::Operator),
            Ne => self.equal(a, b, Equality::Operator).map(|equal| self.b.not(equal)),
            Lt | Le => self.less(a, b, comparison == Le),
            Gt | Ge => self.less(b, a, comparison == Ge),
        }
    }

    fn comparable(&mut self, a: Num) -> Value {
        if a.scalar == Scalar::Bool { self.b.convert(Ty::U32, a.value) } else { self.widen_half(a).value }
    }

    pub(super) fn equal(&mut self, a: &Val, b: &Val, equality: Equality) -> Flow<Value> {
        let (a, b) = (self.owned(a)?, self.owned(b)?);
        let is_structural = equality == Equality::Structural;
        match (&a, &b) {
            (&Val::Num(a), &Val::Num(b)) => {
                let (x, y) = (self.comparable(a), self.comparable(b));
                Ok(self.b.binary(BinOp::Eq, x, y))
            }
            // One is the field of a variant that its enum is not, and the tags have the say.
            (Val::Unset, _) | (_, Val::Unset) => Ok(self.b.bool(true)),
            (Val::Record(Form::Enum(definition), x), Val::Record(Form::Enum(other), y))
                if definition.name == other.name && (is_structural || (definition.has_plain_equality)()) =>
            {
                let tags = self.equal(&x[0], &y[0], equality)?;
                self.by_variant(definition, [x, y], tags, &mut |lower, x, y| lower.all_equal(x, y, equality))
            }
            (Val::Record(Form::Opaque(name), x), Val::Record(Form::Opaque(other), y)) if name == other => {
                self.all_equal(x, y, equality)
            }
            (Val::Record(Form::Struct(_), _), Val::Record(Form::Opaque(name), _))
            | (Val::Record(Form::Opaque(name), _), Val::Record(Form::Struct(_), _)) => self.opaque(name),
            (Val::Record(Form::Struct(_), x), Val::Record(Form::Struct(_), y)) if is_structural => {
                self.all_equal(x, y, equality)
            }
            (Val::Record(Form::Struct(_) | Form::Enum(_) | Form::Opaque(_), _), _) => self.refuse(format!(
                "`==` on {} cannot be used here: put `#[device]` above its `#[derive(PartialEq)]` or its \
                 `impl PartialEq`, and compare two of them directly",
                a.describe()
            )),
            (Val::Array(x), Val::Array(y)) | (Val::Record(Form::Tuple, x), Val::Record(Form::Tuple, y)) => {
                self.all_equal(x, y, equality)
            }
            (Val::Array(_) | Val::Record(Form::Tuple, _), _) => self.unsupported(&b, "`==` with"),
            _ => self.unsupported(&a, "`==` on"),
        }
    }

    fn all_equal(&mut self, a: &[Val], b: &[Val], equality: Equality) -> Flow<Value> {
        let mut all = self.b.bool(a.len() == b.len());
        for (x, y) in a.iter().zip(b) {
            let equal = self.equal(x, y, equality)?;
            all = self.b.and(all, equal);
        }
        Ok(all)
    }

    pub(super) fn less(&mut self, a: &Val, b: &Val, or_equal: bool) -> Flow<Value> {
        let (a, b) = (self.owned(a)?, self.owned(b)?);
        match (&a, &b) {
            (&Val::Num(a), &Val::Num(b)) => {
                let (x, y) = (self.comparable(a), self.comparable(b));
                Ok(if or_equal { self.b.le(x, y) } else { self.b.lt(x, y) })
            }
            (Val::Unset, _) | (_, Val::Unset) => Ok(self.b.bool(or_equal)),
            (Val::Record(Form::Enum(definition), x), Val::Record(Form::Enum(other), y))
                if definition.has_plain_order && std::ptr::eq(*definition, *other) =>
            {
                let tags = self.less(&x[0], &y[0], or_equal)?;
                self.by_variant(definition, [x, y], tags, &mut |lower, x, y| lower.less(&x[0], &y[0], or_equal))
            }
            (Val::Array(x), Val::Array(y)) | (Val::Record(Form::Tuple, x), Val::Record(Form::Tuple, y)) => {
                let mut rest = self.b.bool(x.len() < y.len() || (x.len() == y.len() && or_equal));
                for (x, y) in x.iter().zip(y.iter()).rev() {
                    let equal = self.equal(x, y, Equality::Operator)?;
                    let less = self.less(x, y, false)?;
                    rest = self.b.select(equal, rest, less);
                }
                Ok(rest)
            }
            (Val::Array(_) | Val::Record(Form::Tuple, _), _) => self.unsupported(&b, "ordering against"),
            _ => self.refuse(format!(
                "ordering {} cannot be used here: put `#[device]` on its `impl PartialOrd`, and compare two of \
                 them directly, as `*a < *b` does",
                a.describe()
            )),
        }
    }
}
