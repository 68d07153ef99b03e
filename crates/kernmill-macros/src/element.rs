//! `#[derive(Element)]`: a type's layout, as the compiler reads it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use crate::derived_clone;

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let mut input = crate::grouping::derive_input(parse2(item)?);
    input.generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::kernmill::Element)));
    let body = match &input.data {
        Data::Struct(data) => structure(&input, &data.fields)?,
        Data::Enum(data) => enumeration(&input, data)?,
        Data::Union(data) => return Err(Error::new(data.union_token.span, "a union cannot be an `Element`")),
    };
    let (name, (parameters, arguments, clause)) = (&input.ident, input.generics.split_for_impl());
    // Unless told otherwise, rustc offers every derived type as a remedy, the library's private ones too.
    Ok(quote! {
        const _: () = {
            use ::kernmill::__private as __km;
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __km::Data for #name #arguments #clause { #body }
            // SAFETY: `TYPE` gives the offset of every field, each of which is an `Element`, or
            // lists every variant, one of which is zero.
            #[automatically_derived]
            unsafe impl #parameters __km::Layout for #name #arguments #clause {}
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters ::kernmill::Element for #name #arguments #clause {}
            #[automatically_derived]
            impl #parameters __km::Derived for #name #arguments #clause {}
        };
    })
}

fn representation(input: &DeriveInput) -> Vec<Ident> {
    let reprs = input.attrs.iter().filter(|attr| attr.path().is_ident("repr"));
    let tokens = reprs.filter_map(|attr| attr.meta.require_list().ok()).flat_map(|list| list.tokens.clone());
    tokens.filter_map(|token| parse2(token.into()).ok()).collect()
}

fn structure(input: &DeriveInput, fields: &Fields) -> Result<TokenStream> {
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
    let members: Vec<_> = fields.members().collect();
    let layout = fields.iter().zip(&members).map(|(Field { ty, .. }, member)| {
        let name = crate::body::member_name(member);
        let ty = quote_spanned!(ty.span()=> __km::element_type::<#ty>());
        quote!(__km::Field { name: #name, offset: ::core::mem::offset_of!(Self, #member), ty: #ty })
    });
    let (name, derives_clone) = (input.ident.to_string(), derived_clone::is_derived());
    Ok(quote! {
        const TYPE: __km::Type = __km::Type::Struct(&__km::Struct {
            name: #name,
            size: ::core::mem::size_of::<Self>(),
            fields: &[#(#layout),*],
            derives_clone: #derives_clone,
            derefs: || { use __km::fallbacks::*; (&__km::Probe::<Self>::new()).derefs() },
        });
        fn encode(&self, words: &mut __km::Words) { #(__km::Data::encode(&self.#members, words);)* }
        fn decode(words: &mut __km::Reader<'_>) -> Self { Self { #(#members: __km::Data::decode(words)),* } }
    })
}

fn enumeration(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    if let Some(variant) = data.variants.iter().find(|variant| !matches!(variant.fields, Fields::Unit)) {
        return Err(Error::new_spanned(variant, "an enum with fields cannot be an `Element`"));
    }
    let integers = ["u8", "i8", "u16", "i16", "u32", "i32"];
    let repr = representation(input).into_iter().find(|word| integers.iter().any(|name| word == name));
    let (Some(repr), Some(first)) = (repr, data.variants.first()) else {
        let message = "an enum that is an `Element` needs a variant, and a `repr` such as `#[repr(u32)]`";
        return Err(Error::new(input.ident.span(), message));
    };
    let variants: Vec<_> = data.variants.iter().map(|variant| variant.ident.to_token_stream()).collect();
    let (name, first) = (input.ident.to_string(), &first.ident);
    let derives_clone = derived_clone::is_derived();
    Ok(quote! {
        const TYPE: __km::Type = __km::enum_type(&__km::Enum {
            name: #name,
            derives_clone: #derives_clone,
            own_equality: || {
                use __km::fallbacks::*;
                (&__km::Probe::<Self>::new()).has_own_equality(&[#(Self::#variants),*])
            },
        }, <#repr as __km::Data>::TYPE, &[#(Self::#variants as i64),*]);
        fn encode(&self, words: &mut __km::Words) { __km::Data::encode(&(*self as #repr), words) }
        fn decode(words: &mut __km::Reader<'_>) -> Self {
            let value = <#repr as __km::Data>::decode(words);
            [#(Self::#variants),*].into_iter().find(|variant| *variant as #repr == value).unwrap_or(Self::#first)
        }
    })
}
