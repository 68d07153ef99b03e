//! `#[device]` on a struct or an enum: its description, and the twin of a derived `Default`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::*;

use crate::twin::Twin;
use crate::{derives, enums, marking, structs};

pub fn expand(definition: &DeriveInput) -> Result<TokenStream> {
    let derives = derives::below(definition);
    let is_element =
        derives.iter().any(|path| path.segments.last().is_some_and(|last| last.ident == "Element"));
    let description = match &definition.data {
        _ if is_element => None,
        Data::Enum(data) => Some(enums::describe(definition, data)?),
        Data::Struct(data) => Some(structs::describe(definition, &data.fields)?),
        Data::Union(_) => None,
    };
    let default = derives.iter().find(|path| path.is_ident("Default"));
    let default = default.map(|derived| default_twin(definition, derived)).transpose()?;
    Ok(quote!(#description #default))
}

fn default_twin(definition: &DeriveInput, derived: &Path) -> Result<TokenStream> {
    let twin_trait: Path = parse_quote!(::kernmill::__private::operators::Default);
    let mut generics = definition.generics.clone();
    let body = match &definition.data {
        Data::Struct(DataStruct { fields, .. }) => {
            generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(#twin_trait)));
            let members = fields.members();
            quote!(Self { #(#members: ::core::default::Default::default()),* })
        }
        Data::Enum(DataEnum { variants, .. }) if let Some(variant) = variants.iter().find(is_default) => {
            let name = &variant.ident;
            quote!(Self::#name {})
        }
        // rustc reports an enum with no `#[default]`.
        _ => return Ok(TokenStream::new()),
    };
    let method: ImplItemFn = parse_quote!(fn default() -> Self { #body });
    let is_stds = marking::assert_is_stds(derived, false);
    let twin = Twin::new(&method.sig, &[], Some(&method.block)).expand(&Visibility::Inherited)?;
    let name = &definition.ident;
    let (parameters, arguments, clause) = generics.split_for_impl();
    Ok(quote!(#is_stds impl #parameters #twin_trait for #name #arguments #clause { #twin }))
}

fn is_default(variant: &&Variant) -> bool {
    variant.attrs.iter().any(|attr| attr.path().is_ident("default"))
}
