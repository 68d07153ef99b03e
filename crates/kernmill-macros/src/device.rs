//! `#[device]`: where the twins of a function, an impl, a trait or a type's derives go.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::*;

use crate::body::{Options, is_primitive};
use crate::std_traits::TwinTrait;
use crate::twin::{self, Twin};
use crate::{grouping, host_body, marked_type, marking};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(options, &item)?;
    let mut item = grouping::item(parse2(item)?);
    let beside = match &mut item {
        Item::Fn(function) => function_twin(function, options),
        Item::Impl(block) => impl_twins(block, options),
        Item::Trait(definition) => trait_twins(definition, options),
        Item::Struct(definition) => marked_type::expand(&definition.clone().into()),
        Item::Enum(definition) => marked_type::expand(&definition.clone().into()),
        other => Err(Error::new_spanned(
            other,
            "`#[device]` goes on a `fn`, an `impl` block, a `trait`, a `struct` or an `enum`",
        )),
    };
    // The item stays even when it is refused, so that its users get no errors of their own.
    let beside = beside.unwrap_or_else(Error::into_compile_error);
    // Kernels call the twins, so rustc would take the originals for dead code.
    Ok(quote!(#[allow(dead_code, deprecated_in_future)] #item #beside))
}

/// A function's twin lives in a type of the same name, which follows the function through `use`.
fn function_twin(function: &mut ItemFn, options: Options) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block } = function;
    if sig.receiver().is_some() {
        return Err(Error::new(sig.ident.span(), "put `#[device]` on the `impl` block, not on its method"));
    }
    let name = &sig.ident;
    let original = Some(quote!(#name));
    let twin = Twin { name: format_ident!("twin"), original, options, ..Twin::new(sig, attrs, Some(block)) };
    let twin = twin.expand(vis)?;
    host_body::prepare(block);
    let quiet = twin::quiet();
    Ok(quote!(#[doc(hidden)] #quiet #vis enum #name {} impl #name { #twin }))
}

/// The twins join the block itself, except for a trait of std, whose twins need an impl of their own.
fn impl_twins(block: &mut ItemImpl, options: Options) -> Result<TokenStream> {
    let implemented = block.trait_.as_ref().map(|(_, path, _)| path.clone());
    let std_trait = implemented.as_ref().map(TwinTrait::of_impl).transpose()?.flatten();
    let bounds = twin::twin_bounds(&block.generics);
    let on_primitive = matches!(crate::body::peel_type(&block.self_ty), Type::Path(ty)
        if ty.path.get_ident().is_some_and(is_primitive));

    let mut twins = TokenStream::new();
    let mut refusals = TokenStream::new();
    for item in &mut block.items {
        // Elsewhere what a macro writes is merely unmarked. Here it could override a default, whose twin would be
        // called.
        if let (ImplItem::Macro(call), Some(_)) = (&item, &implemented) {
            let message = "kernels cannot see what a macro writes inside a trait's impl: \
                           write the items out, or let the macro write the whole `#[device] impl`";
            refusals.extend(Error::new_spanned(call, message).into_compile_error());
        }
        let ImplItem::Fn(method) = item else { continue };
        let name = match &std_trait {
            Some(std_trait) => std_trait.name_for(&method.sig.ident)?,
            None => Some(twin::name(&method.sig.ident)),
        };
        let Some(name) = name else { continue };
        let mut twin = Twin::new(&method.sig, &method.attrs, Some(&method.block));
        twin.name = name;
        twin.on_primitive = on_primitive;
        twin.options = options.clone();
        if implemented.is_none() {
            twin.bounds = bounds.clone();
        }
        twins.extend(twin.expand(&method.vis)?);
        host_body::prepare(&mut method.block);
        if implemented.is_none() {
            marking::tag_method(&method.sig, &mut method.attrs);
        }
    }

    if let (Some(path), Some(TwinTrait { path: twin_trait, .. })) = (&implemented, std_trait) {
        let mut generics = block.generics.clone();
        generics.make_where_clause().predicates.extend(bounds);
        let (parameters, _, clause) = generics.split_for_impl();
        let ty = &block.self_ty;
        let is_stds = marking::assert_is_stds(path, false);
        return Ok(quote!(#refusals #is_stds impl #parameters #twin_trait for #ty #clause { #twins }));
    }
    if implemented.is_some() {
        block.generics.make_where_clause().predicates.extend(bounds);
        twins.extend(quote!(
            fn this_impl_needs_the_device_attribute() {}
        ));
    }
    block.items.push(ImplItem::Verbatim(twins));
    Ok(refusals)
}

fn trait_twins(definition: &mut ItemTrait, options: Options) -> Result<TokenStream> {
    let mut twins = TokenStream::new();
    for item in &mut definition.items {
        if let TraitItem::Type(associated) = item {
            twin::add_std_bounds(&mut associated.bounds);
        }
        let TraitItem::Fn(method) = item else { continue };
        let mut twin = Twin::new(&method.sig, &method.attrs, method.default.as_ref());
        twin.options = options.clone();
        // This keeps the trait usable as `dyn`.
        twin.bounds.push(parse_quote!(Self: Sized));
        twin.bounds.extend(twin::twin_bounds(&definition.generics));
        twins.extend(twin.expand(&Visibility::Inherited)?);
        method.default.iter_mut().for_each(host_body::prepare);
        marking::tag_method(&method.sig, &mut method.attrs);
    }
    // An unmarked impl lacks this. It would otherwise get a default's twin for a method that it overrides.
    twins.extend(quote!(
        #[doc(hidden)]
        fn this_impl_needs_the_device_attribute()
        where
            Self: Sized;
    ));
    definition.items.push(TraitItem::Verbatim(twins));
    twin::add_std_bounds(&mut definition.supertraits);
    Ok(TokenStream::new())
}
