use kernmill::prelude::*;

#[kernel]
fn k(bins: &[Atomic<u8>]) {
    let _ = bins;
}

fn main() {}
