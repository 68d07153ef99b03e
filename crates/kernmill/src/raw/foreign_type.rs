//! Whether a type of another language and a Rust type are the same in memory.

use kernmill_lang::abi::types::{Scalar, Type};

/// A foreign scalar, as far as its language pins it down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForeignLeaf {
    Is(Scalar),
    /// An integer of this size and either sign, such as C's `char` and enums.
    Integer(usize),
}

impl ForeignLeaf {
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
pub struct ForeignType {
    pub name: String,
    pub size: usize,
    /// What a buffer's address must be a multiple of.
    pub alignment: usize,
    /// By habit a uniform is padded to 16 bytes, on either side.
    pub loose: bool,
    pub contents: Contents,
}

#[derive(Clone, Debug)]
pub enum Contents {
    /// Any type will do, as for `void *`.
    Unknown,
    /// Any type of its size will do.
    Opaque,
    Placed {
        /// Its scalars, each with its offset.
        leaves: Vec<(ForeignLeaf, usize)>,
        /// Its members' paths, such as `lights.0.colour`, each with its offset.
        members: Vec<(String, usize)>,
    },
}

impl Contents {
    /// For a type whose members' names are not known.
    pub fn unnamed(leaves: Vec<(ForeignLeaf, usize)>) -> Self {
        Self::Placed { leaves, members: vec![] }
    }
}

impl ForeignType {
    pub fn of_leaf(leaf: ForeignLeaf) -> Self {
        let name = leaf.scalar().to_string();
        let size = leaf.size();
        Self { name, size, alignment: size, loose: false, contents: Contents::unnamed(vec![(leaf, 0)]) }
    }

    pub fn leaves(&self) -> &[(ForeignLeaf, usize)] {
        if let Contents::Placed { leaves, .. } = &self.contents { leaves } else { &[] }
    }

    /// The scalar that it is made of, if it is all of one kind with no padding.
    pub fn sole_leaf(&self) -> Option<ForeignLeaf> {
        let leaves = self.leaves();
        let first = self.leaves().first()?.0;
        (leaves.iter().all(|&(leaf, _)| leaf == first) && leaves.len() * first.size() == self.size)
            .then_some(first)
    }

    /// Says how `ty` differs, if it does. As a buffer's element, a bare scalar also matches a run of
    /// such scalars, so that `f32`s can be seen as `float4`s, and `Complex<f32>`s as floats.
    pub fn validate(&self, ty: &Type, in_buffer: bool) -> Result<(), String> {
        let mut scalars = vec![];
        let mut plain = true;
        ty.leaves(0, &mut |leaf, offset| match leaf {
            Type::Scalar(scalar) => scalars.push((*scalar, offset)),
            Type::Enum(about) if let Some(scalar) = about.as_integer() => scalars.push((scalar, offset)),
            _ => plain = false,
        });
        if !plain {
            let rule = "a tuple, an `Option` or an enum with fields has no layout that other languages \
                        share: use a `#[derive(Element)]` struct";
            return Err(rule.into());
        }
        if let Some(leaf) = self.sole_leaf().filter(|_| in_buffer && !ty.has_padding())
            && (leaf.size() == self.size || scalars.len() == 1)
            && scalars.iter().all(|&(scalar, _)| leaf.holds(scalar))
        {
            return Ok(());
        }
        // A struct whose type is known only at run time can come as its bytes.
        if in_buffer && matches!(ty, Type::Scalar(Scalar::U8)) && self.sole_leaf().is_none() {
            return Ok(());
        }
        let fits = match ty {
            _ if in_buffer || !self.loose => ty.size() == self.size,
            Type::Struct(_) => ty.size() <= self.size.next_multiple_of(16),
            _ => ty.size() <= self.size,
        };
        match &self.contents {
            Contents::Unknown => Ok(()),
            _ if !fits => Err(format!("it has {} bytes, where `{}` has {}", ty.size(), self.name, self.size)),
            Contents::Opaque => Ok(()),
            Contents::Placed { leaves, members } => {
                compare_leaves(leaves, &scalars).and_then(|()| compare_names(members, ty, "", 0))
            }
        }
    }
}

/// Rust's fields may lie in the other's padding, since that is how one pads by hand.
fn compare_leaves(foreign: &[(ForeignLeaf, usize)], rust: &[(Scalar, usize)]) -> Result<(), String> {
    for &(wanted, offset) in foreign {
        let found = rust.binary_search_by_key(&offset, |&(_, offset)| offset).ok().map(|k| rust[k].0);
        if !found.is_some_and(|found| wanted.holds(found)) {
            let found = found.map_or("no scalar".into(), |scalar| format!("`{scalar}`"));
            return Err(format!(
                "at byte {offset} it has {found}, where the kernel has `{}`",
                wanted.scalar()
            ));
        }
    }
    Ok(())
}

/// A field that has moved onto another of its type would pass every other test. `ty` is at `path` and
/// `start`.
fn compare_names(members: &[(String, usize)], ty: &Type, path: &str, start: usize) -> Result<(), String> {
    match ty {
        Type::Array(element, _) => compare_names(members, element, &format!("{path}0."), start),
        Type::Struct(layout) => {
            layout.fields.iter().filter(|field| !field.name.starts_with('_')).try_for_each(|field| {
                let name = format!("{path}{}", field.name);
                let own = start + field.offset;
                match members.iter().find(|(path, offset)| *path == name && *offset != own) {
                    Some((_, offset)) => {
                        Err(format!("its `{name}` is at byte {own}, where the kernel's is at byte {offset}"))
                    }
                    None => compare_names(members, &field.ty, &(name + "."), own),
                }
            })
        }
        _ => Ok(()),
    }
}
