//! A raw kernel's arguments.

use std::fmt;
use std::sync::Arc;

use kernmill_lang::abi::types::Type;
use kernmill_lang::data::{Data, Words};
use smallvec::SmallVec;

use crate::backend::Span;
use crate::runtime::buffer::Storage;
use crate::runtime::command::Touch;
use crate::{Buffer, Element, Result, Slice, SliceMut, SliceRef};

/// One argument of a raw kernel. `&buffer`, `&mut buffer`, a number or an
/// [`Element`](trait@Element) converts to one.
pub struct Argument<'a> {
    pub(super) ty: &'static Type,
    pub(super) value: ArgumentValue<'a>,
    /// Only its size is known.
    pub(super) untyped: bool,
}

pub(super) enum ArgumentValue<'a> {
    /// As the host lays it out, with zeros for padding.
    Value(SmallVec<[u8; 32]>),
    Buffer {
        storage: &'a Arc<Storage>,
        span: Result<Span>,
        writable: bool,
    },
}

impl<T: Data> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        let ty = const { &T::TYPE };
        let mut words = Words::new();
        value.encode(&mut words);
        let mut bytes = SmallVec::from_elem(0, ty.size());
        let mut words = words.iter();
        ty.leaves(0, &mut |leaf, offset| {
            for (part, word) in bytes[offset..][..leaf.size()].chunks_mut(4).zip(&mut words) {
                part.copy_from_slice(&word.to_le_bytes()[..part.len()]);
            }
        });
        Self { ty, value: ArgumentValue::Value(bytes), untyped: false }
    }
}

impl<'a> Argument<'a> {
    /// A value whose type is known only at run time, laid out as
    /// [`Parameter::scalars`](super::Parameter::scalars) says. Only its size is checked.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self { ty: &u8::TYPE, value: ArgumentValue::Value(bytes.into()), untyped: true }
    }

    /// What it reads or writes, if it is a sound buffer.
    pub(super) fn touch(&self) -> Option<Touch<&'a Arc<Storage>>> {
        let ArgumentValue::Buffer { storage: buffer, span: Ok(span), writable: writes } = self.value else {
            return None;
        };
        Some(Touch { buffer, span, writes })
    }

    /// Whether both are parts of one buffer, and this one starts first.
    #[cfg(feature = "wgpu")]
    pub(super) fn precedes(&self, other: &Argument) -> bool {
        let both = self.touch().zip(other.touch());
        both.is_some_and(|(own, other)| {
            Arc::ptr_eq(own.buffer, other.buffer) && own.span.start < other.span.start
        })
    }

    fn buffer<T: Element>(slice: &'a Slice<T>, writable: bool) -> Self {
        let value = ArgumentValue::Buffer { storage: slice.storage(), span: slice.span(), writable };
        Self { ty: const { &T::TYPE }, value, untyped: false }
    }
}

macro_rules! buffers {
    ($($ty:ty: $writable:literal),*) => {$(
        impl<'a, T: Element> From<$ty> for Argument<'a> {
            fn from(slice: $ty) -> Self {
                Self::buffer::<T>(slice, $writable)
            }
        }
    )*};
}

buffers!(&'a Slice<T>: false, &'a Buffer<T>: false, &'a SliceRef<'_, T>: false, &'a SliceMut<'_, T>: false);
buffers!(&'a mut Slice<T>: true, &'a mut Buffer<T>: true, &'a mut SliceMut<'_, T>: true);

impl fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            ArgumentValue::Value(ref bytes) if self.untyped => write!(f, "{} bytes", bytes.len()),
            ArgumentValue::Value(_) => write!(f, "{}", self.ty),
            ArgumentValue::Buffer { writable, .. } => {
                write!(f, "&{}[{}]", if writable { "mut " } else { "" }, self.ty)
            }
        }
    }
}

/// All of a raw kernel's arguments: a tuple of up to 24, or a `Vec<Argument>` built at run time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a raw kernel's arguments",
    note = "pass a tuple such as `(&x, &mut y, 2.0f32)` or `(&mut x,)`, or a `Vec<Argument>`"
)]
pub trait Arguments<'a>: sealed::IntoList<'a> {}

pub(super) type ArgumentList<'a> = SmallVec<[Argument<'a>; 6]>;

mod sealed {
    pub trait IntoList<'a> {
        fn list(self) -> super::ArgumentList<'a>;
    }
}

impl<'a> Arguments<'a> for Vec<Argument<'a>> {}

impl<'a> sealed::IntoList<'a> for Vec<Argument<'a>> {
    fn list(self) -> ArgumentList<'a> {
        self.into()
    }
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($part:ident)*) => {
        impl<'a, $($part: Into<Argument<'a>>),*> Arguments<'a> for ($($part,)*) {}

        impl<'a, $($part: Into<Argument<'a>>),*> sealed::IntoList<'a> for ($($part,)*) {
            #[allow(non_snake_case, reason = "each part is named for its type")]
            fn list(self) -> ArgumentList<'a> {
                let ($($part,)*) = self;
                ArgumentList::from_iter([$($part.into()),*])
            }
        }
    };
}

tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);
