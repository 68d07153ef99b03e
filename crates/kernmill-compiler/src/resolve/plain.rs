//! What is known of the types that have no mark, and whose constants a kernel uses.
//!
//! Rust cannot list a type's fields. But a field that no code names does not matter, and each `base.field` leaves a reader. So
//! a constant of a plain struct has just the fields that have been named, and the type's literals are cut down to match.
//! Functions are resolved only as they are called, so lowering starts again if it learns of a field too late.
//!
//! A type with no named field is taken for an enum without fields, and its value is its discriminant.

use std::any::TypeId;

use kernmill_lang::abi::constant::{FieldReader, PlainValue};
use kernmill_lang::abi::type_name::TypeName;
use rustc_hash::FxHashMap;

use crate::ir::Position;
use crate::{Refusal, Result};

#[derive(Default)]
pub struct PlainTypes {
    types: FxHashMap<TypeId, PlainType>,
    /// Values have been made that lack what is now known.
    is_stale: bool,
}

#[derive(Default)]
struct PlainType {
    fields: Vec<FieldReader>,
    has_constants: bool,
    /// Those that were taken for an enum's variants, and where.
    variants: Vec<(PlainValue, &'static Position)>,
}

impl PlainTypes {
    pub(super) fn learn(&mut self, field: &FieldReader) {
        let own = self.types.entry(field.owner).or_default();
        if own.fields.iter().all(|known| known.name != field.name) {
            own.fields.push(field.clone());
            self.is_stale |= own.has_constants;
        }
    }

    /// The fields of a constant that is used at `position`.
    pub fn fields_of(&mut self, constant: &PlainValue, position: &'static Position) -> Vec<FieldReader> {
        let own = self.types.entry(constant.type_id).or_default();
        let is_first = !std::mem::replace(&mut own.has_constants, true);
        // Its literals so far have kept all of their fields.
        self.is_stale |= is_first && !own.fields.is_empty();
        let is_known = |(known, _): &(PlainValue, _)| match constant.equals {
            Some(equals) => {
                known.equals.is_some()
                    && known.discriminant == constant.discriminant
                    && equals(known, constant)
            }
            None => false,
        };
        if own.fields.is_empty() && !own.variants.iter().any(is_known) {
            own.variants.push((constant.clone(), position));
        }
        own.fields.clone()
    }

    /// The fields to which a literal of this type is cut down, if it is.
    pub fn kept_fields(&self, ty: TypeId) -> Option<&[FieldReader]> {
        let own = self.types.get(&ty).filter(|own| own.has_constants && !own.fields.is_empty())?;
        Some(&own.fields)
    }

    /// Whether some constant has shown the host's `==` of this type, against which [`Self::validate`] checks.
    pub fn has_equality(&self, ty: TypeName) -> bool {
        let mut all = self.types.values().flat_map(|own| &own.variants);
        all.any(|(value, _)| value.type_name == ty && value.equals.is_some())
    }

    /// Whether lowering must start again. It answers yes only once.
    pub fn take_staleness(&mut self) -> bool {
        std::mem::take(&mut self.is_stale)
    }

    /// Refuses constants that were taken for variants, unless the host's `==` tells them apart as their discriminants do.
    pub fn validate(&self) -> Result<()> {
        let enums = self.types.values().filter(|own| own.fields.is_empty());
        let misread = enums.filter_map(|PlainType { variants, .. }| {
            let equals = variants.iter().find_map(|(value, _)| value.equals)?;
            let disagrees =
                |a: &PlainValue, b: &PlainValue| equals(a, b) != (a.discriminant == b.discriminant);
            let mut numbered = variants.iter().enumerate();
            numbered
                .find(|(k, (value, _))| variants[..*k].iter().any(|(earlier, _)| disagrees(earlier, value)))
        });
        let Some((_, (value, position))) =
            misread.min_by_key(|(_, (_, position))| (position.line, position.column))
        else {
            return Ok(());
        };
        let message = format!(
            "a kernel cannot tell the constants of `{}` apart: put `#[device]` on its definition",
            value.type_name.short()
        );
        Err(Refusal::new(position, message))
    }
}
