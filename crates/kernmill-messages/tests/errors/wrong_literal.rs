use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [f32]) {
    x[0] = 1;
}

fn main() {}
