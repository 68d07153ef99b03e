//! Which of std's traits a type derives. No trait tells, and a macro is not shown the attributes above it, so this also reads
//! them in the source file. When it cannot, the answer is no.

use proc_macro::Span;
use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::*;

use crate::body::member_name;
use crate::marking;

/// The derives that the macro is shown, which are those below it.
pub fn below(input: &DeriveInput) -> Vec<Path> {
    let lists = input.attrs.iter().filter(|attr| attr.path().is_ident("derive"));
    let parse = |attr: &Attribute| attr.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated).ok();
    lists.filter_map(parse).flatten().collect()
}

/// The impl of `Derived`, for the item that is being expanded.
pub fn describe(input: &DeriveInput) -> TokenStream {
    let all = [below(input), in_source().unwrap_or_default()].concat();
    let find = |name: &str| {
        all.iter().find(|path| {
            let is_of_std =
                path.segments.len() == 1 || ["std", "core"].iter().any(|root| path.segments[0].ident == root);
            is_of_std && path.segments.last().is_some_and(|last| last.ident == name)
        })
    };
    let found = ["Clone", "PartialEq", "PartialOrd", "Ord"].map(find);
    let are_stds = found.iter().flatten().map(|path| marking::assert_is_stds(path, false));
    let [clone, partial_eq, partial_ord, ord] = found.map(|path| path.is_some());
    let fields = match &input.data {
        Data::Struct(data) => data.fields.members().map(|member| member_name(&member)).collect(),
        _ => vec![],
    };
    let name = &input.ident;
    let (parameters, arguments, clause) = input.generics.split_for_impl();
    quote! {
        #(#are_stds)*
        #[automatically_derived]
        impl #parameters __km::Derived for #name #arguments #clause {
            const DERIVES: __km::Derives = __km::Derives {
                clone: #clone,
                partial_eq: #partial_eq,
                partial_ord: #partial_ord,
                ord: #ord,
                fields: &[#(#fields),*],
            };
        }
    }
}

/// An expression for the `Impls` of the type of `probe`, where the fallbacks are in scope.
pub fn impls(probe: &TokenStream) -> TokenStream {
    quote!(__km::Impls {
        type_id: #probe.type_id(),
        derefs: (&#probe).derefs(),
        is_collection: (&#probe).is_collection(),
        derives: (&#probe).derives(),
        eq: (&#probe).marked_eq(),
        partial_cmp: (&#probe).marked_partial_cmp(),
        cmp: (&#probe).marked_cmp(),
        clone: (&#probe).marked_clone(),
        next: (&#probe).marked_next(),
        next_back: (&#probe).marked_next_back(),
    })
}

fn in_source() -> Option<Vec<Path>> {
    let text: String = attributes(Span::call_site())?.split_whitespace().collect();
    let lists = text.split("#[derive(").skip(1).filter_map(|rest| rest.split(')').next());
    Some(lists.flat_map(|list| list.split(',')).filter_map(|path| parse_str(path).ok()).collect())
}

/// The text around `derive`, from the end of the item before to the fields of this one, without comments.
fn attributes(derive: Span) -> Option<String> {
    let source = std::fs::read_to_string(derive.local_file()?).ok()?;
    let lines: Vec<_> = source.lines().map(|line| line.split("//").next().unwrap_or(line)).collect();
    let (above, rest) = lines.split_at_checked(derive.line().checked_sub(1)?)?;
    let (own, below) = rest.split_first()?;
    let (left, right) = own.split_at(own.char_indices().nth(derive.column().checked_sub(1)?)?.0);
    let before = above.join("\n") + "\n" + left;
    let after = right.to_string() + "\n" + &below.join("\n");
    let text = [before.rsplit([';', '{', '}']).next()?, after.split([';', '{', '}']).next()?].concat();
    // A derive may have been commented out.
    (!text.contains("/*") && !text.contains("*/")).then_some(text)
}
