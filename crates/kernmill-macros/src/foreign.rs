//! `#[foreign]`: twins for what another crate defines.
//!
//! ```text
//! #[foreign]                                   mod twins {
//! mod twins {                                      trait Methods0 { fn length__in_kernels(self) .. }    and its decoys
//!     impl Point { fn length(self) .. }            impl operators::Add<Self, Via> for Point { .. }
//!     impl Add for Point { .. }                    enum lerp {}   impl lerp { fn twin(..) .. }
//!     #[of(other::lerp)] fn lerp(..) ..            pub mod __methods, __decoys, __functions
//! }                                            }
//! ```
//!
//! A body that is marked `with = twins` imports those last three.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::*;

use crate::body::Options;
use crate::grouping;
use crate::library::{self, is_in_library};
use crate::std_traits::TwinTrait;
use crate::twin::{self, Twin};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(options, &item)?;
    match grouping::item(parse2(item)?) {
        Item::Mod(module) => expand_module(module, options),
        Item::Impl(block) if block.trait_.is_some() => operator(block, &options),
        other => Err(Error::new_spanned(
            other,
            "`#[foreign]` goes on a `mod`, or on an impl of one of std's traits",
        )),
    }
}

fn expand_module(module: ItemMod, mut options: Options) -> Result<TokenStream> {
    let ItemMod { attrs, vis, ident, content, .. } = module;
    let Some((_, items)) = content else {
        return Err(Error::new(ident.span(), "a `#[foreign]` module needs its items in braces"));
    };
    if !is_in_library() {
        options.with.push(parse_quote!(self));
    }
    let mut expanded = TokenStream::new();
    let mut traits = vec![];
    let mut functions = vec![];
    for item in items {
        expanded.extend(match item {
            Item::Impl(block) if is_marked(&block.attrs) => block.into_token_stream(),
            Item::Impl(block) if block.trait_.is_some() => operator(block, &options)?,
            Item::Impl(block) => {
                let name = traits.push_mut(format_ident!("Methods{}", traits.len()));
                methods(name, block, &options)?
            }
            Item::Fn(ref function)
                if let Some(original) = function.attrs.iter().find(|attr| attr.path().is_ident("of")) =>
            {
                functions.push(function.sig.ident.clone());
                free_function(function, &original.parse_args()?, &options)?
            }
            other => other.into_token_stream(),
        });
    }
    let decoys = traits.iter().map(|name| format_ident!("{name}Decoys"));
    let twin_names = functions.iter().map(twin::name);
    Ok(quote! {
        #(#attrs)*
        #[allow(unused_imports)]
        #vis mod #ident {
            #expanded
            #[doc(hidden)] pub mod __methods { #(pub use super::#traits as _;)* }
            #[doc(hidden)] pub mod __decoys { #(pub use super::#decoys::*;)* }
            #[doc(hidden)] pub mod __functions { #(pub use super::#functions as #twin_names;)* }
        }
    })
}

/// Whether it is the module's own code, which has a `#[device]`.
fn is_marked(attrs: &[Attribute]) -> bool {
    attrs.iter().any(|attr| attr.path().segments.last().is_some_and(|last| last.ident == "device"))
}

fn functions_of(block: &ItemImpl) -> Result<Vec<&ImplItemFn>> {
    let items = block.items.iter().filter(|item| !matches!(item, ImplItem::Type(_)));
    items
        .map(|item| match item {
            ImplItem::Fn(function) => Ok(function),
            other => Err(Error::new_spanned(other, "only functions need device versions")),
        })
        .collect()
}

/// An impl of one of std's traits.
fn operator(block: ItemImpl, options: &Options) -> Result<TokenStream> {
    let (_, path, _) = block.trait_.as_ref().expect("it implements a trait");
    let Some(twin_trait) = TwinTrait::of_impl(path)? else {
        return Err(Error::new_spanned(
            path,
            "`#[foreign]` can supply only std's traits, and inherent methods",
        ));
    };
    let mut twins = TokenStream::new();
    for ImplItemFn { attrs, sig, block, .. } in functions_of(&block)? {
        let Some(name) = twin_trait.name_for(&sig.ident)? else { continue };
        let twin =
            Twin { name, is_foreign: true, options: options.clone(), ..Twin::new(sig, attrs, Some(block)) };
        twins.extend(twin.expand(&Visibility::Inherited)?);
    }

    let ty = &block.self_ty;
    let mut generics = block.generics.clone();
    let mut bounds = twin::twin_bounds(&Generics { where_clause: None, ..generics.clone() });
    if generics.where_clause.is_none() && !generics.params.is_empty() {
        // A generic impl holds wherever the real one does.
        let original = twin_trait.original();
        bounds.push(parse_quote!(Self: #original));
    }
    generics.make_where_clause().predicates.extend(bounds);
    let (parameters, _, clause) = generics.split_for_impl();
    let via = Ident::new("__Via", Span::call_site());
    let implemented = if is_in_library() { twin_trait.path } else { twin_trait.via(&via)? };
    let quiet = twin::quiet();
    Ok(quote!(#quiet const _: () = {
        pub struct #via;
        #[diagnostic::do_not_recommend]
        impl #parameters #implemented for #ty #clause { #twins }
    };))
}

/// An inherent `impl` block, which becomes the trait `name`.
fn methods(name: &Ident, mut block: ItemImpl, options: &Options) -> Result<TokenStream> {
    let target = (*block.self_ty).clone();
    SpellOutSelf(&target).visit_item_impl_mut(&mut block);
    let methods = functions_of(&block)?
        .into_iter()
        .map(|ImplItemFn { attrs, sig, block, .. }| quote!(#(#attrs)* #sig #block));
    let ItemImpl { attrs, generics, .. } = &block;
    let clause = &generics.where_clause;
    library::methods(
        &target,
        parse_quote!(#(#attrs)* pub trait #name #generics #clause { #(#methods)* }),
        options,
    )
}

/// Puts the type in place of `Self`, which in the trait would mean any implementor.
struct SpellOutSelf<'a>(&'a Type);

impl VisitMut for SpellOutSelf<'_> {
    fn visit_receiver_mut(&mut self, _: &mut Receiver) {}

    fn visit_path_mut(&mut self, path: &mut Path) {
        visit_mut::visit_path_mut(self, path);
        let Type::Path(TypePath { qself: None, path: target }) = crate::body::peel_type(self.0) else {
            return;
        };
        if path.segments[0].ident == "Self" {
            let mut spelt = target.clone();
            for segment in &mut spelt.segments {
                if let PathArguments::AngleBracketed(list) = &mut segment.arguments {
                    list.colon2_token = Some(Default::default());
                }
            }
            spelt.segments.extend(path.segments.iter().skip(1).cloned());
            *path = spelt;
        }
    }
}

fn free_function(function: &ItemFn, original: &Path, options: &Options) -> Result<TokenStream> {
    let ItemFn { attrs, sig, block, .. } = function;
    let twin = Twin {
        name: format_ident!("twin"),
        is_foreign: true,
        original: Some(original.to_token_stream()),
        options: options.clone(),
        ..Twin::new(sig, attrs, Some(block))
    };
    let twin = twin.expand(&parse_quote!(pub))?;
    let name = &sig.ident;
    let quiet = twin::quiet();
    Ok(quote!(#[doc(hidden)] #quiet pub enum #name {} impl #name { #twin }))
}
