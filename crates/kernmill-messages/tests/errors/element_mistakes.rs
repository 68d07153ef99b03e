use kernmill::prelude::*;

#[derive(Clone, Copy, Element)]
struct NoRepr(f32);

#[derive(Clone, Copy, Element)]
enum WithoutRepr {
    Circle(f32),
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct WithIndex {
    index: usize,
}

fn main() {}
