//! Things of the user's that the macros would take for std's or the library's, or would not see.
use kernmill::{device, kernel};

macro_rules! matches {
    ($($any:tt)*) => {
        true
    };
}

mod thread {
    #[kernmill::device]
    pub fn index() -> usize {
        1
    }
}

#[kernel]
fn namesakes(x: &mut [bool]) {
    x[thread::index()] = matches!(1, 2);
}

#[device]
trait Shape {
    fn sides(&self) -> u32 {
        1
    }
}

macro_rules! sides {
    ($n:literal) => {
        fn sides(&self) -> u32 {
            $n
        }
    };
}

#[device]
impl Shape for u8 {
    sides!(4);
}

fn main() {}
