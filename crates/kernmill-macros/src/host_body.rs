//! The few changes that the body of a marked function needs before rustc compiles it for the host.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::*;

use crate::body;

/// Takes out `#[unroll]`, and lets `thread::index()` mean ours even under a `use std::thread;`.
pub fn prepare(block: &mut Block) {
    let mut visitor = StripUnroll { thread_functions: vec![] };
    visitor.visit_block_mut(block);
    if visitor.thread_functions.is_empty() {
        return;
    }
    let checks = visitor.thread_functions.iter().map(assert_is_ours);
    let statements = &block.stmts;
    *block = parse_quote!({
        #(#checks)*
        {
            use ::kernmill::thread;
            #(#statements)*
        }
    });
}

struct StripUnroll {
    /// Each `thread::f` that it has come across.
    thread_functions: Vec<Path>,
}

impl VisitMut for StripUnroll {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::ForLoop(ExprForLoop { attrs, .. })
            | Expr::While(ExprWhile { attrs, .. })
            | Expr::Loop(ExprLoop { attrs, .. }) => attrs.retain(|attr| !attr.path().is_ident("unroll")),
            Expr::Path(path) if body::is_thread_function(&path.path) => {
                self.thread_functions.push(path.path.clone());
            }
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }
}

/// An item that fails to compile if the `thread` of `thread::f` is the user's own module and has an `f`, since its
/// innermost import is then ambiguous. It also keeps the user's import of `thread` from being reported as unused.
fn assert_is_ours(path: &Path) -> TokenStream {
    let thread = &path.segments[0].ident;
    let name = &path.segments[1].ident;
    quote!(#[allow(unused_imports, clippy::wildcard_imports)] const _: () = {
        use ::kernmill::thread::#name;
        {
            // Twice, since rustc looks past the first for a variable of this name, which it cannot import.
            use ::kernmill::thread::#name;
            {
                use #thread::*;
                use #name as _;
            }
        }
    };)
}
