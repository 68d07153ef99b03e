use kernmill::prelude::*;

#[kernel(threads = 64)]
fn k(x: &mut [f32]) {
    x[0] = 1.0;
}

pub fn call(x: &mut Slice<f32>) -> kernmill::Result<()> {
    k(x).launch(1)
}

fn main() {}
