//! Whether a type of another language and a Rust type are the same in memory.

use kernmill_compiler::lang::types::{Scalar, Type};

/// A foreign scalar, as far as its language pins it down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Is(Scalar),
    /// An integer of this size and either sign, such as C's `char` and enums.
    Integer(usize),
}

impl Cell {
    pub fn size(self) -> usize {
        match self {
            Self::Is(scalar) => scalar.size(),
            Self::Integer(size) => size,
        }
    }

    /// The Rust type that suits it best.
    pub fn scalar(self) -> Scalar {
        match self {
            Self::Is(scalar) => scalar,
            Self::Integer(1) => Scalar::U8,
            Self::Integer(2) => Scalar::I16,
            Self::Integer(4) => Scalar::I32,
            Self::Integer(_) => Scalar::I64,
        }
    }

    fn holds(self, scalar: Scalar) -> bool {
        match (self, scalar) {
            (Self::Is(Scalar::U64), Scalar::Usize) | (Self::Is(Scalar::I64), Scalar::Isize) => true,
            (Self::Is(own), _) => own == scalar,
            (Self::Integer(size), _) => !scalar.is_float() && scalar.size() == size,
        }
    }
}

/// A foreign value, or one element of a foreign buffer.
#[derive(Clone, Debug)]
pub struct Form {
    pub name: String,
    pub size: usize,
    /// What a buffer's address must be a multiple of.
    pub alignment: usize,
    pub contents: Contents,
}

#[derive(Clone, Debug)]
pub enum Contents {
    /// Any type will do, as for `void *`.
    Unknown,
    /// Any type of its size will do.
    Opaque,
    /// C's scalars in order. They are laid out as `repr(C)` lays them out.
    Sequence(Vec<Cell>),
    /// WGSL's scalars at their offsets, and the offsets of a struct's own members.
    Placed(Vec<(Scalar, usize)>, Vec<(String, usize)>),
}

impl Form {
    pub fn of_cell(cell: Cell) -> Self {
        let (name, size) = (cell.scalar().to_string(), cell.size());
        Self { name, size, alignment: size, contents: Contents::Sequence(vec![cell]) }
    }

    /// The scalar that it is made of, if it is all of one kind with no padding.
    pub fn sole_cell(&self) -> Option<Cell> {
        let cells = match &self.contents {
            Contents::Sequence(cells) => cells.clone(),
            Contents::Placed(scalars, _) => scalars.iter().map(|&(scalar, _)| Cell::Is(scalar)).collect(),
            Contents::Unknown | Contents::Opaque => return None,
        };
        let first = *cells.first()?;
        (cells.iter().all(|&cell| cell == first) && cells.len() * first.size() == self.size).then_some(first)
    }

    /// Its scalars at their offsets, if they are known.
    pub fn scalars(&self) -> Vec<(Scalar, usize)> {
        let place = |end: &mut usize, cell: &Cell| {
            *end = end.next_multiple_of(cell.size()) + cell.size();
            Some((cell.scalar(), *end - cell.size()))
        };
        match &self.contents {
            Contents::Sequence(cells) => cells.iter().scan(0, place).collect(),
            Contents::Placed(scalars, _) => scalars.clone(),
            Contents::Unknown | Contents::Opaque => vec![],
        }
    }

    /// Says how `ty` differs, if it does. As a buffer's element, a bare scalar also matches a run of
    /// such scalars, so that `f32`s can be seen as `float4`s, and `Complex<f32>`s as floats.
    pub fn admit(&self, ty: &Type, in_buffer: bool) -> Result<(), String> {
        let (mut scalars, mut plain) = (vec![], true);
        ty.leaves(0, &mut |leaf, offset| match leaf {
            Type::Scalar(scalar) | Type::Enum(_, scalar, _) => scalars.push((*scalar, offset)),
            _ => plain = false,
        });
        if !plain {
            return Err("a tuple or an `Option` has no layout: use a `#[derive(Element)]` struct".into());
        }
        if let Some(cell) = self.sole_cell().filter(|_| in_buffer && !ty.has_padding())
            && (cell.size() == self.size || scalars.len() == 1)
            && scalars.iter().all(|&(scalar, _)| cell.holds(scalar))
        {
            return Ok(());
        }
        // A struct whose type is known only at run time can come as its bytes.
        if in_buffer && matches!(ty, Type::Scalar(Scalar::U8)) && self.sole_cell().is_none() {
            return Ok(());
        }
        let sizes = || format!("it has {} bytes, where `{}` has {}", ty.size(), self.name, self.size);
        match &self.contents {
            Contents::Unknown => Ok(()),
            Contents::Placed(own, members) => {
                compare_placed(own, &scalars)?;
                compare_names(members, ty)?;
                // By habit a uniform is padded to 16 bytes, on either side.
                let fits = if in_buffer {
                    ty.size() == self.size
                } else {
                    ty.size() <= self.size.next_multiple_of(16)
                };
                let spare = matches!(ty, Type::Struct(_)) || ty.size() <= self.size;
                if fits && spare { Ok(()) } else { Err(sizes()) }
            }
            _ if ty.size() != self.size => Err(sizes()),
            Contents::Opaque => Ok(()),
            Contents::Sequence(cells) if cells.len() != scalars.len() => {
                Err(format!("it has {} scalars, where `{}` has {}", scalars.len(), self.name, cells.len()))
            }
            Contents::Sequence(cells) => {
                match cells.iter().zip(&scalars).find(|(cell, (own, _))| !cell.holds(*own)) {
                    Some((cell, (own, offset))) => Err(mismatch(*offset, Some(*own), cell.scalar())),
                    None => Ok(()),
                }
            }
        }
    }
}

fn mismatch(offset: usize, found: Option<Scalar>, wanted: Scalar) -> String {
    let found = found.map_or("no scalar".into(), |scalar| format!("`{scalar}`"));
    format!("at byte {offset} it has {found}, where the kernel has `{wanted}`")
}

/// Rust's fields may lie in WGSL's padding, since that is how one pads by hand.
fn compare_placed(foreign: &[(Scalar, usize)], rust: &[(Scalar, usize)]) -> Result<(), String> {
    for &(wanted, offset) in foreign {
        let found = rust.binary_search_by_key(&offset, |&(_, offset)| offset).ok().map(|k| rust[k].0);
        if found != Some(wanted) {
            return Err(mismatch(offset, found, wanted));
        }
    }
    Ok(())
}

/// Two fields of one type that have changed places would pass every other test.
fn compare_names(members: &[(String, usize)], ty: &Type) -> Result<(), String> {
    let Type::Struct(layout) = ty else { return Ok(()) };
    for field in layout.fields.iter().filter(|field| !field.name.starts_with('_')) {
        if let Some((name, offset)) =
            members.iter().find(|(name, offset)| name == field.name && *offset != field.offset)
        {
            return Err(format!(
                "its `{name}` is at byte {}, where the kernel's is at byte {offset}",
                field.offset
            ));
        }
    }
    Ok(())
}
