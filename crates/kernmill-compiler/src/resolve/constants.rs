//! Constants, which rustc has evaluated.

use kernmill_lang::abi::enums::{NONE, OPTION};
use kernmill_lang::abi::note::{self, Comparable, Note};
use kernmill_lang::abi::type_name::TypeName;
use kernmill_tree::NoteId;

use super::{TreeReader, mismatched_note, unsupported};
use crate::hir::{Constant, ExprKind};

const NONE_LITERAL: ExprKind = ExprKind::Variant { definition: &OPTION, variant: NONE, fields: vec![] };

impl TreeReader<'_> {
    pub(super) fn constant(&mut self, note: NoteId) -> Result<ExprKind, String> {
        let Note::Constant(constant, comparable) = self.note(note) else { mismatched_note() };
        match *constant {
            note::Constant::Data(ty, ref words) => {
                unsupported::validate_type(&ty)?;
                Ok(ExprKind::Constant(Constant::Data { ty, words: words.clone() }))
            }
            note::Constant::Elements(element, len, ref words) => {
                unsupported::validate_type(&element)?;
                Ok(ExprKind::Constant(Constant::Elements { element, len, words: words.clone() }))
            }
            // It holds nothing, so it does not matter whether its payload has a `Drop`.
            note::Constant::Opaque { type_name, discriminant: 0, .. } if type_name.is_option() => {
                Ok(NONE_LITERAL)
            }
            note::Constant::Variant { definition, variant: NONE, .. }
                if std::ptr::eq(definition, &OPTION) =>
            {
                Ok(NONE_LITERAL)
            }
            note::Constant::Opaque { type_name, drops: true, .. }
            | note::Constant::Variant { type_name, drops: true, .. } => {
                Err(unsupported::has_drop(type_name.short()))
            }
            note::Constant::Variant { definition, variant, type_name, .. } => {
                if !definition.variants[variant].fields.is_empty() {
                    return Err(unsupported::opaque(type_name));
                }
                if (definition.derefs)() {
                    return Err(unsupported::has_deref(definition.name));
                }
                Ok(ExprKind::Variant { definition, variant, fields: vec![] })
            }
            note::Constant::Opaque { type_name, discriminant, .. } => {
                self.opaque_constants.add(type_name, discriminant, *comparable).map(ExprKind::Constant)
            }
        }
    }
}

/// The constants seen so far of types that are not marked, with their discriminants.
///
/// Such a type is taken for an enum without fields, and so is compared by its discriminant. That must agree with the
/// host's own `==`, which these are kept to ask.
#[derive(Default)]
pub struct OpaqueConstants(Vec<(Comparable, i32)>);

impl OpaqueConstants {
    fn add(
        &mut self,
        ty: TypeName,
        discriminant: i64,
        value: Option<Comparable>,
    ) -> Result<Constant, String> {
        if let Some(name) = ty.constructed() {
            return Err(format!("`{name}` is not a function in a kernel: write `|x| {name}(x)`"));
        }
        let may_be_plain_enum = ty.is_nominal() && !ty.is_option();
        let Some(discriminant) = i32::try_from(discriminant).ok().filter(|_| may_be_plain_enum) else {
            return Err(unsupported::opaque(ty));
        };
        if let Some(value) = value {
            let disagrees = |(earlier, tag): &(Comparable, i32)| {
                earlier.equals(&value).is_some_and(|is_equal| is_equal != (*tag == discriminant))
            };
            if self.0.iter().any(disagrees) {
                return Err(format!(
                    "constants of `{}` cannot be used in a kernel: it is neither a field-less enum with the \
                     derived `==`, nor a struct with `#[derive(Element)]`",
                    ty.short()
                ));
            }
            if self.0.iter().all(|(earlier, _)| earlier.equals(&value) != Some(true)) {
                self.0.push((value, discriminant));
            }
        }
        Ok(Constant::Opaque { ty, discriminant })
    }
}
