//! Values that come from the host: literals, constants and arguments. And the way back, for printing.

use half::{bf16, f16};
use kernmill_lang::abi::enums::{NONE, OPTION, Variant};
use kernmill_lang::abi::note::{Comparable, Constant, Record};
use kernmill_lang::abi::resolution::constructed;
use kernmill_lang::abi::tree::VariantPath;
use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::data::Reader;

use super::storage::LARGEST_ARRAY;
use super::value::{Form, Num, Place, Val, short_name};
use super::{Flow, Lower};
use crate::ir::Value;

/// Gives the next scalar of a value that is being taken apart in the order of `Data::encode`.
pub type Scalars<'a, 'b> = &'a mut dyn FnMut(&mut Lower<'b>, Scalar) -> Flow<Value>;

impl<'b> Lower<'b> {
    pub(super) fn number(&mut self, digits: &str, scalar: Scalar) -> Flow<Num> {
        let bits = match scalar {
            Scalar::F16 => digits.parse().ok().map(|x: f16| x.to_bits().into()),
            Scalar::Bf16 => digits.parse().ok().map(|x: bf16| x.to_bits().into()),
            Scalar::F32 => digits.parse().ok().map(|x: f32| x.to_bits().into()),
            Scalar::F64 => digits.parse().ok().map(f64::to_bits),
            _ => digits.parse().ok().map(|x: i128| x as u64),
        };
        let Some(bits) = bits else { return self.refuse(format!("`{digits}` is not a valid `{scalar}`")) };
        let value = self.b.constant(self.ty(scalar), bits);
        Ok(if scalar.is_float() || scalar == Scalar::Bool {
            Num::new(scalar, value)
        } else {
            self.wrap(scalar, value)
        })
    }

    pub(super) fn decode(&mut self, ty: &Type, words: &[u32]) -> Flow<Val> {
        let mut reader = Reader(words);
        self.assemble(ty, &mut |lower, scalar| {
            let bits = if scalar.size() == 8 { reader.double_word() } else { reader.word().into() };
            Ok(lower.b.constant(lower.ty(scalar), bits))
        })
    }

    pub(super) fn assemble(&mut self, ty: &Type, next: Scalars<'_, 'b>) -> Flow<Val> {
        Ok(match ty {
            Type::Scalar(scalar) | Type::Atomic(scalar) => Num::new(*scalar, next(self, *scalar)?).into(),
            Type::Enum(about) => {
                self.validate_type(ty)?;
                let mut parts = vec![self.assemble(&Type::Scalar(about.definition.tag), next)?];
                for field in about.fields() {
                    parts.push(self.assemble(&field.ty, next)?);
                }
                Val::record(Form::Enum(about.definition), parts)
            }
            Type::Array(item, len) => {
                Val::Array((0..*len).map(|_| self.assemble(item, next)).collect::<Flow<_>>()?)
            }
            Type::Tuple(parts) => Val::Record(
                Form::Tuple,
                parts.iter().map(|part| self.assemble(part, next)).collect::<Flow<_>>()?,
            ),
            Type::Struct(layout) => {
                self.validate_type(ty)?;
                let fields = layout
                    .fields
                    .iter()
                    .map(|field| Ok((field.name.to_string(), self.assemble(&field.ty, next)?)));
                Val::structure(layout.name, None, fields.collect::<Flow<_>>()?)
            }
        })
    }

