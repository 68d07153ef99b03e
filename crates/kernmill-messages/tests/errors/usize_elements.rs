use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [usize]) {
    x[0] = 1;
}

fn main() {}
