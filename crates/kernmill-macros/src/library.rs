//! `#[twins(Type)]`, with which the library writes std's methods in the kernel language.
//!
//! It goes on a trait. Each method is replaced by its twin, in whose body `self` is a `Type`, and
//! the trait is implemented for `Type`. A method with no body is built into the compiler.
//! `#[twins(Type, fast_math)]` means what it does for `#[device]`.
//!
//! | Attribute | Meaning |
//! |---|---|
//! | `#[on_host(T: Bound)]`, on the trait or a method | The original exists only where this holds. |
//! | `#[built_in(Family)]`, on the trait or a method | A method with no body is the intrinsic of its name in that family. `Family::Member` names another. |
//! | `#[typed]`, on such a method | The compiler is told its result's type. |
//! | `#[of_trait(Tag)]`, on the trait | The originals are a trait's, which users' types may implement. |
//! | `#[found_on(Type)]`, on the trait | It is implemented for this type in place of the target, and has no decoys. |
//! | `#[decoys_for(T: Bound)]`, on the trait | Its decoys have these generics in place of its own. |
//! | `#[library_only]`, on the trait | It has no originals, and only other twins can call it. |

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::*;

use crate::body::Options;
use crate::twin::{self, Twin};
use crate::{decoys, marking};

const ATTRIBUTES: [&str; 6] = ["on_host", "decoys_for", "built_in", "of_trait", "found_on", "library_only"];

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let parser = |input: ParseStream| {
        let target = input.parse::<Type>()?;
        input.parse::<Option<Token![,]>>()?;
        Ok((target, Options::parse(input.parse()?, &TokenStream::new())?))
    };
    let (target, options) = parser.parse2(options)?;
    methods(&target, parse2(item)?, &options)
}

/// The twins and the decoys of the methods of `target` that `definition` has.
pub fn methods(target: &Type, definition: ItemTrait, options: &Options) -> Result<TokenStream> {
    let attribute = |name: &str| definition.attrs.iter().find(|attr| attr.path().is_ident(name));
    let found_on = attribute("found_on").map(Attribute::parse_args::<Type>).transpose()?;
    let of_trait = attribute("of_trait").map(Attribute::parse_args::<Ident>).transpose()?;
    let family = attribute("built_in").cloned();
    let has_decoys = attribute("library_only").is_none() && found_on.is_none();
    let decoys = has_decoys.then(|| decoys::module(target, &definition)).transpose()?;
    let ItemTrait { mut attrs, vis, ident, generics, supertraits, items, .. } = definition;
    attrs.retain(|attr| !ATTRIBUTES.iter().any(|name| attr.path().is_ident(name)));
    let quiet = twin::quiet();
    let mut twins = TokenStream::new();
    for item in &items {
        let TraitItem::Fn(method) = item else { return Err(Error::new_spanned(item, "expected a method")) };
        let mut sig = method.sig.clone();
        let bound = match sig.inputs.first_mut() {
            Some(FnArg::Receiver(Receiver { reference: Some((_, lifetime)), .. })) => {
                *lifetime = Some(parse_quote!('this));
                sig.generics.params.insert(0, parse_quote!('this));
                parse_quote!(#target: 'this)
            }
            _ => parse_quote!(Self: Sized),
        };
        let mut twin = Twin::new(&sig, &method.attrs, method.default.as_ref());
        twin.bounds.push(bound);
        twin.options = options.clone();
        twin.receiver = Some(target.to_token_stream());
        twin.is_foreign = true;
        twin.of_trait = of_trait.clone();
        // The library's twins are generic over many types, and are known by their crate instead.
        let name = &sig.ident;
        twin.original = (!is_in_library()).then(|| quote!(<#target>::#name));
        twins.extend(match (&method.default, &method.sig.output) {
            (Some(_), _) => twin.expand(&Visibility::Inherited)?,
            (None, _) => {
                let own = method.attrs.iter().find(|attr| attr.path().is_ident("built_in"));
                let Some(family) = own.or(family.as_ref()) else {
                    return Err(Error::new_spanned(
                        method,
                        "a method with no body needs `#[built_in(Family)]`",
                    ));
                };
                let sig = twin.signature(intrinsic(method, &family.parse_args()?));
                quote!(#quiet #sig { ::kernmill::__private::never() })
            }
        });
    }
    let (parameters, arguments, clause) = generics.split_for_impl();
    let implementor = found_on.as_ref().unwrap_or(target);
    Ok(quote! {
        #(#attrs)* #[doc(hidden)] #vis trait #ident #generics: #supertraits #clause { #twins }
        #[doc(hidden)] impl #parameters #ident #arguments for #implementor #clause {}
        #decoys
    })
}

/// Whether the crate that is being compiled is the one that has the traits of the twins.
pub fn is_in_library() -> bool {
    std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "kernmill-lang")
}

/// The type that describes `method`, as a member of `family` or as the member that `family` goes on to name.
fn intrinsic(method: &TraitItemFn, family: &Path) -> TokenStream {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let own_name: String = method.sig.ident.to_string().split('_').map(capitalised).collect();
    let member = family.segments.get(1).map_or(format_ident!("{own_name}"), |member| member.ident.clone());
    let family = &family.segments[0];
    let family = quote!(::kernmill::__private::intrinsic::#family);
    let noted = match &method.sig.output {
        ReturnType::Type(_, ty) if method.attrs.iter().any(|attr| attr.path().is_ident("typed")) => {
            quote!(::kernmill::__private::Typed<#ty>)
        }
        _ => quote!(()),
    };
    quote!(::kernmill::__private::BuiltIn<#family, { #family::#member as usize }, #noted>)
}

/// Marks a trait of the host's, whose methods are the intrinsics of their names on numbers.
pub fn built_in(item: TokenStream) -> Result<TokenStream> {
    let mut definition: ItemTrait = parse2(item)?;
    let quiet = twin::quiet();
    let mut twins = TokenStream::new();
    for item in &mut definition.items {
        let TraitItem::Fn(method) = item else { continue };
        let mut twin = Twin::new(&method.sig, &[], None);
        twin.bounds.push(parse_quote!(Self: Sized));
        let sig = twin.signature(intrinsic(method, &parse_quote!(Number)));
        twins.extend(quote!(#[doc(hidden)] #quiet #sig { ::kernmill::__private::never() }));
        marking::tag_method(&method.sig, &mut method.attrs);
    }
    definition.items.push(TraitItem::Verbatim(twins));
    Ok(definition.into_token_stream())
}
