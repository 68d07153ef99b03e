use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [f32]) {
    let zeros = vec![0.0; 4];
    x[0] = zeros[0];
}

fn main() {}
