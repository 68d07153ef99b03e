use kernmill::prelude::*;

struct Countdown(u32);

#[device]
impl Iterator for Countdown {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        self.0 = self.0.checked_sub(1)?;
        Some(self.0)
    }
}

impl Countdown {
    fn count(self) -> usize {
        7
    }
}

#[device]
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank(u32);

impl Rank {
    fn max(self, _: Self) -> Self {
        self
    }
}

#[device]
fn both(x: u32) -> u32 {
    Countdown(x).count() as u32 + Rank(x).max(Rank(3)).0
}

fn main() {}
