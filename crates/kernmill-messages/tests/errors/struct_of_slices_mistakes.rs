use kernmill::prelude::*;

struct Unmarked<'a> {
    x: &'a [f32],
}

#[kernel]
fn by_value(scene: Unmarked, out: &mut [f32]) {
    out[0] = scene.x[0];
}

#[kernel]
fn by_reference(scene: &Unmarked, out: &mut [f32]) {
    out[0] = scene.x[0];
}

#[derive(Arguments)]
struct Plain {
    x: f32,
}

#[derive(Arguments)]
struct Borrowing<'a> {
    x: &'a f32,
}

fn main() {}
