//! Where a parameter's numbers are among its bytes.

use kernmill::prelude::*;
use kernmill::raw::Parameter;

use super::value::with_type;
use crate::Result;

/// More elements than this are printed as the first and the last few.
const MOST_ROWS: usize = 1000;
const EDGE_ROWS: usize = 3;

pub struct Part {
    /// The type and the offset of each.
    pub scalars: Vec<(String, usize)>,
    pub size: usize,
}

impl Part {
    fn text(&self, bytes: &[u8]) -> Result<String> {
        let number = |(scalar, offset): &(String, usize)| -> Result<String> {
            let bytes = &bytes[*offset..];
            Ok(match scalar.as_str() {
                "bool" => (bytes[0] != 0).to_string(),
                scalar => with_type!(scalar, |T| format!("{:?}", T::from_le_bytes(bytes.as_chunks().0[0]))),
            })
        };
        Ok(format!("[{}]", self.scalars.iter().map(number).collect::<Result<Vec<_>>>()?.join(" ")))
    }
}

/// A header, which is usually empty, and then any number of elements.
pub struct Layout {
    pub header: Part,
    pub element: Part,
}

impl Layout {
    pub fn of(parameter: &Parameter) -> Self {
        let [header, element] = parameter.parts().map(|(scalars, size)| Part { scalars, size });
        Self { header, element }
    }

    /// The type of its scalars, if they all have the same.
    pub fn scalar(&self) -> Option<&str> {
        let (first, _) = self.element.scalars.first()?;
        let mut all = self.header.scalars.iter().chain(&self.element.scalars);
        all.all(|(other, _)| other == first).then_some(first)
    }

    /// Whether it is all of one scalar, with no padding.
    pub fn is_dense(&self) -> bool {
        let is_full = |width: usize| {
            [&self.header, &self.element].iter().all(|part| part.scalars.len() * width == part.size)
        };
        self.scalar().is_some_and(|scalar| is_full(width(scalar)))
    }

    /// The bytes of the header and of `len` elements.
    pub fn size(&self, len: usize) -> usize {
        len.saturating_mul(self.element.size).saturating_add(self.header.size)
    }

    /// How many whole elements there are in so many bytes.
    pub fn elements_in(&self, bytes: usize) -> usize {
        bytes.saturating_sub(self.header.size).checked_div(self.element.size).unwrap_or(0)
    }

    fn offsets(&self, len: usize) -> impl Iterator<Item = usize> {
        let element = move |k| self.element.scalars.iter().map(move |(_, offset)| self.size(k) + offset);
        self.header.scalars.iter().map(|(_, offset)| *offset).chain((0..len).flat_map(element))
    }

    /// Puts padding among scalars of `width` bytes, if they make whole elements.
    pub fn padded(&self, packed: &[u8], width: usize) -> Option<Vec<u8>> {
        let rest = (packed.len() / width).checked_sub(self.header.scalars.len())?;
        let each = self.element.scalars.len();
        let len = rest.checked_div(each).filter(|len| len * each == rest)?;
        let mut bytes = vec![0; self.size(len)];
        for (offset, scalar) in self.offsets(len).zip(packed.chunks(width)) {
            bytes[offset..][..width].copy_from_slice(scalar);
        }
        Some(bytes)
    }

    /// Takes the padding out from among scalars of `width` bytes.
    pub fn packed(&self, bytes: &[u8], width: usize) -> Vec<u8> {
        let offsets = self.offsets(self.elements_in(bytes.len()));
        offsets.flat_map(|offset| &bytes[offset..][..width]).copied().collect()
    }

    /// The numbers of the header, and then those of each element, on a line each.
    pub fn text(&self, bytes: &[u8]) -> Result<String> {
        let len = self.elements_in(bytes.len());
        let mut lines = vec![];
        if (1..=bytes.len()).contains(&self.header.size) {
            lines.push(self.header.text(bytes)?);
        }
        for k in 0..len {
            if len <= MOST_ROWS || k < EDGE_ROWS || k >= len - EDGE_ROWS {
                lines.push(self.element.text(&bytes[self.size(k)..])?);
            } else if k == EDGE_ROWS {
                lines.push("...".into());
            }
        }
        Ok(lines.join("\n"))
    }
}

/// The bytes of the scalar that is named.
pub fn width(scalar: &str) -> usize {
    scalar.trim_start_matches(char::is_alphabetic).parse().unwrap_or(8) / 8
}
