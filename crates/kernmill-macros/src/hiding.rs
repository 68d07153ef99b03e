//! An inherent method hides a trait's method of the same name from the host. If it is unmarked, it has no
//! twin to hide the trait's twin with, and a kernel would call the wrong one. So each impl of a trait says
//! which of its methods are hidden.
//!
//! Only the trait knows all of their names. It leaves a macro under its own name, which writes the test.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::*;

use crate::twin;

/// `Self::name` may be ambiguous with a trait of std.
const IN_THE_PRELUDE: &str = "add sub mul div rem neg not min max clamp clone eq ne lt le gt ge cmp default \
    from into try_from try_into next fmt hash borrow partial_cmp as_ref as_mut to_owned to_string";

/// The trait's method that answers. An unmarked impl lacks it, and would otherwise get the default's twin
/// for a method that it overrides.
pub fn question() -> TokenStream {
    quote!(fn this_impl_needs_the_device_attribute(__method: &str) -> bool where Self: Sized)
}

/// A `bool` expression, within the trait or an impl of it.
pub fn is_hidden(implemented: &impl ToTokens, method: &Ident) -> TokenStream {
    let name = method.to_string();
    quote!(<Self as #implemented>::this_impl_needs_the_device_attribute(#name))
}

fn marker(method: &Ident) -> Ident {
    format_ident!("{}__is_marked", method)
}

/// What a marked inherent impl has beside each method.
pub fn mark(method: &ImplItemFn) -> TokenStream {
    let (vis, marker, quiet) = (&method.vis, marker(&method.sig.ident), twin::quiet());
    let cfgs = method.attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    quote!(#(#cfgs)* #[doc(hidden)] #quiet #vis const #marker: bool = true;)
}

/// The macro that goes with a trait.
pub fn tests(definition: &ItemTrait) -> TokenStream {
    let methods: Vec<_> = definition
        .items
        .iter()
        .filter_map(|item| if let TraitItem::Fn(method) = item { Some(method) } else { None })
        .collect();
    let (alone, in_place) = (alone(&methods), methods.iter().filter_map(|method| in_place(method)));
    let (ItemTrait { vis, ident, .. }, quiet) = (definition, twin::quiet());
    // Exported macros share the crate's root, so the name must be unlike any other trait's.
    let place = BuildHasherDefault::<DefaultHasher>::new().hash_one(format!("{:?}", Span::call_site()));
    let own = format_ident!("__kernmill_{}_{:x}", ident, place);
    let export = matches!(vis, Visibility::Public(_)).then(|| quote!(#[macro_export]));
    quote! {
        #[doc(hidden)] #quiet #export
        macro_rules! #own {
            (alone $ty:ty) => { #alone };
            (in_place $asked:ident $this:ty, $implemented:path) => { match $asked { #(#in_place)* _ => false } };
        }
        #[doc(hidden)] #quiet
        #vis use #own as #ident;
    }
}

/// Looks each name up in a module where the one trait in scope is a fallback.
fn alone(methods: &[&TraitItemFn]) -> TokenStream {
    let names: Vec<_> = methods.iter().map(|method| &method.sig.ident).collect();
    let (markers, texts) = (names.iter().map(|name| marker(name)), names.iter().map(|name| name.to_string()));
    let cfgs = methods.iter().map(|method| cfgs(method));
    let (mut fallbacks, mut arms) = (TokenStream::new(), TokenStream::new());
    for (((name, marker), text), cfgs) in names.iter().zip(markers).zip(texts).zip(cfgs) {
        fallbacks.extend(quote!(#cfgs const #name: () = (); #cfgs const #marker: bool = false;));
        arms.extend(quote!(#cfgs #text => {
            // A marked one may be generic, and then cannot be named by itself.
            type Unmarked = <Unless<{ This::#marker }, This> as Named>::Is;
            ::core::any::type_name_of_val(&Unmarked::#name) != "()"
        }));
    }
    let quiet = twin::quiet();
    quote! {
        #quiet #[no_implicit_prelude]
        mod __alone {
            use ::kernmill::__private::{Named, Unless};
            pub(super) struct Key;
            type This = <Key as Named>::Is;
            #[doc(hidden)]
            trait Fallback { #fallbacks }
            impl<T: ?::core::marker::Sized> Fallback for T {}
            pub(super) fn is_hidden(method: &str) -> bool { match method { #arms _ => false } }
        }
        impl ::kernmill::__private::Named for __alone::Key { type Is = $ty; }
    }
}

/// A generic type cannot be named from another module. But two functions' types differ in name where one is
/// hidden.
fn in_place(method: &TraitItemFn) -> Option<TokenStream> {
    let (sig, name) = (&method.sig, &method.sig.ident);
    let generic = sig.generics.params.iter().any(|param| !matches!(param, GenericParam::Lifetime(_)))
        || sig.inputs.to_token_stream().to_string().contains("impl ");
    let bounded = sig.generics.where_clause.is_some();
    (!generic && !bounded && !IN_THE_PRELUDE.split_whitespace().any(|other| name == other)).then(|| {
        let [original, twin] = [name.clone(), twin::name(name)].map(|name| {
            quote!((::core::any::type_name_of_val(&<$this>::#name)
                != ::core::any::type_name_of_val(&<$this as $implemented>::#name)))
        });
        let (cfgs, text) = (cfgs(method), name.to_string());
        quote!(#cfgs #text => #original && !#twin,)
    })
}

fn cfgs(method: &TraitItemFn) -> TokenStream {
    method.attrs.iter().filter(|attr| attr.path().is_ident("cfg")).map(ToTokens::to_token_stream).collect()
}

/// An impl's answer to [`question`].
pub struct Answer {
    pub method: TokenStream,
    /// It can ever be yes.
    pub can_tell: bool,
    /// What the method needs outside the impl, within which the trait itself is in scope.
    pub outside: Option<TokenStream>,
}

pub fn answer(block: &ItemImpl, implemented: &Path, on_primitive: bool) -> Answer {
    let (ty, mut tests) = (&block.self_ty, implemented.clone());
    tests.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
    let text = ty.to_token_stream().to_string();
    let is_blanket = block.generics.type_params().any(|param| param.ident == text);
    let (generics, clause) = (&block.generics, &block.generics.where_clause);
    let is_unsized = matches!(crate::body::peel_type(ty), Type::Slice(_) | Type::TraitObject(_))
        || quote!(#generics #clause).to_string().contains("? Sized");
    let mut outside = None;
    let test = match () {
        _ if on_primitive || is_blanket || is_unsized => None,
        _ if block.generics.params.is_empty() && !text.contains(['&', '\'']) => {
            outside = Some(quote!(#tests! { alone #ty }));
            Some(quote!(__alone::is_hidden(__method)))
        }
        _ => implemented.get_ident().map(|name| quote!(#name!(in_place __method Self, #name))),
    };
    let (quiet, can_tell, test) = (twin::quiet(), test.is_some(), test.unwrap_or(quote!(false)));
    let method = quote!(#quiet fn this_impl_needs_the_device_attribute(__method: &str) -> bool { #test });
    Answer { method, can_tell, outside }
}
