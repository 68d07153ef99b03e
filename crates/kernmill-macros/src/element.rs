//! `#[derive(Element)]`: a type's layout, as the compiler reads it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use crate::derived_clone;
use crate::enums::{self, Repr};

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let unbounded = crate::grouping::derive_input(parse2(item)?);
    let mut input = unbounded.clone();
    input.generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::kernmill::Element)));
    let name = &input.ident;
    let (parameters, arguments, clause) = input.generics.split_for_impl();
    // Unless told otherwise, rustc offers every derived type as a remedy, the library's private ones too.
    let description = match &input.data {
        Data::Struct(data) => {
            let body = structure(&input, &data.fields)?;
            quote! {
                #[automatically_derived]
                #[diagnostic::do_not_recommend]
                impl #parameters __km::Data for #name #arguments #clause { #body }
                #[automatically_derived]
                impl #parameters __km::Derived for #name #arguments #clause {}
            }
        }
        Data::Enum(data) => {
            let requirements = enum_requirements(&input, data)?;
            // A `#[device]` that comes after this derive does not see it, and describes the enum itself.
            let is_device =
                |attr: &Attribute| attr.path().segments.last().is_some_and(|last| last.ident == "device");
            let is_described = input.attrs.iter().any(is_device);
            let description = (!is_described).then(|| enums::describe(&unbounded, data)).transpose()?;
            quote!(#requirements #description)
        }
        Data::Union(data) => return Err(Error::new(data.union_token.span, "a union cannot be an `Element`")),
    };
    Ok(quote! {
        const _: () = {
            use ::kernmill::__private as __km;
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
    let name = input.ident.to_string();
    let derives_clone = derived_clone::is_derived();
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
    let types = data.variants.iter().flat_map(|variant| &variant.fields).map(|field| &field.ty);
    let elements = types.map(|ty| quote_spanned!(ty.span()=> __km::element_type::<#ty>();));
    let (parameters, _, clause) = input.generics.split_for_impl();
    let quiet = crate::twin::quiet();
    Ok(quote! {
        #quiet
        const _: () = {
            #tags
            ::core::assert!(
                false #(|| #discriminants == 0)*,
                "an enum that is an `Element` needs a variant that is 0, since buffers start zeroed",
            );
            fn fields_are_elements #parameters () #clause { #(#elements)* }
        };
    })
}
