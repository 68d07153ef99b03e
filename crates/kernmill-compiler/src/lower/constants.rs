//! The values that rustc has computed.

use kernmill_lang::abi::constant::{Constant, PlainValue};
use kernmill_lang::abi::enums::{NONE, OPTION};
use kernmill_lang::abi::impls::{Derives, Impls};
use kernmill_lang::abi::types::Scalar;

use super::value::{EnumValue, RecordKind, Rvalue};
use super::{Flow, Lower, data};
use crate::hir::StructName;
use crate::resolve::unsupported;

pub fn value(lower: &mut Lower, constant: &Constant) -> Flow<Rvalue> {
    match *constant {
        Constant::Data(ref ty, ref words) => {
            unsupported::validate_type(ty).or_else(|reason| lower.refuse(reason))?;
            Ok(data::decode(lower.scalars(), ty, words))
        }
        Constant::Elements(ref element, len, ref words) => {
            unsupported::validate_type(element).or_else(|reason| lower.refuse(reason))?;
            let items =
                (0..len).map(|k| data::decode(lower.scalars(), element, &words[k * element.words()..]));
            Ok(Rvalue::Array(items.collect()).borrowed())
        }
        Constant::Array(ref items) => {
            Ok(Rvalue::Array(items.iter().map(|item| value(lower, item)).collect::<Flow<_>>()?))
        }
        Constant::Reference(ref referent) => value(lower, referent).map(Rvalue::borrowed),
        // `None` holds nothing, so it does not matter whether its payload has a `Drop`.
        Constant::Variant { definition, variant: NONE, .. } if std::ptr::eq(definition, &OPTION) => {
            Ok(EnumValue::none(lower.b()).into())
        }
        Constant::Plain(PlainValue { type_name, discriminant: 0, .. }) if type_name.is_option() => {
            Ok(EnumValue::none(lower.b()).into())
        }
        Constant::Variant { type_name, drops: true, .. }
        | Constant::Plain(PlainValue { type_name, drops: true, .. }) => {
            lower.refuse(unsupported::has_drop(type_name.short()))
        }
        Constant::Variant { definition, variant, type_name, .. } => {
            if !definition.variants[variant].fields.is_empty() {
                return lower.refuse(unsupported::opaque(type_name));
            }
            if (definition.impls)().derefs {
                return lower.refuse(unsupported::has_deref(definition.name));
            }
            Ok(EnumValue::new(lower.b(), definition, variant, vec![]).into())
        }
        Constant::Plain(ref plain) => of_plain_type(lower, plain),
    }
}

/// [`PlainTypes`](crate::resolve::PlainTypes) says how much of it can be seen.
fn of_plain_type(lower: &mut Lower, constant: &PlainValue) -> Flow<Rvalue> {
    let ty = constant.type_name;
    if let Some(name) = ty.constructed() {
        return lower.refuse(format!("`{name}` is not a function in a kernel: write `|x| {name}(x)`"));
    }
    let discriminant =
        i32::try_from(constant.discriminant).ok().filter(|_| ty.is_nominal() && !ty.is_option());
    let Some(discriminant) = discriminant else { return lower.refuse(unsupported::opaque(ty)) };
    let position = lower.b().position;
    let readers = lower.resolver.plain_types.fields_of(constant, position);
    if readers.is_empty() {
        let discriminant = lower.scalars().constant(Scalar::I32, discriminant as u64);
        return Ok(Rvalue::record(RecordKind::Opaque(ty), [discriminant.into()]));
    }
    if readers.iter().any(|reader| reader.derefs) {
        return lower.refuse(unsupported::has_deref(ty.short()));
    }
    let mut fields = vec![];
    for reader in readers {
        fields.push((reader.name.to_string(), value(lower, &(reader.read)(constant))?));
    }
    let impls = Impls::deriving(constant.type_id, Derives::NONE);
    Ok(Rvalue::structure(StructName { own: ty.short(), written: None, impls }, fields))
}
