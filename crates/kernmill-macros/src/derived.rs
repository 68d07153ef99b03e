//! `#[device]` on a struct: twins for what `#[derive]` writes, which the macro never sees.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::*;

use crate::marking;
use crate::twin::Twin;

pub fn twins(definition: &ItemStruct) -> Result<TokenStream> {
    let lists = definition.attrs.iter().filter(|attr| attr.path().is_ident("derive"));
    let lists =
        lists.filter_map(|attr| attr.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated).ok());
    let mut twins = TokenStream::new();
    for derived in lists.flatten() {
        let fields = definition.fields.members();
        let (twin_trait, bound, method): (_, _, ImplItemFn) = if derived.is_ident("PartialEq") {
            let method = parse_quote!(
                fn eq(&self, other: &Self) -> bool { true #(&& self.#fields == other.#fields)* }
            );
            (quote!(PartialEq), quote!(::core::cmp::PartialEq), method)
        } else if derived.is_ident("Default") {
            let method = parse_quote!(
                fn default() -> Self { Self { #(#fields: ::core::default::Default::default()),* } }
            );
            (quote!(Default), quote!(::kernmill::__private::operators::Default), method)
        } else {
            continue;
        };
        twins.extend(marking::assert_is_stds(&derived, false));
        let twin = Twin::new(&method.sig, &[], Some(&method.block)).expand(&Visibility::Inherited)?;
        let mut generics = definition.generics.clone();
        generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(#bound)));
        let (name, (parameters, arguments, clause)) = (&definition.ident, generics.split_for_impl());
        twins.extend(quote! {
            impl #parameters ::kernmill::__private::operators::#twin_trait for #name #arguments #clause { #twin }
        });
    }
    if twins.is_empty() {
        return Err(Error::new(
            definition.ident.span(),
            "a struct needs `#[device]` only above a `#[derive]` of `PartialEq` or `Default`: mark its `impl` blocks",
        ));
    }
    Ok(twins)
}
