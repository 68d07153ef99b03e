//! Keeping a macro's `$e` in one piece.
//!
//! It arrives in an invisible group, which rustc ignores in our output: `$e * 2` would become `1 + 2 * 2`. So all
//! that we parse comes through here, and gets real parentheses.

use syn::visit_mut::{self, VisitMut};
use syn::*;

struct Parenthesise;

impl VisitMut for Parenthesise {
    fn visit_attribute_mut(&mut self, _: &mut Attribute) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(ExprGroup { attrs, group_token, expr: inner }) = expr
            && can_come_apart(inner)
        {
            let attrs = std::mem::take(attrs);
            let paren_token = token::Paren(group_token.span);
            *expr = Expr::Paren(ExprParen { attrs, paren_token, expr: inner.clone() });
        }
    }
}

/// Some of the others may stand where parentheses may not, as a generic argument or in a pattern.
fn can_come_apart(expr: &Expr) -> bool {
    use Expr::*;
    match expr {
        Lit(literal) => quote::quote!(#literal).to_string().starts_with('-'),
        Assign(_) | Binary(_) | Break(_) | Cast(_) | Closure(_) | Field(_) | Range(_) | Reference(_)
        | Return(_) | Struct(_) | Unary(_) => true,
        _ => false,
    }
}

pub fn expr(mut expr: Expr) -> Expr {
    Parenthesise.visit_expr_mut(&mut expr);
    expr
}

pub fn item(mut item: Item) -> Item {
    Parenthesise.visit_item_mut(&mut item);
    item
}

pub fn derive_input(mut input: DeriveInput) -> DeriveInput {
    Parenthesise.visit_derive_input_mut(&mut input);
    input
}
