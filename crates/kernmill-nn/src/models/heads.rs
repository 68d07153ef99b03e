//! Between a projection's `[batch, tokens, width]` and attention's `[batch, heads, tokens, size]`. Neither way takes a copy.

use kernmill::prelude::*;

/// Cuts a packed projection into heads of one size, and deals those out to `N` arrays, such as queries, keys and values. `heads` says how many each gets.
#[track_caller]
pub fn split_heads<T: Element, const N: usize>(x: &Array<T>, heads: [usize; N]) -> [Array<T>; N] {
    let total: usize = heads.iter().sum();
    let all = Array::operation("split_heads", x, || match *x.shape() {
        [batch, tokens, width] if total > 0 && width.is_multiple_of(total) => {
            Ok(x.reshape([batch, tokens, total, width / total]))
        }
        _ => Err(format!("it must be `[batch, tokens, width]`, with a width of {total} whole heads")),
    });
    let mut end = 0;
    heads.map(|count| {
        end += count;
        all.slice_axis(2, end - count..end).swap_axes(1, 2)
    })
}

/// Puts each token's heads side by side again.
#[track_caller]
pub fn merge_heads<T: Element>(x: &Array<T>) -> Array<T> {
    Array::operation("merge_heads", x, || match *x.shape() {
        [batch, heads, tokens, size] => Ok(x.swap_axes(1, 2).reshape([batch, tokens, heads * size])),
        _ => Err("it must be `[batch, heads, tokens, size]`".into()),
    })
}

/// The second axis of `tokens`, which must be `[batch, tokens]`.
pub fn token_count(tokens: &Array<u32>) -> Result<usize, String> {
    match *tokens.shape() {
        [_, count] => Ok(count),
        _ => Err("the tokens must be `[batch, tokens]`".into()),
    }
}
