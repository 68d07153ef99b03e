use kernmill::prelude::*;

#[kernel]
fn k(#[constant] taps: &[f32], x: &mut [f32]) {
    x[0] = taps[0];
}

fn main() {}