    /// Appends the words from which `Data::decode` makes `value` again.
    pub(super) fn encode(&mut self, ty: &Type, value: &Val, words: &mut Vec<Value>) -> Flow<()> {
        match (ty, self.owned(value)?) {
            (_, Val::Unset) => words.extend(vec![self.b.u32(0); ty.words()]),
            (_, Val::Num(num)) if num.scalar.is_index() => words.extend(self.b.index_words(num.value)),
            (_, Val::Num(num)) => words.extend(self.b.words(num.value)),
            (Type::Struct(layout), Val::Record(form, fields)) => {
                for field in layout.fields {
                    self.encode(
                        &field.ty,
                        form.field(field.name).map_or(&Val::Unset, |k| &fields[k]),
                        words,
                    )?;
                }
            }
            (Type::Enum(about), Val::Record(Form::Enum(_), parts)) => {
                self.encode(&Type::Scalar(about.definition.tag), &parts[0], words)?;
                for (field, part) in about.fields().zip(&parts[1..]) {
                    self.encode(&field.ty, part, words)?;
                }
            }
            (_, Val::Record(Form::Opaque(name), _)) => return self.opaque(name),
            (_, value) => {
                for (k, part) in value.parts().iter().enumerate() {
                    let ty = match ty {
                        Type::Tuple(parts) => &parts[k],
                        Type::Array(item, _) => item,
                        _ => ty,
                    };
                    self.encode(ty, part, words)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn constant(&mut self, constant: &Constant, comparable: Option<Comparable>) -> Flow<Val> {
        let (type_name, discriminant) = match *constant {
            Constant::Elements(ref ty, len, ref words) => {
                let items = (0..len).map(|k| self.decode(ty, &words[k * ty.words()..]));
                return Ok(Val::reference(Place::Fixed(Val::Array(items.collect::<Flow<_>>()?))));
            }
            Constant::Data(ref ty, ref words) => return self.decode(ty, words),
            Constant::Opaque { type_name, discriminant: 0, .. } if is_option(type_name) => {
                return Ok(Val::option(self.b.bool(false), Val::Unset));
            }
            Constant::Variant { definition, variant: NONE, .. } if std::ptr::eq(definition, &OPTION) => {
                return self.variant(definition, NONE, vec![]);
            }
            Constant::Opaque { type_name, drops: true, .. }
            | Constant::Variant { type_name, drops: true, .. } => {
                return self.refuse_drop(type_name);
            }
            Constant::Variant { definition, variant, type_name, .. } => {
                return match definition.variants[variant].fields {
                    [] => self.variant(definition, variant, vec![]),
                    _ => self.opaque(type_name),
                };
            }
            Constant::Opaque { type_name, discriminant, .. } => (type_name, discriminant),
        };
        if let Some(name) = constructed(type_name) {
            return self.refuse(format!("`{name}` is not a function in a kernel: write `|x| {name}(x)`"));
        }

        if type_name.starts_with(['&', '*', '[', '('])
            || is_option(type_name)
            || !type_name.contains("::")
            || i32::try_from(discriminant).is_err()
        {
            return self.opaque(type_name);
        }
        self.validate_variant(type_name, comparable, discriminant)?;
        let tag = self.b.constant(self.ty(Scalar::I32), discriminant as u64);
        Ok(Val::record(Form::Opaque(type_name), [Num::new(Scalar::I32, tag).into()]))
    }

    /// We compare such constants by discriminant, which must agree with the host's own `==`.
    fn validate_variant(
        &mut self,
        type_name: &str,
        comparable: Option<Comparable>,
        discriminant: i64,
    ) -> Flow<()> {
        let Some(new) = comparable else { return Ok(()) };
        if self
            .variants
            .iter()
            .any(|(old, tag)| old.equals(&new).is_some_and(|equal| equal != (*tag == discriminant)))
        {
            return self.refuse(format!(
                "constants of `{}` cannot be used in a kernel: it is neither a field-less enum with the derived `==`, \
                 nor a struct with `#[derive(Element)]`",
                short_name(type_name)
            ));
        }
        if self.variants.iter().all(|(old, _)| old.equals(&new) != Some(true)) {
            self.variants.push((new, discriminant));
        }
        Ok(())
    }

    pub(super) fn opaque<T>(&self, type_name: &str) -> Flow<T> {
        self.refuse(format!(
            "a kernel cannot see into a constant of type `{type_name}`: it must be made of numbers, arrays, tuples, \
             marked enums and `#[derive(Element)]` types"
        ))
    }

    fn refuse_drop<T>(&self, type_name: &str) -> Flow<T> {
        self.refuse(format!(
            "`{}` cannot be used in a kernel: it has a `Drop`, which would not run",
            short_name(type_name)
        ))
    }

    /// A `Deref` would pass the probes unseen, so a type that has one is refused where it enters.
    pub(super) fn refuse_deref<T>(&self, type_name: &str) -> Flow<T> {
        self.refuse(format!("`{}` cannot be used in a kernel: it has a `Deref`", short_name(type_name)))
    }

    pub(super) fn validate_type(&mut self, ty: &Type) -> Flow<()> {
        match ty {
            Type::Struct(layout) if (layout.derefs)() => self.refuse_deref(layout.name),
            Type::Struct(layout) => layout.fields.iter().try_for_each(|field| self.validate_type(&field.ty)),
            Type::Array(item, _) => self.validate_type(item),
            Type::Enum(about) if (about.definition.derefs)() => self.refuse_deref(about.definition.name),
            Type::Enum(about) => about.fields().try_for_each(|field| self.validate_type(&field.ty)),
            _ => Ok(()),
        }
    }

    pub(super) fn validate_record(&self, record: &Record) -> Flow<()> {
        match record {
            Record { drops: true, .. } => self.refuse_drop(record.type_name),
            Record { derefs: true, .. } => self.refuse_deref(record.type_name),
            _ => Ok(()),
        }
    }

    /// `Some(a)` or `Meters(a)`.
    pub(super) fn construct(&mut self, record: &Record, fields: Vec<Val>) -> Flow<Val> {
        let constructor = record.constructor.unwrap_or_default();
        let Some(name) = constructed(constructor) else {
            let name = short_name(constructor);
            return self.refuse(format!(
                "`{name}` cannot be called from a kernel: a capitalised name is taken for a constructor"
            ));
        };
        let is_struct =
            without_generics(constructor) == without_generics(record.type_name) + "::{{constructor}}";
        let path = if is_struct { VariantPath::Bare("Self") } else { VariantPath::Qualified(name) };
        let fields = fields.into_iter().enumerate().map(|(k, field)| (k.to_string(), field));
        self.struct_literal(record, path, fields.collect())
    }

    /// `Point { x, y }` or `Shape::Rect { w, h }`.
    pub(super) fn struct_literal(
        &mut self,
        record: &Record,
        path: VariantPath,
        fields: Vec<(String, Val)>,
    ) -> Flow<Val> {
        // If the payload of an `Option` or a `Result` has a `Drop`, it was refused where it was made.
        if record.definition.is_none_or(|definition| definition.success().is_none()) {
            self.validate_record(record)?;
        }
        let Some(definition) = record.definition else {
            let VariantPath::Bare(written) = path else { return self.refuse(super::enums::UNMARKED) };
            let is_own = ["Self", "Output", short_name(record.type_name)].contains(&written);
            return Ok(Val::structure(record.type_name, (!is_own).then_some(written), fields));
        };
        let given = |name: &&str| fields.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        let fits = |variant: &Variant| {
            variant.fields.len() == fields.len() && variant.fields.iter().all(|name| given(name).is_some())
        };
        let variant = self.find_variant(definition, path, &fits)?;
        self.variant(
            definition,
            variant,
            definition.variants[variant].fields.iter().filter_map(given).collect(),
        )
    }

    pub(super) fn repeat(&mut self, item: Val, len: usize) -> Flow<Val> {
        fn scalars(value: &Val) -> usize {
            value.parts().iter().map(scalars).sum::<usize>().max(1)
        }
        if scalars(&item).saturating_mul(len) > LARGEST_ARRAY {
            return self.refuse(format!(
                "an array in a kernel may have {LARGEST_ARRAY} scalars: keep more in a buffer"
            ));
        }
        Ok(Val::Array(vec![item; len].into()))
    }
}

fn is_option(type_name: &str) -> bool {
    type_name.starts_with("core::option::Option<") && type_name.ends_with('>')
}

fn without_generics(type_name: &str) -> String {
    let mut depth = 0;
    let outside = |c: &char| {
        let before = depth;
        depth += i32::from(*c == '<') - i32::from(*c == '>');
        before == 0 && depth == 0
    };
    type_name.replace("->", "").chars().filter(outside).collect()
}
