use std::cmp::Ordering;

use kernmill::prelude::*;

#[derive(PartialEq)]
struct Rank(u32);

#[device]
impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }

    fn lt(&self, other: &Self) -> bool {
        self.0 < other.0
    }
}

fn main() {}
