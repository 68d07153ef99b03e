use kernmill::prelude::*;

#[derive(Clone, Copy)]
struct Body(f32);

#[kernel]
fn k(x: &mut [Body]) {
    x[0].0 = 1.0;
}

fn main() {}
