use kernmill::prelude::*;

#[device]
fn give_up() -> ! {
    panic!()
}

fn main() {}
