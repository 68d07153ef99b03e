//! What the host passes for each parameter of a kernel.
//!
//! | In the kernel | On the host |
//! |---|---|
//! | `&[T]`, `&mut [T]` | `&Slice<T>`, `&mut Slice<T>` |
//! | `&[Atomic<T>]` | `&mut Slice<T>` |
//! | `View<T, N>`, `ViewMut<T, N>` | `SliceView<T, N>`, `SliceViewMut<T, N>` |
//! | `View<Atomic<T>, N>` | `SliceViewMut<T, N>` |
//! | `Tensor<T, N>`, `TensorMut<T, N>` | `SliceTensor<T, N>`, `SliceTensorMut<T, N>` |
//! | `Scene` or `&Scene`, with `#[derive(Arguments)]` | `SceneArguments` |
//! | `impl Fn(A) -> R`, or `F: Fn(A) -> R` | `DeviceFn<fn(A) -> R>` |
//! | Anything else | The same type |

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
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

/// The types that are known by their names to be no structs of slices, so that a kernel's signature, and rustc's
/// messages, can show them as they are.
const VALUE_TYPES: &[&str] = &[
    "bool", "u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "usize", "isize", "f16", "bf16", "f32",
    "f64", "Option", "Complex", "Vec", "String", "Box",
];

