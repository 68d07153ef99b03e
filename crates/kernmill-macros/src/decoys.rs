//! Decoys: tagged stand-ins for the methods of std, which cannot be [tagged](crate::marking) themselves.
//!
//! rustc looks for `x.m()` on a fixed series of types: that of `x`, then `&` and `&mut` of it, and then the same
//! for what it dereferences to. A decoy is found on the type that comes just before the one where std's method is.
//! So it wins unless some other method comes first, which is exactly when the host does not call std's.
//!
//! ```text
//! [1, 2].len()    [i32; 2]    &[i32; 2]    &mut [i32; 2]    [i32]    &[i32]
//!                                          decoy                     std's
//! ```
//!
//! The series begins with the wrapper `InKernel`, so that there is a type before the first.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::*;

use crate::body::peel_type;
use crate::{library, marking, std_methods, twin};

/// How a method takes `self`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum SelfMode {
    Value,
    Shared,
    Mutable,
}

impl SelfMode {
    fn of(receiver: &Receiver) -> Self {
        match (&receiver.reference, receiver.mutability) {
            (None, _) => Self::Value,
            (Some(_), None) => Self::Shared,
            (Some(_), Some(_)) => Self::Mutable,
        }
    }

    /// The types that can come just before the receiver of such a method of `target`.
    fn predecessors(self, target: &Type) -> Vec<TokenStream> {
        let wrapper = quote!(::kernmill::__private::InKernel);
        match (self, peel_type(target)) {
            (_, Type::Path(ty)) if ty.path.segments[0].ident == "InKernel" => vec![quote!(#target)],
            (Self::Value, _) => {
                vec![quote!(#wrapper<#target>), quote!(&mut &#target), quote!(&mut &mut #target)]
            }
            (Self::Mutable, _) => {
                vec![quote!(#wrapper<&mut #target>), quote!(&#target), quote!(&mut &mut &mut #target)]
            }
            (Self::Shared, ty) => {
                let mut types =
                    vec![quote!(#wrapper<&#target>), quote!(&mut &&#target), quote!(&mut &mut &#target)];
                // A slice cannot be taken by value, so its decoys stand one place earlier.
                types.extend(match ty {
                    Type::Slice(_) => vec![quote!(#wrapper<#target>), quote!(&mut &mut #target)],
                    _ => vec![quote!(#target)],
                });
                types
            }
        }
    }
}

/// A module of the decoys for a `#[twins(target)]` trait.
pub fn module(target: &Type, definition: &ItemTrait) -> Result<TokenStream> {
    let mut traits = TokenStream::new();
    let mut names = vec![];
    let generics = match definition.attrs.iter().find(|attr| attr.path().is_ident("decoys_for")) {
        Some(attr) => {
            attr.parse_args::<TokenStream>().and_then(|parameters| parse2(quote!(<#parameters>)))?
        }
        None => definition.generics.clone(),
    };
    for mode in [SelfMode::Value, SelfMode::Shared, SelfMode::Mutable] {
        let mut decoys = vec![];
        for item in &definition.items {
            if let TraitItem::Fn(method) = item
                && method.sig.receiver().is_some_and(|receiver| SelfMode::of(receiver) == mode)
            {
                decoys.push(decoy(target, method, &definition.attrs)?);
            }
        }
        if decoys.is_empty() {
            continue;
        }
        let name = format_ident!("By{mode:?}");
        let (parameters, arguments, clause) = generics.split_for_impl();
        let types = mode.predecessors(target);
        traits.extend(quote! {
            #[doc(hidden)]
            pub trait #name #generics: Sized #clause { #(#decoys)* }
            #(impl #parameters #name #arguments for #types #clause {})*
        });
        if let (SelfMode::Shared, Type::Slice(TypeSlice { elem, .. })) = (mode, peel_type(target)) {
            let parameters = generics.params.iter();
            traits.extend(
                quote!(impl<#(#parameters,)* const LEN: usize> #name #arguments for &mut [#elem; LEN] {}),
            );
        }
        names.push(name);
    }
    let name = format_ident!("{}Decoys", definition.ident);
    let quiet = twin::quiet();
    Ok(quote! {
        #[doc(hidden)]
        #quiet
        pub mod #name {
            mod traits { use super::super::*; #traits }
            #(pub use traits::#names as _;)*
        }
    })
}

fn decoy(target: &Type, method: &TraitItemFn, trait_attrs: &[Attribute]) -> Result<TokenStream> {
    let mut sig = method.sig.clone();
    if library::is_in_library() && !std_methods::contains(&sig.ident) {
        return Err(Error::new(sig.ident.span(), "add this name to kernmill-macros/src/std_methods.rs"));
    }
    if sig.receiver().is_some_and(|receiver| receiver.reference.is_some()) {
        sig.generics.params.insert(0, parse_quote!('this));
        sig.generics.make_where_clause().predicates.push(parse_quote!(#target: 'this));
        NameElided.visit_return_type_mut(&mut sig.output);
    }
    sig.inputs[0] = parse_quote!(self);
    for input in &mut sig.inputs {
        if let FnArg::Typed(typed) = input {
            *typed.pat = parse_quote!(_);
        }
    }
    if let Some(attr) = method.attrs.iter().chain(trait_attrs).find(|attr| attr.path().is_ident("on_host")) {
        let bounds = attr.parse_args_with(Punctuated::<WherePredicate, Token![,]>::parse_terminated)?;
        sig.generics.make_where_clause().predicates.extend(bounds);
    }
    let tag = marking::tag();
    Ok(quote!(#tag #sig { ::kernmill::__private::never() }))
}

/// A decoy takes `self` by value, so the lifetime that its result had from `&self` needs a name.
struct NameElided;

impl VisitMut for NameElided {
    fn visit_type_reference_mut(&mut self, ty: &mut TypeReference) {
        ty.lifetime.get_or_insert_with(|| parse_quote!('_));
        visit_mut::visit_type_reference_mut(self, ty);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            *lifetime = parse_quote!('this);
        }
    }
}
