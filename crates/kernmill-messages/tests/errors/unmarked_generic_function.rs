use kernmill::prelude::*;

fn one<T: Number>() -> T {
    T::ONE
}

#[kernel]
fn k(x: &mut [f32]) {
    x[0] = one::<f32>();
}

fn main() {}
