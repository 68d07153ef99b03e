use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [u64]) {
    x[0] = ((x[1] as u128) >> x[2]) as u64;
}

fn main() {}
