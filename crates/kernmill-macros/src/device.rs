//! `#[device]`: where the twins of a function, an impl or a trait go.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};

use syn::*;

use crate::body::is_primitive;
use crate::twin::{self, Twin};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[device]` takes no options"));
    }
    let mut item: Item = parse2(item)?;
    let beside = match &mut item {
        Item::Fn(function) => function_twin(function),
        Item::Impl(block) => impl_twins(block),
        Item::Trait(definition) => trait_twins(definition),
        Item::Struct(definition) => crate::derived::twins(definition),
        other => Err(Error::new_spanned(other, "`#[device]` goes on a `fn`, an `impl` block or a `trait`")),
    };
    // The item stays even when it is refused, so that its users get no errors of their own.
    let beside = beside.unwrap_or_else(Error::into_compile_error);
    // Kernels call the twins, so rustc would take the originals for dead code.
    Ok(quote!(#[allow(dead_code)] #item #beside))
}

/// A function's twin lives in a type of the same name, which follows the function through `use`.
fn function_twin(function: &mut ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block } = function;
    if sig.receiver().is_some() {
        return Err(Error::new(sig.ident.span(), "put `#[device]` on the `impl` block, not on its method"));
    }
    let twin = Twin { name: format_ident!("twin"), ..Twin::new(sig, attrs, Some(block)) }.expand(vis)?;
    twin::real_body(block);
    let (name, quiet) = (&sig.ident, twin::quiet());
    Ok(quote!(#[doc(hidden)] #quiet #vis enum #name {} impl #name { #twin }))
}

fn impl_twins(block: &mut ItemImpl) -> Result<TokenStream> {
    let implemented = block.trait_.as_ref().map(|(_, path, _)| path.clone());
    let std_trait = implemented.as_ref().map(twin_trait).transpose()?.flatten();
    let user_trait = implemented.as_ref().filter(|_| std_trait.is_none());
    let bounds = twin::twin_bounds(&block.generics);
    let on_primitive = matches!(crate::body::peel_type(&block.self_ty), Type::Path(ty)
        if ty.path.get_ident().is_some_and(is_primitive));

    let self_ty = block.self_ty.to_token_stream().to_string();
    let is_blanket = block.generics.type_params().any(|param| param.ident == self_ty);

    let mut twins = TokenStream::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let mut twin = Twin::new(&method.sig, &method.attrs, Some(&method.block));
        twin.on_primitive = on_primitive;
        if implemented.is_none() {
            twin.bounds = bounds.clone();
        }
        twin.shadowed =
            user_trait.filter(|_| !on_primitive && !is_blanket).and_then(|path| shadowed(path, &method.sig));
        twins.extend(twin.expand(&method.vis)?);
        twin::real_body(&mut method.block);
    }

    if let Some(twin_trait) = std_trait {
        let mut generics = block.generics.clone();
        generics.make_where_clause().predicates.extend(bounds);
        let ((parameters, _, clause), ty) = (generics.split_for_impl(), &block.self_ty);
        return Ok(quote!(impl #parameters #twin_trait for #ty #clause { #twins }));
    }
    if user_trait.is_some() {
        block.generics.make_where_clause().predicates.extend(bounds);
        twins.extend(quote!(
            fn this_impl_needs_the_device_attribute() {}
        ));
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

/// An inherent method hides a trait's method of the same name from the host. If it is unmarked, it
/// has no twin to hide the trait's twin with. Two functions' types differ in name where one is hidden.
fn shadowed(implemented: &Path, sig: &Signature) -> Option<TokenStream> {
    // For these, `Self::name` may be ambiguous with a trait of std.
    const AMBIGUOUS: &str = "add sub mul div rem neg not min max clamp clone eq ne lt le gt ge cmp default \
        from into try_from try_into next fmt hash borrow partial_cmp as_ref as_mut to_owned to_string";
    let name = &sig.ident;
    let generic = sig.generics.params.iter().any(|param| !matches!(param, GenericParam::Lifetime(_)))
        || sig.inputs.to_token_stream().to_string().contains("impl ");
    let checkable = !generic
        && implemented.get_ident().is_some()
        && !AMBIGUOUS.split_whitespace().any(|other| name == other);
    checkable.then(|| {
        let [original, twin] = [name.clone(), twin::name(name)].map(|name| {
            quote!((::core::any::type_name_of_val(&Self::#name)
                != ::core::any::type_name_of_val(&<Self as #implemented>::#name)))
        });
        quote!(#original && !#twin)
    })
}

fn trait_twins(definition: &mut ItemTrait) -> Result<TokenStream> {
    let mut twins = TokenStream::new();
    for item in &mut definition.items {
        if let TraitItem::Type(associated) = item {
            twin::add_std_bounds(&mut associated.bounds);
        }
        let TraitItem::Fn(method) = item else { continue };
        let mut twin = Twin::new(&method.sig, &method.attrs, method.default.as_ref());
        // This keeps the trait usable as `dyn`.
        twin.bounds.push(parse_quote!(Self: Sized));
        twin.bounds.extend(twin::twin_bounds(&definition.generics));
        twins.extend(twin.expand(&Visibility::Inherited)?);
        method.default.iter_mut().for_each(twin::real_body);
    }
    // Without this, an unmarked impl that overrides a default method would get the default's twin.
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
