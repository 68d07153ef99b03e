//! Functions as arguments of kernels.

use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;

use crate::abi::description::{Callee, Describe, Description, TwinOf, describer};
use crate::abi::intrinsic::{Cotangent, Intrinsic};
use crate::abi::probe::Probe;
use crate::abi::resolution;
use crate::abi::types::{Scalar, Type};
use crate::data::{Data, Referent, Words};

/// A function that can be passed to a kernel, made by `device_fn!`.
///
/// `F` is its signature, such as `fn(f32, f32) -> f32`. It holds a copy of whatever its closure
/// captured, and borrows nothing.
pub struct DeviceFn<F> {
    closure: constructors::Closure,
    /// What stands in for the closure, in a [`chain`].
    steps: Vec<(Erased, Operands)>,
    signature: PhantomData<fn() -> F>,
}

impl<F> Clone for DeviceFn<F> {
    fn clone(&self) -> Self {
        Self { closure: self.closure.clone(), steps: self.steps.clone(), signature: PhantomData }
    }
}

impl<F> fmt::Debug for DeviceFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceFn<{}>", std::any::type_name::<F>())
    }
}

/// A function whose signature is known only to whoever made it.
#[derive(Clone)]
pub struct Erased {
    pub function: Named,
    pub captured: SmallVec<[u32; 4]>,
}

/// All of an [`Erased`] that shapes code.
#[derive(Clone, Copy)]
pub struct Named {
    pub callee: Callee,
    pub pulls: Pulls,
}

/// One step from a function to the function that gives a cotangent.
#[derive(Clone, Copy, Default)]
pub struct Pull {
    /// The argument whose cotangent it gives.
    pub argument: u8,
    /// In the cotangents that it takes and gives, -0 marks a float that is left out, and every other zero is 0.
    pub is_marked: bool,
}

impl From<Pull> for usize {
    fn from(pull: Pull) -> Self {
        2 * Self::from(pull.argument) + Self::from(pull.is_marked)
    }
}

/// The steps by which a function has been pulled back, in order.
#[derive(Clone, Copy, Default)]
pub struct Pulls {
    arguments: [Pull; Self::MOST],
    len: u8,
}

impl Pulls {
    pub const MOST: usize = 7;

    pub fn arguments(&self) -> &[Pull] {
        &self.arguments[..self.len.into()]
    }
}

impl Erased {
    #[inline]
    pub fn new<F>(DeviceFn { closure, .. }: &DeviceFn<F>) -> Self {
        let function = Named { callee: closure.callee, pulls: Pulls::default() };
        Self { function, captured: SmallVec::from_slice(&closure.captured) }
    }

    /// The function that takes this one's arguments and then a cotangent of its result, and gives the cotangent of
    /// one argument. `None` beyond [`Pulls::MOST`] orders.
    ///
    /// The cotangent has the argument's type, unless that has 16-bit floats. Then it is an `f32` for a scalar, and
    /// otherwise an array of all the floats, as `f64` if any is one and else as `f32`.
    pub fn pulled_back(&self, pull: Pull) -> Option<Self> {
        let mut pulled = self.clone();
        let Pulls { arguments, len } = &mut pulled.function.pulls;
        *arguments.get_mut(usize::from(*len))? = pull;
        *len += 1;
        Some(pulled)
    }

    fn builtin(function: Cotangent, result: Option<Type>) -> Self {
        let callee = Callee::Intrinsic(Intrinsic::Cotangent(function), result);
        Self { function: Named { callee, pulls: Pulls::default() }, captured: SmallVec::new() }
    }

    /// Takes nothing, and gives a `ty` of zeros.
    pub fn zero(ty: Type) -> Self {
        Self::builtin(Cotangent::Zero, Some(ty))
    }

    /// Takes nothing, and gives a `ty` whose floats are all -0.
    pub fn left_out(ty: Type) -> Self {
        Self::builtin(Cotangent::LeftOut, Some(ty))
    }

    /// Takes an element and a `bool`. If that is false, it puts -0 in place of each float.
    pub fn keep() -> Self {
        Self::builtin(Cotangent::Keep, None)
    }

    /// Puts 0 in place of each -0 in an element.
    pub fn unsigned_zeros() -> Self {
        Self::builtin(Cotangent::UnsignedZeros, None)
    }

