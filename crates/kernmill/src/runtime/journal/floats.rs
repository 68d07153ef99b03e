//! Where a buffer's floats lie, and so what its shadow is like.

use kernmill_lang::abi::types::{Scalar, Type};

use crate::{Result, Slice, kernel, thread};

/// The word of -0 that is not zero.
const SIGN: u32 = 1 << 31;

/// Two types with one layout may stand for each other, as `f32`, `Atomic<f32>` and `[f32; 3]` do.
#[derive(Clone, Copy)]
pub enum FloatLayout {
    /// Nothing but floats of this type.
    All(Scalar),
    Mixed(&'static Type),
}

impl PartialEq for FloatLayout {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::All(first), Self::All(second)) => first == second,
            (Self::Mixed(first), Self::Mixed(second)) => {
                first.size() == second.size() && scalars(first) == scalars(second)
            }
            _ => false,
        }
    }
}

/// Each with its offset. An enum gives those of all its variants.
fn scalars(ty: &Type) -> Vec<(Scalar, usize)> {
    let mut all = vec![];
    ty.leaves(0, &mut |leaf, offset| match leaf {
        Type::Scalar(scalar) | Type::Atomic(scalar) => all.push((*scalar, offset)),
        Type::Enum(about) => {
            all.push((about.definition.tag, offset));
            for field in about.fields() {
                all.extend(
                    scalars(&field.ty).into_iter().map(|(scalar, own)| (scalar, offset + field.offset + own)),
                );
            }
        }
        _ => {}
    });
    all
}

#[kernel]
fn repeat_pattern(pattern: &[u32], words: &mut [u32]) {
    let i = thread::index();
    words[i] = pattern[i % pattern.len()];
}

impl FloatLayout {
    /// `None` if the type has no floats.
    pub fn of(element: &'static Type) -> Option<Self> {
        let scalars = scalars(element);
        let (first, _) = *scalars.iter().find(|(scalar, _)| scalar.is_float())?;
        Some(if scalars.iter().all(|&(scalar, _)| scalar == first) {
            Self::All(first)
        } else {
            Self::Mixed(element)
        })
    }

    fn floats(self) -> Vec<(Scalar, usize)> {
        match self {
            Self::All(scalar) => vec![(scalar, 0)],
            Self::Mixed(element) => {
                scalars(element).into_iter().filter(|(scalar, _)| scalar.is_float()).collect()
            }
        }
    }

    pub fn has_halves(self) -> bool {
        self.floats().iter().any(|(scalar, _)| scalar.is_half())
    }

    /// How many times larger a shadow is than its buffer.
    pub fn scale(self) -> usize {
        1 + usize::from(self.has_halves())
    }

    /// The type of all of a shadow's floats, if they have one.
    pub(super) fn shadow_scalar(self) -> Option<Scalar> {
        let mut scalars =
            self.floats().into_iter().map(|(scalar, _)| if scalar.is_half() { Scalar::F32 } else { scalar });
        let first = scalars.next()?;
        scalars.all(|scalar| scalar == first).then_some(first)
    }

    /// Fills a shadow with -0 for each float, which marks that it has no derivative, and with zeros between them.
    pub fn mark(self, shadow: &mut Slice<u8>) -> Result<()> {
        let element = match self {
            Self::All(Scalar::F64) => return shadow.reinterpret_mut().fill([0, SIGN]),
            Self::All(_) => return shadow.reinterpret_mut().fill(SIGN),
            Self::Mixed(element) => element,
        };
        let mut pattern = vec![0; element.size() * self.scale() / 4];
        for (scalar, offset) in self.floats() {
            pattern[offset * self.scale() / 4 + usize::from(scalar == Scalar::F64)] = SIGN;
        }
        let pattern = shadow.device().upload_now(&pattern)?;
        repeat_pattern(&pattern, &mut shadow.reinterpret_mut()).launch_each()
    }
}
