//! Why a type cannot be used in a kernel, in the words of the refusal.

use kernmill_lang::abi::type_name::TypeName;
use kernmill_lang::abi::types::Type;

pub const UNMARKED_ENUM: &str =
    "an enum with fields needs `#[device]` on its definition to be used in a kernel";

pub const TOO_DEEP: &str = "this has too many levels of nesting to compile on this module's stack";

pub fn opaque(ty: TypeName) -> String {
    format!(
        "a kernel cannot see into a constant of type `{ty}`: it must be made of numbers, arrays, tuples, \
         structs and marked enums. If it is, put `#[device]` on its type's definition"
    )
}

pub fn has_drop(name: &str) -> String {
    format!("`{name}` cannot be used in a kernel: it has a `Drop`, which would not run")
}

/// A `Deref` would pass the probes unseen, so a type that has one is refused where it enters.
pub fn has_deref(name: &str) -> String {
    format!("`{name}` cannot be used in a kernel: it has a `Deref`")
}

/// Refuses a type of the host's that has a `Deref` anywhere in it.
pub fn validate_type(ty: &Type) -> Result<(), String> {
    match ty {
        Type::Scalar(_) | Type::Atomic(_) => Ok(()),
        Type::Array(item, _) => validate_type(item),
        Type::Tuple(parts) => parts.iter().try_for_each(validate_type),
        Type::Struct(layout) if (layout.impls)().derefs => Err(has_deref(layout.name)),
        Type::Struct(layout) => layout.fields.iter().try_for_each(|field| validate_type(&field.ty)),
        Type::Enum(about) if (about.definition.impls)().derefs => Err(has_deref(about.definition.name)),
        Type::Enum(about) => about.fields().try_for_each(|field| validate_type(&field.ty)),
    }
}

/// On wasm the stack comes first in memory and grows down, so a local's address is the room that is left.
pub fn is_short_of_stack() -> bool {
    let local = 0u8;
    cfg!(target_family = "wasm") && (&raw const local).addr() < 128 << 10
}
