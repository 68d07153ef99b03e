//! Reading a value that rustc has computed.
//!
//! A type that is `Data` says how to write itself down. Of any other, all that shows is its discriminant, and those of its
//! fields that some code names: each `base.field` in a body leaves a [`FieldReader`] for the type of `base`.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::rc::Rc;

use half::{bf16, f16};

use super::enums::{Definition, MarkedEnum};
use super::probe::{Probe, conjure};
use super::type_name::TypeName;
use super::types::Type;
use crate::data::{Data, Words};

#[derive(Clone)]
pub enum Constant {
    Data(Type, Vec<u32>),
    /// A reference to an array or slice: the type of its elements, their number and their words.
    Elements(Type, usize, Vec<u32>),
    /// An array whose items are not `Data`.
    Array(Vec<Constant>),
    Reference(Box<Constant>),
    /// Of a marked enum that is not `Data`, so that only a variant without fields can be read.
    Variant {
        definition: &'static Definition,
        variant: usize,
        type_name: TypeName,
        drops: bool,
    },
    Plain(PlainValue),
}

/// A value of a type that has no mark.
#[derive(Clone)]
pub struct PlainValue {
    pub type_name: TypeName,
    pub type_id: TypeId,
    pub drops: bool,
    /// What `as` would give, if it is an enum.
    pub discriminant: i64,
    /// The host's own `==`, if it was seen to have one.
    pub equals: Option<fn(&Self, &Self) -> bool>,
    /// `dyn Any` would hold it safely, but would demand `'static` of its type.
    bytes: Vec<MaybeUninit<u8>>,
}

impl PlainValue {
    fn new<T>(value: &T) -> Self {
        let mut discriminant = Discriminant(0);
        std::mem::discriminant(value).hash(&mut discriminant);
        // SAFETY: any bytes may be seen as `MaybeUninit`.
        let bytes = unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>()) };
        Self {
            type_name: TypeName::of::<T>(),
            type_id: typeid::of::<T>(),
            drops: std::mem::needs_drop::<T>(),
            discriminant: discriminant.0,
            equals: None,
            bytes: bytes.to_vec(),
        }
    }

    fn get<T>(&self) -> ManuallyDrop<T> {
        assert!(self.type_id == typeid::of::<T>() && !self.drops);
        // SAFETY: these are the bytes of a `T` that owns nothing. A constant outlives every lifetime.
        unsafe { self.bytes.as_ptr().cast::<ManuallyDrop<T>>().read_unaligned() }
    }
}

type ReadField<'a> = Rc<dyn Fn(&PlainValue) -> Constant + 'a>;

/// How to read one field of the constants of one type.
#[derive(Clone)]
pub struct FieldReader {
    pub owner: TypeId,
    /// The owner has a `Deref`, so the field may be its target's.
    pub derefs: bool,
    pub name: &'static str,
    pub read: ReadField<'static>,
}

/// Finds a field `U` of a `T`. It gives a pointer, since the struct may be packed.
pub struct Projection<T, U>(fn(&T) -> *const U);

impl<T> Probe<T> {
    pub fn project<U>(self, field: fn(&T) -> *const U) -> (Projection<T, U>, Probe<U>) {
        (Projection(field), Probe::new())
    }
}

impl<T, U> Projection<T, U> {
    pub fn reader(self, name: &'static str, derefs: bool, read_field: fn(&U) -> Constant) -> FieldReader {
        let read = move |owner: &PlainValue| {
            let owner = owner.get::<T>();
            // SAFETY: the macro's projection gives the address of a field of `owner`, which is never dropped.
            let field = ManuallyDrop::new(unsafe { self.0(&owner).read_unaligned() });
            read_field(&field)
        };
        let read: ReadField<'_> = Rc::new(read);
        // SAFETY: the closure holds only two function pointers, which no lifetime limits.
        let read = unsafe { std::mem::transmute::<ReadField<'_>, ReadField<'static>>(read) };
        FieldReader { owner: typeid::of::<T>(), derefs, name, read }
    }
}