impl KernelParameter {
    pub fn of(input: &PatType, functions: &[FunctionGeneric], generics: &Generics) -> Result<Self> {
        let ty = peel_type(&input.ty);
        let constant = input.attrs.iter().find(|attr| attr.path().is_ident("constant"));
        let parameter = if let Some(pointer) = function_type(ty, functions)? {
            Self::new(ty, quote!(::kernmill::DeviceFn<#pointer>), pointer, "pass_function")
        } else if let Some(parameter) = Self::of_elements(ty) {
            parameter
        } else if let Type::Reference(TypeReference { elem, mutability, .. }) = ty {
            if mutability.is_some() || !may_be_struct_of_slices(elem, generics) {
                return Err(borrows_a_value(ty));
            }
            Self::new(ty, host_type(elem, "BorrowedParameter"), quote!(&#elem), "pass_borrowed")
        } else if constant.is_some() {
            return Ok(Self::new(ty, quote!(#ty), quote!(#ty), "pass_constant"));
        } else if may_be_struct_of_slices(ty, generics) {
            Self::new(ty, host_type(ty, "Parameter"), quote!(#ty), "pass_argument")
        } else {
            Self::new(ty, quote!(#ty), quote!(#ty), "pass_value")
        };
        let misplaced =
            |attr| Error::new_spanned(attr, "`#[constant]` goes on a parameter that is taken by value");
        constant.map_or(Ok(parameter), |attr| Err(misplaced(attr)))
    }

    /// For a field of a struct of slices.
    ///
    /// A struct within it is known by its lifetime, and its counterpart is named outright. A projection would make
    /// the outer struct invariant, and a loop could then not launch it beside a `&mut` slice.
    pub fn of_field(ty: &Type) -> Result<Self> {
        let ty = peel_type(ty);
        if let Some(parameter) = Self::of_elements(ty) {
            return Ok(parameter);
        }
        Ok(match ty {
            Type::Reference(_) => return Err(borrows_a_value(ty)),
            Type::Path(TypePath { path, .. }) if let Some(host) = counterpart(path) => {
                Self::new(ty, quote!(#host), quote!(#ty), "pass_argument")
            }
            _ => Self::new(ty, quote!(#ty), quote!(#ty), "pass_value"),
        })
    }

    /// For a slice or a view.
    fn of_elements(ty: &Type) -> Option<Self> {
        let span = ty.span();
        if let Type::Reference(TypeReference { elem, mutability, .. }) = ty {
            let Type::Slice(TypeSlice { elem, .. }) = peel_type(elem) else { return None };
            let (host, pass) = match (atomic_number(elem), mutability) {
                (Some(number), _) => (quote!(mut ::kernmill::Slice<#number>), "pass_atomics"),
                (None, Some(_)) => (quote_spanned!(span=> mut ::kernmill::Slice<#elem>), "pass_slice_mut"),
                (None, None) => (quote_spanned!(span=> ::kernmill::Slice<#elem>), "pass_slice"),
            };
            return Some(Self::new(ty, quote!(&'call #host), quote!(&#mutability [#elem]), pass));
        }
        let (mut arguments, view, mut host, mut pass) = match arguments_of(ty, "View") {
            Some(arguments) => (arguments, quote!(View), quote!(SliceView), "pass_view"),
            None => (arguments_of(ty, "ViewMut")?, quote!(ViewMut), quote!(SliceViewMut), "pass_view_mut"),
        };
        let inside = quote!(::kernmill::#view<#(#arguments),*>);
        if let Some(GenericArgument::Type(element)) = arguments.first()
            && let Some(number) = atomic_number(element)
        {
            arguments[0] = number;
            host = quote!(SliceViewMut);
            pass = "pass_atomic_view";
        }
        Some(Self::new(ty, quote!(::kernmill::#host<'call, #(#arguments),*>), inside, pass))
    }

    fn new(written: &Type, host: TokenStream, inside: TokenStream, pass: &str) -> Self {
        Self { host, inside, pass: Ident::new(pass, written.span()) }
    }
}

fn borrows_a_value(ty: &Type) -> Error {
    Error::new_spanned(ty, "a kernel borrows only slices: take this by value, or as `&[T]`")
}

/// `fn(A) -> R`, if `ty` is a function.
fn function_type(ty: &Type, functions: &[FunctionGeneric]) -> Result<Option<TokenStream>> {
    Ok(match ty {
        Type::ImplTrait(ty) => Some(function_pointer(&ty.bounds).ok_or_else(|| {
            Error::new_spanned(ty, "the only `impl` parameter that a kernel takes is `impl Fn(..)`")
        })?),
        Type::Path(ty) => {
            let generic = functions.iter().find(|generic| ty.path.is_ident(&generic.name));
            generic.map(|generic| generic.pointer.clone())
        }
        _ => None,
    })
}

/// A type parameter never counts, since rustc cannot infer `T` from an argument of the type `T::Host`.
fn may_be_struct_of_slices(ty: &Type, generics: &Generics) -> bool {
    let Type::Path(TypePath { qself: None, path, .. }) = peel_type(ty) else { return false };
    let is_generic = generics.type_params().any(|param| param.ident == path.segments[0].ident);
    let is_value = path.segments.last().is_some_and(|last| VALUE_TYPES.iter().any(|name| last.ident == name));
    !is_generic && !is_value
}

/// What the trait of this name says that the host passes for `ty`.
fn host_type(ty: &Type, trait_name: &str) -> TokenStream {
    let name = Ident::new(trait_name, ty.span());
    quote_spanned!(ty.span()=> <#ty as ::kernmill::__private::#name>::Host<'call>)
}

/// `MeshArguments<'call, T>` for `Mesh<'a, T>`, `SliceTensor<'call, T, N>` for a tensor, and `None` for a type with no
/// lifetime.
fn counterpart(path: &Path) -> Option<Path> {
    let mut host = path.clone();
    let last = host.segments.last_mut()?;
    let PathArguments::AngleBracketed(list) = &mut last.arguments else { return None };
    let others = without_lifetimes(list);
    if others.len() == list.args.len() {
        return None;
    }
    let is_tensor = others.len() == 2 && (last.ident == "Tensor" || last.ident == "TensorMut");
    list.args = [parse_quote!('call)].into_iter().chain(others).collect();
    if is_tensor {
        let name = format_ident!("Slice{}", last.ident);
        return Some(parse_quote!(::kernmill::tile::#name #list));
    }
    last.ident = crate::arguments::host_name(&last.ident);
    Some(host)
}

/// The `T` of an `Atomic<T>`.
fn atomic_number(ty: &Type) -> Option<GenericArgument> {
    arguments_of(ty, "Atomic")?.pop()
}

/// The generic arguments of `ty`, less its lifetimes, if it is called `name`.
fn arguments_of(ty: &Type, name: &str) -> Option<Vec<GenericArgument>> {
    let Type::Path(ty) = peel_type(ty) else { return None };
    let last = ty.path.segments.last().filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    Some(without_lifetimes(list))
}

fn without_lifetimes(list: &AngleBracketedGenericArguments) -> Vec<GenericArgument> {
    list.args.iter().filter(|argument| !matches!(argument, GenericArgument::Lifetime(_))).cloned().collect()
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
