//! `#[device]` on a struct or an enum: twins for what `#[derive]` writes, which the macro never sees.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::*;

use crate::twin::Twin;
use crate::{enums, marking};

pub fn expand(definition: &DeriveInput) -> Result<TokenStream> {
    let lists = definition.attrs.iter().filter(|attr| attr.path().is_ident("derive"));
    let lists =
        lists.filter_map(|attr| attr.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated).ok());
    let derives = Vec::from_iter(lists.flatten());
    let mut twins =
        derives.iter().map(|derived| twin(definition, derived)).collect::<Result<TokenStream>>()?;
    let is_element =
        derives.iter().any(|path| path.segments.last().is_some_and(|last| last.ident == "Element"));
    match &definition.data {
        Data::Enum(data) if !is_element => twins.extend(enums::describe(definition, data)?),
        Data::Struct(_) if twins.is_empty() => {
            let message = "a struct needs `#[device]` only above a `#[derive]` of `PartialEq` or `Default`: \
                           mark its `impl` blocks";
            return Err(Error::new(definition.ident.span(), message));
        }
        _ => {}
    }
    Ok(twins)
}

/// What std's derive writes, as far as kernels need it.
struct DerivedImpl {
    twin_trait: TokenStream,
    /// What it asks of the type's parameters.
    bound: TokenStream,
    method: ImplItemFn,
}

impl DerivedImpl {
    fn of(data: &Data, derived: &Path) -> Option<Self> {
        if derived.is_ident("PartialEq") {
            let body = equality(data);
            let method = parse_quote!(fn eq(&self, other: &Self) -> bool { #body });
            Some(Self { twin_trait: quote!(PartialEq), bound: quote!(::core::cmp::PartialEq), method })
        } else if derived.is_ident("Default") {
            let body = default(data)?;
            let method = parse_quote!(fn default() -> Self { #body });
            let bound = quote!(::kernmill::__private::operators::Default);
            Some(Self { twin_trait: quote!(Default), bound, method })
        } else {
            None
        }
    }
}

/// The twin of one derive. It is empty if kernels have no use for the trait.
fn twin(definition: &DeriveInput, derived: &Path) -> Result<TokenStream> {
    let Some(DerivedImpl { twin_trait, bound, method }) = DerivedImpl::of(&definition.data, derived) else {
        return Ok(TokenStream::new());
    };
    let is_stds = marking::assert_is_stds(derived, false);
    let twin = Twin::new(&method.sig, &[], Some(&method.block)).expand(&Visibility::Inherited)?;
    let mut generics = definition.generics.clone();
    // An enum's default has no fields, so std asks nothing of its parameters.
    if derived.is_ident("PartialEq") || matches!(definition.data, Data::Struct(_)) {
        generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(#bound)));
    }
    let name = &definition.ident;
    let (parameters, arguments, clause) = generics.split_for_impl();
    Ok(quote! {
        #is_stds
        impl #parameters ::kernmill::__private::operators::#twin_trait for #name #arguments #clause { #twin }
    })
}

fn equality(data: &Data) -> TokenStream {
    match data {
        Data::Struct(DataStruct { fields, .. }) => {
            let members = fields.members();
            quote!(true #(&& self.#members == other.#members)*)
        }
        Data::Enum(DataEnum { variants, .. }) => {
            let arms = variants.iter().map(|variant| {
                let (first, left) = enums::destructure(variant, "left");
                let (second, right) = enums::destructure(variant, "right");
                quote!((#first, #second) => true #(&& *#left == *#right)*)
            });
            quote!(match (self, other) { #(#arms,)* _ => false })
        }
        Data::Union(_) => TokenStream::new(),
    }
}

/// `None` for an enum with no `#[default]`, which rustc reports.
fn default(data: &Data) -> Option<TokenStream> {
    match data {
        Data::Struct(DataStruct { fields, .. }) => {
            let members = fields.members();
            Some(quote!(Self { #(#members: ::core::default::Default::default()),* }))
        }
        Data::Enum(DataEnum { variants, .. }) => {
            let is_default =
                |variant: &&Variant| variant.attrs.iter().any(|attr| attr.path().is_ident("default"));
            let name = &variants.iter().find(is_default)?.ident;
            Some(quote!(Self::#name {}))
        }
        Data::Union(_) => None,
    }
}
