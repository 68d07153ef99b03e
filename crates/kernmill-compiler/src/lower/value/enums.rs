//! The values of enums, `Option` and `Result` among them.

use std::rc::Rc;

use kernmill_lang::abi::enums::{Definition, NONE, OPTION, Variant};
use kernmill_lang::abi::types::Scalar;

use super::Rvalue;
use crate::ir::{BinOp, IrBuilder, Value};
use crate::lower::scalar::{Num, ir_type};

/// A tag, and the fields of each variant side by side, so that each can live in a register.
///
/// `Circle(r)`, of `enum Shape { Point, Circle(f32), Rect { w: f32, h: f32 } }`, has the tag 1 and the payloads
/// `[Some(()), Some((r,)), None]`.
#[derive(Clone)]
pub struct EnumValue {
    pub definition: &'static Definition,
    pub tag: Num,
    /// A tuple of each variant's fields. It is `None` for a variant with fields that the value is known not to be.
    pub payloads: Vec<Option<Rvalue>>,
}

impl From<EnumValue> for Rvalue {
    fn from(value: EnumValue) -> Self {
        Self::Enum(Rc::new(value))
    }
}

impl EnumValue {
    /// `fields` are in the order of the definition.
    pub fn new(
        b: &mut IrBuilder,
        definition: &'static Definition,
        variant: usize,
        fields: Vec<Rvalue>,
    ) -> Self {
        let tag = b.constant(ir_type(definition.tag), definition.variants[variant].discriminant as u64);
        let mut payloads =
            Vec::from_iter(definition.variants.iter().map(|own| own.fields.is_empty().then(Rvalue::unit)));
        payloads[variant] = Some(Rvalue::tuple(fields));
        Self { definition, tag: Num::new(definition.tag, tag), payloads }
    }

    pub fn none(b: &mut IrBuilder) -> Self {
        Self::new(b, &OPTION, NONE, vec![])
    }

    /// `Some(payload)` where `is_some` holds.
    pub fn option(is_some: Value, payload: Rvalue) -> Self {
        let payloads = vec![Some(Rvalue::unit()), Some(Rvalue::tuple([payload]))];
        Self { definition: &OPTION, tag: Num::new(Scalar::Bool, is_some), payloads }
    }

    /// A variant's fields, if the value may be that variant.
    pub fn fields(&self, variant: usize) -> Option<&[Rvalue]> {
        self.payloads[variant].as_ref().map(Rvalue::parts)
    }

    pub fn is(&self, b: &mut IrBuilder, variant: usize) -> Value {
        match self.payloads[variant] {
            Some(_) => self.tag.is_tag_of(b, &self.definition.variants[variant]),
            None => b.bool(false),
        }
    }
}

impl Num {
    pub fn is_tag_of(self, b: &mut IrBuilder, variant: &Variant) -> Value {
        match (self.scalar, variant.discriminant) {
            (Scalar::Bool, 0) => b.not(self.value),
            (Scalar::Bool, _) => self.value,
            (_, discriminant) => b.with(BinOp::Eq, self.value, discriminant as u64),
        }
    }
}
