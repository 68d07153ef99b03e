//! Where an expression starts.
//!
//! syn finds a span by printing the whole expression. Done at each level of a body, that takes quadratic time, in a macro
//! that cargo does not optimise.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::*;

/// The span of its first token.
pub fn of(expr: &Expr) -> Span {
    plainly(expr).unwrap_or_else(|| expr.span())
}

/// The same, if the expression is of a common kind and starts with no attribute.
pub fn plainly(expr: &Expr) -> Option<Span> {
    let (attrs, first) = match expr {
        Expr::Assign(ExprAssign { attrs, left: first, .. })
        | Expr::Binary(ExprBinary { attrs, left: first, .. })
        | Expr::Call(ExprCall { attrs, func: first, .. })
        | Expr::Cast(ExprCast { attrs, expr: first, .. })
        | Expr::Field(ExprField { attrs, base: first, .. })
        | Expr::Index(ExprIndex { attrs, expr: first, .. })
        | Expr::MethodCall(ExprMethodCall { attrs, receiver: first, .. }) => (attrs, plainly(first)?),
        Expr::ForLoop(ExprForLoop { attrs, label: None, for_token, .. }) => (attrs, for_token.span),
        Expr::If(ExprIf { attrs, if_token, .. }) => (attrs, if_token.span),
        Expr::Lit(ExprLit { attrs, lit }) => (attrs, lit.span()),
        Expr::Match(ExprMatch { attrs, match_token, .. }) => (attrs, match_token.span),
        Expr::Paren(ExprParen { attrs, paren_token, .. }) => (attrs, paren_token.span.join()),
        Expr::Path(ExprPath { attrs, qself: None, path: Path { leading_colon: None, segments } }) => {
            (attrs, segments.first()?.ident.span())
        }
        Expr::While(ExprWhile { attrs, label: None, while_token, .. }) => (attrs, while_token.span),
        _ => return None,
    };
    attrs.is_empty().then_some(first)
}
