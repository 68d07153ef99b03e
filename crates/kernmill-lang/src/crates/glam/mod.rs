//! glam's vectors, masks, quaternions, matrices and affine transforms.
//!
//! Each method is written once, over a trait that stands for a family of types. A family must have exactly the types for
//! which glam has the method: on any other, the twin would stand in for a user's own method of that name.
//!
//! The operations come in the order that glam has them on this host, so that the results have the same bits.

mod conversions;
mod families;
mod float_vector;
mod integer_vector;
mod layout;
mod mask;
mod matrix;
mod operators;
mod parts;
mod quaternion;
mod swizzle;
mod transform;
mod vector;

macro_rules! gather {
    ($($file:ident),*) => {
        pub mod methods {
            $(pub use super::$file::twins::__methods::*;)*
        }

        pub mod decoys {
            $(pub use super::$file::twins::__decoys::*;)*
        }
    };
}

gather!(float_vector, integer_vector, mask, matrix, quaternion, swizzle, transform, vector);

pub use conversions::twins::__functions as functions;

/// With these in scope, a call of some other trait's `xy` on a vector is ambiguous, and so is refused.
pub mod swizzles_in_scope {
    pub use glam::swizzles::{Vec2Swizzles as _, Vec3Swizzles as _, Vec4Swizzles as _};
}
