//! `#[derive(Element)]`: a type's layout, as the compiler reads it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use crate::enums::{self, Repr};
use crate::structs;

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let unbounded = crate::grouping::derive_input(parse2(item)?);
    let mut input = unbounded.clone();
    input.generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::kernmill::Element)));
    let name = &input.ident;
    let (parameters, arguments, clause) = input.generics.split_for_impl();
    // A `#[device]` that comes after this derive does not see it, and describes the type itself.
    let is_device = |attr: &Attribute| attr.path().segments.last().is_some_and(|last| last.ident == "device");
    let is_described = input.attrs.iter().any(is_device);
    let (requirements, description) = match &input.data {
        Data::Struct(DataStruct { fields, .. }) => {
            (struct_requirements(&input, fields)?, structs::describe(&unbounded, fields)?)
        }
        Data::Enum(data) => (enum_requirements(&input, data)?, enums::describe(&unbounded, data)?),
        Data::Union(data) => return Err(Error::new(data.union_token.span, "a union cannot be an `Element`")),
    };
    let description = (!is_described).then_some(description);
    Ok(quote! {
        const _: () = {
            use ::kernmill::__private as __km;
            #requirements
            #description
            // SAFETY: `TYPE` gives the offset of every field, each of which is an `Element`, and an enum has a
            // variant that is zero.
            #[automatically_derived]
            unsafe impl #parameters __km::Layout for #name #arguments #clause {}
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters ::kernmill::Element for #name #arguments #clause {}
        };
    })
}

/// The words in an item's `#[repr(..)]`s.
pub fn representation(input: &DeriveInput) -> Vec<Ident> {
    let reprs = input.attrs.iter().filter(|attr| attr.path().is_ident("repr"));
    let tokens = reprs.filter_map(|attr| attr.meta.require_list().ok()).flat_map(|list| list.tokens.clone());
    tokens.filter_map(|token| parse2(token.into()).ok()).collect()
}

/// Items that compile only if the struct can be in a buffer.
fn struct_requirements(input: &DeriveInput, fields: &Fields) -> Result<TokenStream> {
    let repr = representation(input);
    let refuse = |message| Err(Error::new(input.ident.span(), message));
    if repr.iter().any(|word| word == "packed") {
        return refuse("a packed struct cannot be an `Element`: devices need aligned fields");
    }
    if !repr.iter().any(|word| word == "C" || word == "transparent") {
        return refuse("an `Element` needs `#[repr(C)]`, so that every device sees the same layout");
    }
    if fields.is_empty() {
        return refuse("an `Element` needs at least one field");
    }
    Ok(fields_are_elements(input, fields))
}

fn fields_are_elements<'a>(input: &DeriveInput, fields: impl IntoIterator<Item = &'a Field>) -> TokenStream {
    let elements =
        fields.into_iter().map(|Field { ty, .. }| quote_spanned!(ty.span()=> __km::element_type::<#ty>();));
    let (parameters, _, clause) = input.generics.split_for_impl();
    let quiet = crate::twin::quiet();
    quote!(#quiet fn fields_are_elements #parameters () #clause { #(#elements)* })
}

/// Items that compile only if the enum can be in a buffer.
fn enum_requirements(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    let repr = Repr::of(input);
    if !repr.has_layout() || repr.integer.as_ref().is_some_and(|name| name == "usize" || name == "isize") {
        let message = "an enum that is an `Element` needs `#[repr(C)]`, or a `repr` of fixed width such as \
                       `#[repr(u32)]`";
        return Err(Error::new(input.ident.span(), message));
    }
    let tags = enums::tags(data, &repr);
    let discriminants = data.variants.iter().map(enums::discriminant);
    let elements = fields_are_elements(input, data.variants.iter().flat_map(|variant| &variant.fields));
    let quiet = crate::twin::quiet();
    Ok(quote! {
        #quiet
        const _: () = {
            #tags
            ::core::assert!(
                false #(|| #discriminants == 0)*,
                "an enum that is an `Element` needs a variant that is 0, since buffers start zeroed",
            );
            #elements
        };
    })
}
