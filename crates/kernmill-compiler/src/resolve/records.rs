//! The literals of structs and of enums' variants.

use kernmill_lang::abi::enums::{Definition, Variant};
use kernmill_lang::abi::note::{LargeNote, Note, Record};
use kernmill_tree::{self as tree, NoteId, VariantPath};

use super::{TreeReader, mismatched_note, unsupported};
use crate::hir::{Expr, ExprKind, StructName, VariantName};

impl<'a> TreeReader<'a> {
    fn record(&self, note: NoteId) -> &'a Record {
        let LargeNote::Record(record) = self.large_note(note) else { mismatched_note() };
        record
    }

    pub(super) fn variant_name(&self, path: &'static VariantPath) -> VariantName {
        match path {
            VariantPath::Bare(name) => VariantName { name, is_certain: false },
            VariantPath::Qualified(name) => VariantName { name, is_certain: true },
            VariantPath::Constructor(note) => {
                let Note::Constructor(name) = *self.note(*note) else { mismatched_note() };
                VariantName { name, is_certain: true }
            }
        }
    }

    /// `Point { x, y }` or `Shape::Rect { w, h }`.
    pub(super) fn struct_literal(
        &mut self,
        path: &'static VariantPath,
        fields: &'static [(String, tree::Expr)],
        rest: &'static Option<Box<tree::Expr>>,
        note: NoteId,
    ) -> Result<ExprKind, String> {
        let fields = fields.iter().map(|(name, value)| (name.to_string(), self.expr(value))).collect();
        let rest = rest.as_ref().map(|rest| self.boxed(rest));
        literal(self.record(note), self.variant_name(path), fields, rest)
    }

    /// `Meters(a)` or `Some(a)`.
    pub(super) fn constructor_call(
        &mut self,
        fields: &'static [tree::Expr],
        note: NoteId,
    ) -> Result<ExprKind, String> {
        let record = self.record(note);
        let Some(constructor) = record.constructor else { mismatched_note() };
        let Some(name) = constructor.constructed() else {
            let name = constructor.short();
            return Err(format!(
                "`{name}` cannot be called from a kernel: a capitalised name is taken for a constructor"
            ));
        };
        let is_struct = constructor.constructs_struct(record.type_name);
        let written = if is_struct {
            VariantName { name: "Self", is_certain: false }
        } else {
            VariantName { name, is_certain: true }
        };
        let fields = fields.iter().enumerate().map(|(k, value)| (k.to_string(), self.expr(value))).collect();
        literal(record, written, fields, None)
    }
}

fn literal(
    record: &Record,
    written: VariantName,
    fields: Vec<(String, Expr)>,
    rest: Option<Box<Expr>>,
) -> Result<ExprKind, String> {
    let own = record.type_name.short();
    // If the payload of an `Option` or a `Result` has a `Drop`, it was refused where it was made.
    let is_of_std = record.definition.is_some_and(|definition| definition.success().is_some());
    if record.drops && !is_of_std {
        return Err(unsupported::has_drop(own));
    }
    if record.impls.derefs || record.definition.is_some_and(|definition| (definition.impls)().derefs) {
        return Err(unsupported::has_deref(own));
    }
    match record.definition {
        Some(definition) => variant_literal(definition, written, fields),
        // Only a variant is named through its type.
        None if written.is_certain => Err(unsupported::UNMARKED_ENUM.into()),
        None => {
            let written = Some(written.name).filter(|name| !["Self", "Output", own].contains(name));
            Ok(ExprKind::Struct {
                name: Box::new(StructName { own, written, impls: record.impls }),
                fields,
                rest,
            })
        }
    }
}

fn variant_literal(
    definition: &'static Definition,
    written: VariantName,
    fields: Vec<(String, Expr)>,
) -> Result<ExprKind, String> {
    let numbers_in = |variant: &Variant| {
        let number = |(name, _): &(String, Expr)| variant.fields.iter().position(|own| own == name);
        fields.iter().map(number).collect::<Option<Vec<_>>>().filter(|all| all.len() == variant.fields.len())
    };
    let variant = written.find(definition, &|variant| numbers_in(variant).is_some())?;
    let numbers = numbers_in(&definition.variants[variant]).unwrap_or_default();
    let fields = numbers.into_iter().zip(fields).map(|(number, (_, value))| (number, value)).collect();
    Ok(ExprKind::Variant { definition, variant, fields })
}
