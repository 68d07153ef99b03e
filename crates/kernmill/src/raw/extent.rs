//! How many elements a parameter has, and so where each of a list of numbers goes.

use super::foreign_type::{ForeignLeaf, ForeignType};

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "wgpu"), allow(dead_code, reason = "only WGSL has headers"))]
pub enum Extent {
    /// Any number, as a pointer or an array of run-time length has.
    Open,
    Fixed(usize),
    /// WGSL's struct that ends in an array of run-time length.
    Headed {
        header: ForeignType,
        element: ForeignType,
    },
}

impl Extent {
    /// The offsets of `count` scalars, and the bytes that they and their padding take. `None` unless they
    /// make a whole value.
    pub fn place(&self, own: &ForeignType, count: usize) -> Option<(Vec<(ForeignLeaf, usize)>, usize)> {
        let (mut leaves, start, element) = match self {
            Self::Headed { header, element } => (header.leaves().to_vec(), header.size, element),
            _ => (vec![], 0, own),
        };
        let rest = count.checked_sub(leaves.len())?;
        let len =
            rest.checked_div(element.leaves().len()).filter(|len| len * element.leaves().len() == rest)?;
        if len == 0 || matches!(*self, Self::Fixed(fixed) if fixed != len) {
            return None;
        }
        for at in (0..len).map(|k| start + k * element.size) {
            leaves.extend(element.leaves().iter().map(|&(leaf, offset)| (leaf, at + offset)));
        }
        Some((leaves, start + len * element.size))
    }

    /// The counts of scalars that make a whole value, in words.
    pub fn counts(&self, own: &ForeignType) -> String {
        let numbers = |count: usize| format!("{count} number{}", if count == 1 { "" } else { "s" });
        match self {
            Self::Open => format!("{} for each element", numbers(own.leaves().len())),
            Self::Fixed(len) => numbers(len * own.leaves().len()),
            Self::Headed { header, element } => {
                format!(
                    "{}, and then {} for each element",
                    numbers(header.leaves().len()),
                    element.leaves().len()
                )
            }
        }
    }
}
