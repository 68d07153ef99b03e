//! Whether the twin that a kernel would call belongs to the function that the host calls.
//!
//! A call by a path is checked here, by the names of the two functions' types. A method call is checked by rustc, with
//! the help of the traits at the end of this file.

use std::any::type_name;

use half::{bf16, f16};

use super::description::{Callee, Describe, Description};
use super::probe::{InKernel, Probe, never};

/// The crates whose functions the library writes twins for.
const WITH_LIBRARY_TWINS: [&str; 6] =
    ["core::", "alloc::", "std::", "half::", "num_complex::", "kernmill_lang::"];

/// What a kernel calls where the host calls `F`, and the same path leads to the twin `T`, which `D` describes.
///
/// `same_instance` says that both were given the same generic arguments.
pub fn callee<F, T, D: Describe>(same_instance: bool) -> Callee {
    let identical = D::original().filter(|_| same_instance).map(|original| original == typeid::of::<F>());
    let (twin, host) = (type_name::<T>(), type_name::<F>());
    if belong_together(twin, host, identical) { D::callee() } else { Callee::Function(unmarked::<F>) }
}

/// Takes the names of the two functions' types, and whether the twin's original is the host's function, if that is known.
pub fn belong_together(twin: &str, host: &str, identical: Option<bool>) -> bool {
    identical == Some(true) || {
        let (twin, host) = (Path::of(twin), Path::of(host));
        // Two functions in different blocks of one body can share a name, which therefore counts only without identity.
        stands_in_for(twin, host) || identical.is_none() && twin.original() == host
    }
}

fn unmarked<F>() -> Description {
    let Path { owner, name } = Path::of(type_name::<F>());
    Description::refused(format!(
        "the host calls `{owner}::{name}` here, which is not marked `#[device]`: mark it, or name the function that \
         you mean by a longer path"
    ))
}

/// `Circle`, from the name of the type of the constructor `Shape::Circle`. `None` for any other function.
pub fn constructed(type_name: &str) -> Option<&str> {
    type_name.strip_suffix("::{{constructor}}").map(|path| Path::of(path).name)
}

/// The name of a function's type, less the function's own generic arguments.
#[derive(Clone, Copy, PartialEq)]
struct Path<'a> {
    /// A module, a type, or `<Type as Trait>`.
    owner: &'a str,
    name: &'a str,
}

impl<'a> Path<'a> {
    fn of(type_name: &'a str) -> Self {
        let end = last_outside_brackets(type_name, |before| !before.ends_with('<'));
        let (owner, name) = type_name[..end].rsplit_once("::").unwrap_or_default();
        Self { owner, name }
    }

    /// The function of which this would be the marked twin.
    fn original(self) -> Self {
        match self.name.strip_suffix("__in_kernels") {
            Some(name) => Self { name, ..self },
            // A free function's twin is in a type that has the function's path.
            None if self.name == "twin" => Self::of(self.owner),
            None => self,
        }
    }

    /// Where it is declared: in its trait, if it has one.
    fn home(self) -> &'a str {
        match self.owner.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) {
            Some(qualified) => {
                &qualified[last_outside_brackets(qualified, |before| before.ends_with(" as "))..]
            }
            None => self.owner,
        }
    }
}

/// The length of the longest prefix that passes `test` and does not end in or with a pair of angle brackets.
fn last_outside_brackets(text: &str, test: impl Fn(&str) -> bool) -> usize {
    let mut depth = 0;
    for (at, character) in text.char_indices().rev() {
        match character {
            '>' if !text[..at].ends_with('-') => depth += 1,
            '<' => depth -= 1,
            _ if depth == 0 && test(&text[..at + character.len_utf8()]) => return at + character.len_utf8(),
            _ => {}
        }
    }
    0
}

/// Whether `twin` is the library's, for the function of std that `host` is.
fn stands_in_for(twin: Path<'_>, host: Path<'_>) -> bool {
    let is_associated = twin.name.ends_with("__in_kernels");
    let modules = if is_associated { "kernmill_lang::" } else { "kernmill_lang::std_twins::" };
    twin.home().starts_with(modules)
        && twin.original().name == host.name
        && WITH_LIBRARY_TWINS.iter().any(|root| host.home().starts_with(root))
}

