//! What `#[device]` and `#[derive(Element)]` tell the compiler of a struct: its fields, and how a value is written down.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::*;

use crate::body::member_name;
use crate::element::representation;
use crate::{derives, marking};

pub fn describe(input: &DeriveInput, fields: &Fields) -> Result<TokenStream> {
    if let Some(cfg) = fields.iter().flat_map(|field| &field.attrs).find(|attr| marking::applies(attr, "cfg"))
    {
        return Err(Error::new_spanned(cfg, "`#[cfg]` cannot be used inside a `#[device]` struct"));
    }
    let derived = derives::describe(input);
    // A field of a packed struct cannot be borrowed.
    let is_packed = representation(input).iter().any(|word| word == "packed");
    let data_impl = (!is_packed).then(|| data_impl(input, fields));
    let quiet = crate::twin::quiet();
    Ok(quote!(#quiet const _: () = { use ::kernmill::__private as __km; #derived #data_impl };))
}

/// The generics of an impl of `Data`, which holds only if the type is `Copy` and its fields are `Data`.
pub fn data_generics<'a>(input: &DeriveInput, fields: impl IntoIterator<Item = &'a Field>) -> Generics {
    let mut generics = input.generics.clone();
    // Without the `for`, a bound that is plainly false would be an error.
    let bounds = &mut generics.make_where_clause().predicates;
    bounds.push(parse_quote!(for<'__a> Self: ::core::marker::Copy));
    for Field { ty, .. } in fields {
        bounds.push(parse_quote!(for<'__a> #ty: __km::Data));
    }
    generics
}

fn data_impl(input: &DeriveInput, fields: &Fields) -> TokenStream {
    let generics = data_generics(input, fields);
    let (parameters, arguments, clause) = generics.split_for_impl();
    let members = Vec::from_iter(fields.members());
    let layout = fields.iter().zip(&members).map(|(Field { ty, .. }, member)| {
        let name = member_name(member);
        quote!(__km::Field { name: #name, offset: ::core::mem::offset_of!(Self, #member), ty: <#ty as __km::Data>::TYPE })
    });
    let name = &input.ident;
    let label = name.unraw().to_string();
    let impls = derives::impls(&quote!(__km::Probe::<Self>::new()));
    // Unless told otherwise, rustc offers every derived type as a remedy, the library's private ones too.
    quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters __km::Data for #name #arguments #clause {
            const TYPE: __km::Type = __km::Type::Struct(&__km::Struct {
                name: #label,
                size: ::core::mem::size_of::<Self>(),
                fields: &[#(#layout),*],
                impls: || { use __km::fallbacks::*; #impls },
            });
            fn encode(&self, words: &mut __km::Words) { #(__km::Data::encode(&self.#members, words);)* }
            fn decode(words: &mut __km::Reader<'_>) -> Self { Self { #(#members: __km::Data::decode(words)),* } }
        }
    }
}
