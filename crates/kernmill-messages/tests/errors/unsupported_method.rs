use kernmill::prelude::*;

#[device]
fn above(x: f32) -> f32 {
    x.next_up()
}

#[device]
fn peeked(x: u32) -> usize {
    (0..x).peekable().count()
}

fn main() {}