    /// Whether an element has a float other than -0.
    pub fn is_kept() -> Self {
        Self::builtin(Cotangent::IsKept, None)
    }

    /// Whether an element has a float other than a zero. A NaN is one.
    pub fn is_nonzero() -> Self {
        Self::builtin(Cotangent::IsNonzero, None)
    }

    /// Gives a `ty` with the floats of an element of another type, which are repeated if they are too few.
    pub fn convert(ty: Type) -> Self {
        Self::builtin(Cotangent::Convert, Some(ty))
    }

    /// Adds the floats of two elements of any one type.
    pub fn sum() -> Self {
        Self::builtin(Cotangent::Add, None)
    }

    /// Takes an element and a `u32`, and gives the element's float of that number as a `scalar`.
    pub fn float(scalar: Scalar) -> Self {
        Self::builtin(Cotangent::Float, Some(Type::Scalar(scalar)))
    }
}

/// Which values a step takes, up to the first [`NO_OPERAND`]. The chain's own parameters are numbered first,
/// and then each step's result.
pub type Operands = [u8; 6];
pub const NO_OPERAND: u8 = u8::MAX;

/// The function that runs `steps` in order and gives the last one's result, or `otherwise` if there are none.
/// The caller has made sure that their types fit.
pub fn chain<F>(steps: Vec<(Erased, Operands)>, otherwise: DeviceFn<F>) -> DeviceFn<F> {
    DeviceFn { steps, ..otherwise }
}

/// The steps of a [`chain`], and none for any other function.
pub fn steps<F>(function: &DeviceFn<F>) -> &[(Erased, Operands)] {
    &function.steps
}

pub fn operands(values: impl IntoIterator<Item = u8>) -> Operands {
    let mut values = values.into_iter();
    std::array::from_fn(|_| values.next().unwrap_or(NO_OPERAND))
}

pub mod constructors {
    use super::*;

    #[derive(Clone)]
    pub struct Closure {
        pub(crate) callee: Callee,
        pub(crate) captured: Words,
    }

    impl Closure {
        pub fn new(describe: impl Fn() -> Description + Copy) -> Self {
            Self { callee: Callee::Function(describer(describe)), captured: Words::new() }
        }

        pub fn capture<T: Referent<D>, D>(mut self, value: &T) -> Self {
            value.referent().encode(&mut self.captured);
            self
        }
    }

    /// A function pointer's type, taken apart.
    pub trait Signature {
        type Parameters;
        type Result;
    }

    /// The reverse of [`Signature`], so that inference can run either way.
    pub trait Pointer<R> {
        type Pointer;
    }

    pub fn function<P, F, T, A, R, D>(_: F, _twin: T) -> DeviceFn<P>
    where
        T: TwinOf<F, A, R, D>,
        P: Signature<Parameters = A, Result = R>,
        A: Pointer<R, Pointer = P>,
        D: Describe,
    {
        DeviceFn {
            closure: Closure { callee: resolution::callee::<F, T, D>(true), captured: Words::new() },
            steps: vec![],
            signature: PhantomData,
        }
    }

    macro_rules! arities {
        ($($constructor:ident($($a:ident),*))*) => {$(
            impl<R, $($a),*> Signature for fn($($a),*) -> R {
                type Parameters = ($($a,)*);
                type Result = R;
            }

            impl<R, $($a),*> Pointer<R> for ($($a,)*) {
                type Pointer = fn($($a),*) -> R;
            }

            #[allow(clippy::type_complexity)]
            pub fn $constructor<R, $($a),*>(
                _as_written: impl Fn($($a),*) -> R,
                describe: impl FnOnce($(Probe<$a>,)* Probe<R>) -> Closure,
            ) -> DeviceFn<fn($($a),*) -> R> {
                DeviceFn { closure: describe($(Probe::<$a>::new(),)* Probe::new()), steps: vec![], signature: PhantomData }
            }
        )*};
    }

    arities! {
        closure0() closure1(A) closure2(A, B) closure3(A, B, C) closure4(A, B, C, D) closure5(A, B, C, D, E)
        closure6(A, B, C, D, E, F) closure7(A, B, C, D, E, F, G) closure8(A, B, C, D, E, F, G, H)
    }
}