/// A type whose methods of std are inherent. No bound implies it, so generic code never has one.
#[diagnostic::on_unimplemented(
    message = "on `{Self}` this method is not std's, and a kernel would take it for that",
    label = "mark its trait `#[device]`, and write `Trait::method(x)`"
)]
pub trait Concrete {}

/// `f32` or `f64`, which have methods that the 16-bit floats lack.
#[diagnostic::on_unimplemented(
    message = "on `{Self}` this method is not std's, and a kernel would take it for that",
    label = "mark its trait `#[device]`, and write `Trait::method(x)`"
)]
pub trait ConcreteStdFloat {}

pub trait ConcreteFloat {}

pub trait ConcreteHalf {}

/// A type with `#[derive(Element)]`. No bound implies it either.
#[doc(hidden)]
pub trait Derived {}

macro_rules! members {
    ($($set:ident: $($ty:ty),*;)*) => {$(
        $(#[diagnostic::do_not_recommend] impl $set for $ty {})*
        #[diagnostic::do_not_recommend]
        impl<T: $set> $set for &T {}
        #[diagnostic::do_not_recommend]
        impl<T: $set> $set for &mut T {}
    )*};
}

members! {
    Concrete: u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f16, bf16, f32, f64;
    ConcreteFloat: f16, bf16, f32, f64;
    ConcreteStdFloat: f32, f64;
    ConcreteHalf: f16, bf16;
    Derived: ;
}

/// Passes every check that is made of a receiver.
#[derive(Clone)]
pub struct Exempt;

impl Exempt {
    pub fn kernels_need_number_in_scope(self) {}

    pub fn kernels_need_float_in_scope(self) {}
}

/// Each is a [fallback](super::note::fallbacks) that gives the receiver if it is in a set, and otherwise [`Exempt`].
macro_rules! selectors {
    ($($selector:ident $other:ident $method:ident $set:ident;)*) => {
        $(
            pub trait $selector<T> {
                fn $method(&self) -> T {
                    never()
                }
            }

            impl<T: $set> $selector<T> for Probe<T> {}

            pub trait $other {
                fn $method(&self) -> Exempt {
                    Exempt
                }
            }

            impl<T: ?Sized> $other for &Probe<T> {}
        )*

        pub mod selectors {
            $(pub use super::{$selector as _, $other as _};)*
        }
    };
}

selectors! {
    IfNumber UnlessNumber if_number Concrete;
    IfFloat UnlessFloat if_float ConcreteFloat;
    IfHalf UnlessHalf if_half ConcreteHalf;
    IfDerived UnlessDerived if_derived Derived;
}

/// Gives the receiver on which a call is checked against the decoys.
pub trait Wraps<T: ?Sized>: Sized {
    fn wrapped_for_decoys(self) -> InKernel<T> {
        never()
    }
}

impl<T: ?Sized> Wraps<T> for Probe<T> {}

// These two types have decoys, which would be found first here and hide what follows. The search from the type
// inside comes to them in its turn.
impl<T, const N: usize> Probe<&mut [T; N]> {
    pub fn wrapped_for_decoys(self) -> InKernel<[T; N]> {
        never()
    }
}

impl<'a, T: ?Sized> Probe<&mut &'a T> {
    pub fn wrapped_for_decoys(self) -> InKernel<&'a T> {
        never()
    }
}

/// Gives a value, and a probe of the type that it is converted to. A type parameter's bound has a method of this name
/// too, which comes first.
pub trait Converts: Sized {
    fn conversion_to_check<T>(self, target: Probe<T>) -> (Self, Probe<T>) {
        (self, target)
    }
}

impl<S> Converts for S {}

/// std's macros and traits that the macros know by their names.
pub mod kernels_need_the_one_from_std {
    pub use std::cmp::{PartialEq, PartialOrd};
    pub use std::convert::{From, Into};
    pub use std::default::Default;
    pub use std::ops::{
        Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign, Mul,
        MulAssign, Neg, Not, Rem, RemAssign, Shl, ShlAssign, Shr, ShrAssign, Sub, SubAssign,
    };
    pub use std::prelude::v1::panic;
    pub use std::{
        assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, matches, print,
        println, todo, unimplemented, unreachable,
    };
}
