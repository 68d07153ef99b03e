//! `#[device]`: where the twins of a function, an impl, a trait or a struct's derives go.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::*;

use crate::body::is_primitive;
use crate::twin::{self, Twin};
use crate::{grouping, hiding};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let fast_math = asks_for_fast_math(options)?;
    let mut item = grouping::item(parse2(item)?);
    let mut outside = None;
    let beside = match &mut item {
        Item::Fn(function) => function_twin(function, fast_math),
        Item::Impl(block) => impl_twins(block, fast_math, &mut outside),
        Item::Trait(definition) => trait_twins(definition, fast_math),
        Item::Struct(definition) => crate::derived::twins(definition),
        other => Err(Error::new_spanned(
            other,
            "`#[device]` goes on a `fn`, an `impl` block, a `trait` or a `struct`",
        )),
    };
    // The item stays even when it is refused, so that its users get no errors of their own.
    let beside = beside.unwrap_or_else(Error::into_compile_error);
    // Kernels call the twins, so rustc would take the originals for dead code.
    let all = quote!(#[allow(dead_code)] #item #beside);
    Ok(outside.map_or(all.clone(), |outside| quote!(const _: () = { #outside #all };)))
}

/// Parses the options of `#[device(..)]`, of which there is one.
pub fn asks_for_fast_math(options: TokenStream) -> Result<bool> {
    match parse2::<Option<Ident>>(options.clone()) {
        Ok(None) => Ok(false),
        Ok(Some(option)) if option == "fast_math" => Ok(true),
        _ => Err(Error::new_spanned(options, "the only option is `fast_math`")),
    }
}

/// A function's twin lives in a type of the same name, which follows the function through `use`.
fn function_twin(function: &mut ItemFn, fast_math: bool) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block } = function;
    if sig.receiver().is_some() {
        return Err(Error::new(sig.ident.span(), "put `#[device]` on the `impl` block, not on its method"));
    }
    let twin =
        Twin { name: format_ident!("twin"), fast_math, ..Twin::new(sig, attrs, Some(block)) }.expand(vis)?;
    twin::real_body(block);
    let (name, quiet) = (&sig.ident, twin::quiet());
    Ok(quote!(#[doc(hidden)] #quiet #vis enum #name {} impl #name { #twin }))
}

/// `outside` takes items that the impl needs and nothing else should see.
fn impl_twins(
    block: &mut ItemImpl,
    fast_math: bool,
    outside: &mut Option<TokenStream>,
) -> Result<TokenStream> {
    let implemented = block.trait_.as_ref().map(|(_, path, _)| path.clone());
    let std_trait = implemented.as_ref().map(twin_trait).transpose()?.flatten();
    let user_trait = implemented.as_ref().filter(|_| std_trait.is_none());
    let bounds = twin::twin_bounds(&block.generics);
    let on_primitive = matches!(crate::body::peel_type(&block.self_ty), Type::Path(ty)
        if ty.path.get_ident().is_some_and(is_primitive));
    let answer = user_trait.map(|path| hiding::answer(block, path, on_primitive));

    let mut twins = TokenStream::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let name = &method.sig.ident;
        if std_trait.is_some() && ["ne", "lt", "le", "gt", "ge"].iter().any(|provided| name == provided) {
            let message = format!("kernels take `{name}` from `eq` or `partial_cmp`: remove this method");
            return Err(Error::new(name.span(), message));
        }
        let mut twin = Twin::new(&method.sig, &method.attrs, Some(&method.block));
        twin.on_primitive = on_primitive;
        twin.fast_math = fast_math;
        if implemented.is_none() {
            twin.bounds = bounds.clone();
            twins.extend(hiding::mark(method));
        }
        if let (Some(path), Some(hiding::Answer { can_tell: true, .. })) = (user_trait, &answer) {
            twin.shadowed = Some(hiding::is_hidden(path, &method.sig.ident));
        }
        twins.extend(twin.expand(&method.vis)?);
        twin::real_body(&mut method.block);
    }

    if let Some(twin_trait) = std_trait {
        let mut generics = block.generics.clone();
        generics.make_where_clause().predicates.extend(bounds);
        let ((parameters, _, clause), ty) = (generics.split_for_impl(), &block.self_ty);
        return Ok(quote!(impl #parameters #twin_trait for #ty #clause { #twins }));
    }
    if let Some(answer) = answer {
        block.generics.make_where_clause().predicates.extend(bounds);
        twins.extend(answer.method);
        *outside = answer.outside;
    }
    block.items.push(ImplItem::Verbatim(twins));
    Ok(TokenStream::new())
}

/// The trait of the library that takes the twins of an impl of `path`, if it is one of std's.
fn twin_trait(path: &Path) -> Result<Option<Path>> {
    let Some(last) = path.segments.last() else { return Ok(None) };
    match &*last.ident.to_string() {
        "PartialEq" | "PartialOrd" => Ok(Some(parse_quote!(::kernmill::__private::operators::#last))),
        "Clone" | "Ord" | "Eq" | "Sum" | "Product" | "TryFrom" | "Display" | "Debug" => {
            Err(Error::new_spanned(
                path,
                format!(
                    "kernels cannot call an impl of `{}`: remove `#[device]`, and write a method for them",
                    last.ident
                ),
            ))
        }
        name @ ("Drop" | "Deref" | "DerefMut" | "Index" | "IndexMut" | "Iterator" | "IntoIterator") => Err(
            Error::new_spanned(path, format!("`{name}` cannot be used in a kernel: write a method instead")),
        ),
        _ => Ok(twin::std_trait(path)),
    }
}

fn trait_twins(definition: &mut ItemTrait, fast_math: bool) -> Result<TokenStream> {
    let (name, (_, generics, _)) = (&definition.ident, definition.generics.split_for_impl());
    let (itself, mut twins) = (quote!(#name #generics), TokenStream::new());
    for item in &mut definition.items {
        if let TraitItem::Type(associated) = item {
            twin::add_std_bounds(&mut associated.bounds);
        }
        let TraitItem::Fn(method) = item else { continue };
        let mut twin = Twin::new(&method.sig, &method.attrs, method.default.as_ref());
        twin.fast_math = fast_math;
        // This keeps the trait usable as `dyn`.
        twin.bounds.push(parse_quote!(Self: Sized));
        twin.bounds.extend(twin::twin_bounds(&definition.generics));
        twin.shadowed = Some(hiding::is_hidden(&itself, &method.sig.ident));
        twins.extend(twin.expand(&Visibility::Inherited)?);
        method.default.iter_mut().for_each(twin::real_body);
    }
    let (question, tests) = (hiding::question(), hiding::tests(definition));
    definition.items.push(TraitItem::Verbatim(quote!(#twins #[doc(hidden)] #question;)));
    twin::add_std_bounds(&mut definition.supertraits);
    Ok(tests)
}
