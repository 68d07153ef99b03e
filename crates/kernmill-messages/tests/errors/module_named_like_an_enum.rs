use kernmill::prelude::*;

#[device]
pub enum Side {
    Left { width: u32 },
    Right { width: u32 },
}

mod mirrored {
    #[allow(non_snake_case)]
    pub mod Side {
        pub use crate::Side::Left as Right;
    }
}

#[device]
fn make(width: u32) -> Side {
    mirrored::Side::Right { width }
}

#[device]
fn is_right(side: Side) -> bool {
    matches!(side, mirrored::Side::Right { .. })
}

fn main() {}
