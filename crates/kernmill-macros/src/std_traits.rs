//! The traits of std whose impls can be marked. Their twins go in a subtrait of the same name, which the library has.

use proc_macro2::Span;
use syn::punctuated::Punctuated;
use syn::*;

use crate::twin;

/// These are found by their types, so a bound on one needs a twin too.
const STATIC: &str = "Add Sub Mul Div Rem BitAnd BitOr BitXor Shl Shr Neg Not AddAssign SubAssign MulAssign \
    DivAssign RemAssign BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign Default From Into TryFrom TryInto \
    Index IndexMut Sum Product";

/// These are found by the values themselves. Each comes with the one method that an impl may define.
const DYNAMIC: [(&str, &str); 6] = [
    ("PartialEq", "eq"),
    ("PartialOrd", "partial_cmp"),
    ("Ord", "cmp"),
    ("Clone", "clone"),
    ("Iterator", "next"),
    ("DoubleEndedIterator", "next_back"),
];

/// Methods that an impl may override, since nothing that a kernel can call depends on them.
const NEVER_CALLED: [&str; 2] = ["size_hint", "clone_from"];

/// The subtrait for one of std's.
pub struct TwinTrait {
    pub path: Path,
    /// The one method of a [dynamic](DYNAMIC) trait.
    required: Option<&'static str>,
}

impl TwinTrait {
    /// `None` if `path` is a trait of the user's.
    pub fn of_impl(path: &Path) -> Result<Option<Self>> {
        let Some(last) = path.segments.last() else { return Ok(None) };
        if let Some(&(_, method)) = DYNAMIC.iter().find(|(name, _)| last.ident == name) {
            return Ok(Some(Self { path: in_library(last), required: Some(method) }));
        }
        let message = match &*last.ident.to_string() {
            name @ ("Display" | "Debug" | "Eq" | "Copy") => {
                format!("kernels never call an impl of `{name}`: remove `#[device]`")
            }
            name @ ("Drop" | "Deref" | "DerefMut" | "IntoIterator") => {
                format!("`{name}` cannot be used in a kernel: write a method instead")
            }
            _ => return Ok(of_bound(path).map(|path| Self { path, required: None })),
        };
        Err(Error::new_spanned(path, message))
    }

    /// The name of a method's twin, or `None` if it needs none.
    pub fn name_for(&self, method: &Ident) -> Result<Option<Ident>> {
        match self.required {
            None => Ok(Some(twin::name(method))),
            Some(required) if method == required => Ok(Some(Ident::new("marked", Span::call_site()))),
            Some(_) if NEVER_CALLED.iter().any(|name| method == name) => Ok(None),
            Some(required) => {
                let message = format!("kernels take `{method}` from `{required}`: remove this method");
                Err(Error::new(method.span(), message))
            }
        }
    }

    /// The trait of std itself, whether or not it is in scope.
    pub fn original(&self) -> Path {
        let name = self.path.segments.last();
        parse_quote!(::kernmill::__private::kernels_need_the_one_from_std::#name)
    }

    /// The subtrait with `via` as its last argument.
    pub fn via(&self, via: &Ident) -> Result<Path> {
        let mut path = self.path.clone();
        let last = path.segments.last_mut().expect("it has a name");
        let name = last.ident.to_string();
        let mut arguments = match &last.arguments {
            PathArguments::AngleBracketed(list) => list.args.clone(),
            _ => Punctuated::new(),
        };
        match &*name {
            "Into" | "TryFrom" | "TryInto" | "Sum" | "Product" => {
                return Err(Error::new(
                    last.ident.span(),
                    format!("`#[foreign]` cannot supply an impl of `{name}`"),
                ));
            }
            "Neg" | "Not" | "Default" | "Ord" | "Clone" | "Iterator" | "DoubleEndedIterator" => {}
            _ if arguments.is_empty() => arguments.push(parse_quote!(Self)),
            _ => {}
        }
        arguments.push(parse_quote!(#via));
        last.arguments = PathArguments::AngleBracketed(parse_quote!(<#arguments>));
        Ok(path)
    }
}

fn in_library(name: &PathSegment) -> Path {
    parse_quote_spanned!(name.ident.span()=> ::kernmill::__private::operators::#name)
}

/// The twin of `path`, when it names one of the [static](STATIC) traits.
pub fn of_bound(path: &Path) -> Option<Path> {
    let last = path.segments.last()?;
    let roots = ["std", "core", "ops", "convert", "default", "iter"];
    let from_std = path.segments.len() == 1 || roots.iter().any(|root| path.segments[0].ident == root);
    (from_std && STATIC.split_whitespace().any(|name| last.ident == name)).then(|| in_library(last))
}
