use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [bool]) {
    x[0] = thread::index() == usize::MAX;
}

fn main() {}
