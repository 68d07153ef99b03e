//! What the host passes for each parameter of a kernel.
//!
//! | In the kernel | On the host |
//! |---|---|
//! | `&[T]`, `&mut [T]` | `&Slice<T>`, `&mut Slice<T>` |
//! | `&[Atomic<T>]` | `&mut Slice<T>` |
//! | `View<T, N>`, `ViewMut<T, N>` | `SliceView<T, N>`, `SliceViewMut<T, N>` |
//! | `impl Fn(A) -> R`, or `F: Fn(A) -> R` | `DeviceFn<fn(A) -> R>` |
//! | Anything else | The same type |

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::*;

use crate::body::peel_type;

/// How one parameter looks from each side.
pub struct KernelParameter {
    /// Its type in the host's function.
    pub host: TokenStream,
    /// Its type in the kernel.
    pub inside: TokenStream,
    /// The function that adds it to the call.
    pub pass: Ident,
}

/// A type parameter with a bound `Fn(A) -> R`.
pub struct FunctionGeneric {
    name: Ident,
    /// `fn(A) -> R`
    pointer: TokenStream,
}

impl KernelParameter {
    pub fn of(input: &PatType, functions: &[FunctionGeneric]) -> Result<Self> {
        let ty = peel_type(&input.ty);
        let span = ty.span();
        let new = |host, inside, pass| Self { host, inside, pass: Ident::new(pass, span) };
        let function = match ty {
            Type::ImplTrait(ty) => Some(function_pointer(&ty.bounds).ok_or_else(|| {
                Error::new_spanned(ty, "the only `impl` parameter that a kernel takes is `impl Fn(..)`")
            })?),
            Type::Path(ty) => {
                let generic = functions.iter().find(|generic| ty.path.is_ident(&generic.name));
                generic.map(|generic| generic.pointer.clone())
            }
            _ => None,
        };
        let parameter = if let Some(pointer) = function {
            new(quote!(::kernmill::DeviceFn<#pointer>), pointer, "pass_function")
        } else if let Type::Reference(reference) = ty {
            let Type::Slice(TypeSlice { elem, .. }) = peel_type(&reference.elem) else {
                return Err(Error::new_spanned(
                    ty,
                    "a kernel borrows only slices: take this by value, or as `&[T]`",
                ));
            };
            let mutability = reference.mutability;
            let (host, pass) = match (arguments_of(elem, "Atomic"), mutability) {
                (Some(inner), _) => (quote!(mut ::kernmill::Slice<#inner>), "pass_atomics"),
                (None, Some(_)) => (quote_spanned!(span=> mut ::kernmill::Slice<#elem>), "pass_slice_mut"),
                (None, None) => (quote_spanned!(span=> ::kernmill::Slice<#elem>), "pass_slice"),
            };
            new(quote!(&'call #host), quote!(&#mutability [#elem]), pass)
        } else if let Some(inner) = arguments_of(ty, "View") {
            new(quote!(::kernmill::SliceView<'call, #inner>), quote!(::kernmill::View<#inner>), "pass_view")
        } else if let Some(inner) = arguments_of(ty, "ViewMut") {
            let host = quote!(::kernmill::SliceViewMut<'call, #inner>);
            new(host, quote!(::kernmill::ViewMut<#inner>), "pass_view_mut")
        } else {
            new(quote!(#ty), quote!(#ty), "pass_value")
        };
        match input.attrs.iter().find(|attr| attr.path().is_ident("constant")) {
            None => Ok(parameter),
            Some(_) if parameter.pass == "pass_value" => {
                Ok(new(parameter.host, parameter.inside, "pass_constant"))
            }
            Some(attr) => {
                Err(Error::new_spanned(attr, "`#[constant]` goes on a parameter that is taken by value"))
            }
        }
    }
}

/// The generic arguments of `ty`, less its lifetimes, if it is called `name`.
fn arguments_of(ty: &Type, name: &str) -> Option<TokenStream> {
    let Type::Path(ty) = peel_type(ty) else { return None };
    let last = ty.path.segments.last().filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    let arguments = list.args.iter().filter(|argument| !matches!(argument, GenericArgument::Lifetime(_)));
    Some(quote!(#(#arguments),*))
}

/// `fn(A) -> R` for a bound `Fn(A) -> R`.
fn function_pointer<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<TokenStream> {
    // A pointer with elided lifetimes is higher-ranked, which `device_fn!` could not produce.
    struct Static;
    impl VisitMut for Static {
        fn visit_type_reference_mut(&mut self, ty: &mut TypeReference) {
            ty.lifetime = Some(parse_quote!('static));
            visit_mut::visit_type_reference_mut(self, ty);
        }
    }
    bounds.into_iter().find_map(|bound| {
        let TypeParamBound::Trait(bound) = bound else { return None };
        let PathArguments::Parenthesized(mut signature) = bound.path.segments.last()?.arguments.clone()
        else {
            return None;
        };
        Static.visit_parenthesized_generic_arguments_mut(&mut signature);
        Some(quote!(fn #signature))
    })
}

/// Removes each `F: Fn(..)`, since the host passes a `DeviceFn` in its place.
pub fn take_function_generics(generics: &mut Generics) -> Vec<FunctionGeneric> {
    let predicates = std::mem::take(&mut generics.make_where_clause().predicates);
    let as_function = |param: &TypeParam| {
        let in_clause =
            predicates.iter().filter_map(|predicate| bounds_on(&param.ident, predicate)).flatten();
        let pointer = function_pointer(param.bounds.iter().chain(in_clause))?;
        Some(FunctionGeneric { name: param.ident.clone(), pointer })
    };
    let functions: Vec<_> = generics.type_params().filter_map(as_function).collect();

    let is_function = |param: &GenericParam| match param {
        GenericParam::Type(ty) => functions.iter().any(|function| function.name == ty.ident),
        GenericParam::Lifetime(_) | GenericParam::Const(_) => false,
    };
    let bounds_a_function = |predicate: &WherePredicate| {
        functions.iter().any(|function| bounds_on(&function.name, predicate).is_some())
    };
    generics.params =
        std::mem::take(&mut generics.params).into_iter().filter(|param| !is_function(param)).collect();
    generics.make_where_clause().predicates =
        predicates.into_iter().filter(|predicate| !bounds_a_function(predicate)).collect();
    functions
}

/// The bounds that a `where` predicate gives, if it is on the type parameter `name`.
fn bounds_on<'a>(
    name: &Ident,
    predicate: &'a WherePredicate,
) -> Option<&'a Punctuated<TypeParamBound, Token![+]>> {
    let WherePredicate::Type(PredicateType { bounded_ty, bounds, .. }) = predicate else { return None };
    (*name == bounded_ty.to_token_stream().to_string()).then_some(bounds)
}