impl<T, F: Fn() -> T + Copy> Probe<(T, F)> {
    /// The type of the constant that `F` gives.
    pub fn value(self) -> Probe<T> {
        Probe::new()
    }

    pub fn evaluate(self, read: fn(&T) -> Constant) -> Constant {
        read(&conjure::<F>()())
    }
}

/// A [fallback](super::note::fallbacks) that is asked as `(&&&probe)`, which finds the impls in the order below.
pub trait Reads<T> {
    fn reader(&self) -> fn(&T) -> Constant;
}

macro_rules! readers {
    ($([$($generics:tt)*] $ty:ty, on $probe:ty, |$value:ident| $constant:expr;)*) => {$(
        impl<$($generics)*> Reads<$ty> for $probe {
            fn reader(&self) -> fn(&$ty) -> Constant {
                |$value| $constant
            }
        }
    )*};
}

readers! {
    [T: Data] T, on &&Probe<T>, |value| Constant::Data(T::TYPE, encoded(&[*value]));
    ['a, T: Data] &'a [T], on &&Probe<&'a [T]>, |items| elements(items);
    ['a, T: Data, const N: usize] &'a [T; N], on &&Probe<&'a [T; N]>, |items| elements(*items);

    [T: MarkedEnum] T, on &&&Probe<T>, |value| Constant::Variant {
        definition: T::DEFINITION,
        variant: value.variant(),
        type_name: TypeName::of::<T>(),
        drops: std::mem::needs_drop::<T>(),
    };
    [T, const N: usize] [T; N], on &&&Probe<[T; N]>, |items| array(items);
    ['a, T] &'a [T], on &&&Probe<&'a [T]>, |items| Constant::Reference(Box::new(array(items)));
    ['a, T, const N: usize] &'a [T; N], on &&&Probe<&'a [T; N]>, |items| Constant::Reference(Box::new(array(*items)));

    [T: PartialEq] T, on &Probe<T>, |value| match unmarked(value) {
        Constant::Plain(plain) => {
            Constant::Plain(PlainValue { equals: Some(|a, b| *a.get::<T>() == *b.get::<T>()), ..plain })
        }
        scalar => scalar,
    };
    [T] T, on Probe<T>, |value| unmarked(value);
}

fn encoded<T: Data>(values: &[T]) -> Vec<u32> {
    let mut words = Words::new();
    values.iter().for_each(|value| value.encode(&mut words));
    words.into_vec()
}

fn elements<T: Data>(slice: &[T]) -> Constant {
    Constant::Elements(T::TYPE, slice.len(), encoded(slice))
}

fn array<T>(items: &[T]) -> Constant {
    Constant::Array(items.iter().map(unmarked).collect())
}

/// It may be a scalar after all, which generic code may have no bound to show.
fn unmarked<T>(value: &T) -> Constant {
    scalar_or_plain(PlainValue::new(value))
}

fn scalar_or_plain(value: PlainValue) -> Constant {
    macro_rules! try_scalars {
        ($($ty:ty),*) => {$(
            if value.type_id == TypeId::of::<$ty>() {
                return Constant::Data(<$ty>::TYPE, encoded(&[*value.get::<$ty>()]));
            }
        )*};
    }
    try_scalars!(bool, u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f16, bf16, f32, f64);
    Constant::Plain(value)
}

/// Hashing a `mem::Discriminant` writes the value that `as` would give.
struct Discriminant(i64);

macro_rules! keep {
    ($($method:ident: $ty:ty),*) => {$(
        fn $method(&mut self, value: $ty) {
            self.0 = value as i64;
        }
    )*};
}

impl Hasher for Discriminant {
    keep!(write_u8: u8, write_i8: i8, write_u16: u16, write_i16: i16, write_u32: u32, write_i32: i32);
    keep!(write_u64: u64, write_i64: i64, write_u128: u128, write_i128: i128);
    keep!(write_usize: usize, write_isize: isize);

    fn write(&mut self, _: &[u8]) {}

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}
