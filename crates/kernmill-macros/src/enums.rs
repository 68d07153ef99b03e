//! What `#[device]` and `#[derive(Element)]` tell the compiler of an enum: its variants, and how a value is written
//! down.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::*;

use crate::body::member_name;
use crate::element::representation;
use crate::{derives, marking, structs};

const INTEGERS: [&str; 10] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "usize", "isize"];

/// How the host lays an enum out.
pub struct Repr {
    pub integer: Option<Ident>,
    pub is_c: bool,
}

impl Repr {
    pub fn of(input: &DeriveInput) -> Self {
        let words = representation(input);
        let integer = words.iter().find(|word| INTEGERS.iter().any(|name| word == name)).cloned();
        Self { integer, is_c: words.iter().any(|word| word == "C") }
    }

    pub fn has_layout(&self) -> bool {
        self.is_c || self.integer.is_some()
    }

    /// The integer type of the tag, which for `repr(C)` is C's `int`.
    fn tag(&self) -> Ident {
        self.integer.clone().unwrap_or_else(|| format_ident!("i32"))
    }
}

/// `enum __Tag`, which has the same discriminants and no fields, so that `as` can read them.
pub fn tags(data: &DataEnum, repr: &Repr) -> TokenStream {
    let variants = data.variants.iter().map(|Variant { ident, discriminant, .. }| {
        let value = discriminant.iter().map(|(_, value)| value);
        quote!(#ident #(= #value)*)
    });
    let integer = repr.integer.iter();
    quote!(#(#[repr(#integer)])* enum __Tag { #(#variants),* })
}

/// A variant's discriminant, beside the item of [`tags`].
pub fn discriminant(variant: &Variant) -> TokenStream {
    let name = &variant.ident;
    quote!(__Tag::#name as i64)
}

/// A pattern for `variant`, and the names that it binds to its fields.
fn destructure(variant: &Variant) -> (TokenStream, Vec<Ident>) {
    let name = &variant.ident;
    let members = variant.fields.members();
    let bindings = Vec::from_iter((0..variant.fields.len()).map(|k| format_ident!("__field{k}")));
    (quote!(Self::#name { #(#members: #bindings),* }), bindings)
}

/// The impls by which kernels know an enum.
pub fn describe(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    if data.variants.is_empty() {
        return Err(Error::new(input.ident.span(), "an enum needs a variant to be used in a kernel"));
    }
    let fields = data.variants.iter().flat_map(|variant| &variant.fields);
    let variant_attrs = data.variants.iter().flat_map(|variant| &variant.attrs);
    let mut attrs = variant_attrs.chain(fields.flat_map(|field| &field.attrs));
    if let Some(cfg) = attrs.find(|attr| marking::applies(attr, "cfg")) {
        return Err(Error::new_spanned(cfg, "`#[cfg]` cannot be used inside a `#[device]` enum"));
    }
    let repr = Repr::of(input);
    let tags = tags(data, &repr);
    let definition = definition(input, data, &repr);
    let data_impl = data_impl(input, data, &repr);
    let derived = derives::describe(input);
    let name = &input.ident;
    let quiet = crate::twin::quiet();
    let (parameters, arguments, clause) = input.generics.split_for_impl();
    let names = data.variants.iter().map(|variant| &variant.ident);
    let numbers = 0..data.variants.len();
    let discriminants = data.variants.iter().map(discriminant);
    let assert_tags_fit = repr.integer.is_none().then(|| {
        quote!(#(::core::assert!(
            #discriminants == #discriminants as i32 as i64,
            "an enum with such large discriminants needs `#[repr(i64)]` to be used in a kernel",
        );)*)
    });
    Ok(quote! {
        #quiet
        const _: () = {
            use ::kernmill::__private as __km;
            #tags
            #assert_tags_fit
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __km::enums::MarkedEnum for #name #arguments #clause {
                const DEFINITION: &'static __km::enums::Definition = &#definition;
                fn variant(&self) -> usize {
                    match self { #(Self::#names { .. } => #numbers),* }
                }
            }
            #data_impl
            #derived
        };
    })
}

fn definition(input: &DeriveInput, data: &DataEnum, repr: &Repr) -> TokenStream {
    let variants = data.variants.iter().map(|variant| {
        let name = variant.ident.unraw().to_string();
        let discriminant = discriminant(variant);
        let fields = variant.fields.members().map(|member| member_name(&member));
        quote!(__km::enums::Variant { name: #name, discriminant: #discriminant, fields: &[#(#fields),*] })
    });
    let names = data.variants.iter().map(|variant| &variant.ident);
    // With no fields, every pair of values can be tried.
    let has_plain_equality = match data.variants.iter().all(|variant| variant.fields.is_empty()) {
        true => quote!(!(&__km::Probe::<Self>::new()).has_own_equality(&[#(Self::#names {}),*])),
        false => quote!(false),
    };
    let name = input.ident.unraw().to_string();
    let tag = repr.tag();
    let impls = derives::impls(&quote!(__km::Probe::<Self>::new()));
    quote!(__km::enums::Definition {
        name: #name,
        tag: <#tag as __km::Data>::TYPE.scalar(),
        variants: &[#(#variants),*],
        impls: || {
            use __km::fallbacks::*;
            let mut impls = #impls;
            impls.derives.partial_eq |= #has_plain_equality;
            impls
        },
    })
}

fn data_impl(input: &DeriveInput, data: &DataEnum, repr: &Repr) -> TokenStream {
    let fields = || data.variants.iter().flat_map(|variant| &variant.fields);
    let types = Vec::from_iter(fields().map(|field| &field.ty));
    let generics = structs::data_generics(input, fields());
    let name = &input.ident;
    let (parameters, arguments, clause) = generics.split_for_impl();

    let tag = repr.tag();
    let in_union = if repr.is_c { &types[..] } else { &[] };
    let start = quote!(__km::enums::start_of_union(
        ::core::mem::size_of::<#tag>(),
        &[#(::core::mem::align_of::<#in_union>()),*],
    ));
    let payloads = data.variants.iter().map(|variant| payload(variant, &start));
    let size = if repr.has_layout() { quote!(::core::mem::size_of::<Self>()) } else { quote!(0) };

    let encoded = data.variants.iter().map(|variant| {
        let (pattern, fields) = destructure(variant);
        quote!(#pattern => { #(__km::Data::encode(#fields, words);)* })
    });
    let last = data.variants.len() - 1;
    let decoded = data.variants.iter().enumerate().map(|(k, Variant { ident, fields, .. })| {
        let number = if k == last { quote!(_) } else { quote!(#k) };
        let members = fields.members();
        quote!(#number => Self::#ident { #(#members: __km::Data::decode(&mut payload)),* })
    });
    quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters __km::Data for #name #arguments #clause {
            const TYPE: __km::Type = __km::Type::Enum(&__km::Enum {
                definition: <Self as __km::enums::MarkedEnum>::DEFINITION,
                payloads: &[#(#payloads),*],
                size: #size,
            });
            fn encode(&self, words: &mut __km::Words) {
                let variant = __km::enums::MarkedEnum::variant(self);
                __km::enums::encode_variant(&<Self as __km::Data>::TYPE, variant, words, &|words| {
                    match self { #(#encoded)* }
                });
            }
            fn decode(words: &mut __km::Reader<'_>) -> Self {
                let (variant, mut payload) = __km::enums::decode_variant(&<Self as __km::Data>::TYPE, words);
                match variant { #(#decoded),* }
            }
        }
    }
}

/// A variant's fields, which follow each other from the offset `start`. `offset_of!` cannot yet look into an enum.
fn payload(variant: &Variant, start: &TokenStream) -> TokenStream {
    let types = Vec::from_iter(variant.fields.iter().map(|field| &field.ty));
    let fields = variant.fields.members().enumerate().map(|(k, member)| {
        let name = member_name(&member);
        let ty = types[k];
        let so_far = &types[..=k];
        quote!(__km::Field {
            name: #name,
            offset: __km::enums::offset_of_last(
                #start,
                &[#([::core::mem::size_of::<#so_far>(), ::core::mem::align_of::<#so_far>()]),*],
            ),
            ty: <#ty as __km::Data>::TYPE,
        })
    });
    quote!(&[#(#fields),*])
}
