//! Enums, `Option` and `Result` among them.
//!
//! A value is a record of its tag and then the fields of every variant. `Circle(r)`, of
//! `enum Shape { Point, Circle(f32), Rect { w: f32, h: f32 } }`, is `[1, r, unset, unset]`.

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::enums::{Definition, Variant};
use kernmill_lang::abi::note::Note;
use kernmill_lang::abi::tree::{Name, VariantPath};
use kernmill_lang::abi::types::Scalar;

use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower, Stop};
use crate::ir::{BinOp, Value};

pub const UNMARKED: &str = "an enum with fields needs `#[device]` on its definition to be used in a kernel";

impl Lower<'_> {
    /// `fields` are in the order of the definition.
    pub(super) fn variant(
        &mut self,
        definition: &'static Definition,
        variant: usize,
        fields: Vec<Val>,
    ) -> Flow<Val> {
        if (definition.derefs)() {
            return self.refuse_deref(definition.name);
        }
        let tag = self.b.constant(self.ty(definition.tag), definition.variants[variant].discriminant as u64);
        let mut parts = vec![Val::Unset; definition.parts_of(definition.variants.len() - 1).end];
        parts[0] = Num::new(definition.tag, tag).into();
        parts.splice(definition.parts_of(variant), fields);
        Ok(Val::record(Form::Enum(definition), parts))
    }

    pub(super) fn is_variant(&mut self, tag: &Val, variant: &Variant) -> Flow<Value> {
        let tag = self.num(tag)?;
        Ok(match (tag.scalar, variant.discriminant) {
            (Scalar::Bool, 0) => self.b.not(tag.value),
            (Scalar::Bool, _) => tag.value,
            (_, discriminant) => self.b.with(BinOp::Eq, tag.value, discriminant as u64),
        })
    }

    /// The variant that `path` names. `fits` says whether one has the fields that are written there.
    pub(super) fn find_variant(
        &self,
        definition: &Definition,
        path: VariantPath,
        fits: &dyn Fn(&Variant) -> bool,
    ) -> Flow<usize> {
        let variants = definition.variants;
        let name = match path {
            VariantPath::Qualified(name) => name,
            VariantPath::Constructor(note) => match self.frame().description.notes[note] {
                Note::Constructor(name) => name,
                _ => return self.mismatched_note(),
            },
            // An import may have renamed it, so only its fields can tell.
            VariantPath::Bare(name) => {
                let mut fitting = (0..variants.len()).filter(|&k| fits(&variants[k]));
                return match (fitting.next(), fitting.next()) {
                    (Some(only), None) => Ok(only),
                    _ => self.refuse_bare(definition, name),
                };
            }
        };
        let found = variants.iter().position(|variant| variant.name == name && fits(variant));
        found.map_or_else(|| self.refuse_bare(definition, name), Ok)
    }

    fn refuse_bare<T>(&self, definition: &Definition, name: Name) -> Flow<T> {
        self.refuse(format!(
            "a kernel cannot tell which variant `{name}` is here: name it with its enum, as in `{}::{name}`",
            definition.name
        ))
    }

    /// Whether an enum with these `parts` is this variant, and then the variant's fields.
    pub(super) fn open_variant(
        &mut self,
        definition: &Definition,
        variant: usize,
        parts: &[Place],
    ) -> Flow<(Value, Option<Vec<Place>>)> {
        let fields = &parts[definition.parts_of(variant)];
        for field in fields {
            // Nothing has ever put this variant here.
            if self.is_unset(field)? {
                return Ok((self.b.bool(false), None));
            }
        }
        let tag = self.read(&parts[0])?;
        Ok((self.is_variant(&tag, &definition.variants[variant])?, Some(fields.to_vec())))
    }

    /// Takes an `Option` or a `Result` apart.
    fn outcome(&mut self, value: &Val, what: &str) -> Flow<Outcome> {
        match value {
            Val::Record(Form::Enum(definition), parts) if let Some(success) = definition.success() => {
                let failure = 1 - success;
                Ok(Outcome {
                    definition,
                    is_success: self.is_variant(&parts[0], &definition.variants[success])?,
                    payload: parts[definition.parts_of(success).start].clone(),
                    failure,
                    error: parts[definition.parts_of(failure)].first().cloned(),
                })
            }
            Val::Record(Form::Opaque(name), _) => self.opaque(name),
            Val::Unset => self.unset(),
            _ => self.unsupported(value, what),
        }
    }

    pub(super) fn expect(&mut self, value: &Val, message: &Val) -> Flow<Val> {
        let Val::Record(Form::Text(text), _) = self.owned(message)? else {
            return self.refuse("the message of `expect` must be a string literal in a kernel");
        };
        let value = self.owned(value)?;
        let Outcome { is_success, payload, .. } = self.outcome(&value, "`expect` on")?;
        self.check(is_success, text);
        if let Val::Unset = payload { Err(Stop::Diverged) } else { Ok(payload) }
    }

    /// `value?`. An error goes through `conversion`, which is its `From::from`.
    pub(super) fn propagate(&mut self, value: &Val, conversion: Callee) -> Flow<Val> {
        let Outcome { definition, is_success, payload, failure, error } = self.outcome(value, "`?` on")?;
        self.unless(is_success, &mut |lower| {
            let fields = match error.clone() {
                None => vec![],
                Some(Val::Unset) => return Err(Stop::Diverged),
                Some(error) => vec![lower.call(conversion, vec![error], &[])?],
            };
            let result = lower.variant(definition, failure, fields)?;
            lower.leave(&lower.frame().exits[0].clone(), &result)
        })?;
        Ok(payload)
    }

    /// Chooses by the variant of two values of one enum. Where their tags are equal it gives what `same` makes of their
    /// fields, and elsewhere `otherwise`.
    pub(super) fn by_variant(
        &mut self,
        definition: &Definition,
        [a, b]: [&[Val]; 2],
        otherwise: Value,
        same: &mut impl FnMut(&mut Self, &[Val], &[Val]) -> Flow<Value>,
    ) -> Flow<Value> {
        let mut result = otherwise;
        for (k, variant) in definition.variants.iter().enumerate().filter(|(_, own)| !own.fields.is_empty()) {
            let first = self.is_variant(&a[0], variant)?;
            let second = self.is_variant(&b[0], variant)?;
            let both = self.b.and(first, second);
            if self.b.kernel.constant(both) != Some(0) {
                let of_fields = same(self, &a[definition.parts_of(k)], &b[definition.parts_of(k)])?;
                result = self.b.select(both, of_fields, result);
            }
        }
        Ok(result)
    }
}

struct Outcome {
    definition: &'static Definition,
    is_success: Value,
    payload: Val,
    /// The other variant, and its field if it has one.
    failure: usize,
    error: Option<Val>,
}
