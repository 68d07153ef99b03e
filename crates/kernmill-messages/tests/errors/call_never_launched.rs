use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [f32]) {
    x[0] = 1.0;
}

#[deny(unused_must_use)]
pub fn call(x: &mut Slice<f32>) {
    k(x);
}

fn main() {}
