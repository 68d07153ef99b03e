use kernmill::prelude::*;

enum Shape {
    Circle { radius: f32 },
}

#[kernel]
fn k(x: &mut [f32]) {
    let _shape = Shape::Circle { radius: x[0] };
}

fn main() {}
