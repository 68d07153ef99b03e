//! Every function that is built into the compiler, by family.
//!
//! A twin with no body names one of these, and `lower` matches on them all. So a built-in that lacks its meaning is an
//! error from rustc.

macro_rules! families {
    ($($(#[$doc:meta])* $family:ident { $($(#[$member_doc:meta])* $member:ident),* $(,)? })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Intrinsic {
            $($family($family)),*
        }

        impl Intrinsic {
            /// Two numbers that no other intrinsic has.
            pub fn numbers(self) -> [usize; 2] {
                enum Families {
                    $($family),*
                }
                match self {
                    $(Self::$family(member) => [Families::$family as usize, member as usize]),*
                }
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            pub enum $family {
                $($(#[$member_doc])* $member),*
            }

            impl Family for $family {
                const ALL: &[Self] = &[$(Self::$member),*];

                fn intrinsic(self) -> Intrinsic {
                    Intrinsic::$family(self)
                }
            }
        )*
    };
}

/// An enum of intrinsics. A twin's type names a member by its place in `ALL`, since only an integer can be a const generic.
pub trait Family: Copy + 'static {
    const ALL: &[Self];

    fn intrinsic(self) -> Intrinsic;
}

families! {
    /// The functions of floats that are written in the kernel language, in `math`. Each is one operation of the IR.
    Math {
        /// From the bits of an `f16`.
        FromF16,
        /// To the bits of an `f16`, rounding to nearest.
        ToF16,
        ToBf16,
        /// 0 in place of -0.
        UnsignedZero,
        /// Its operand, with no derivative.
        StopGradient,
        /// It is -0, but its derivative along its first operand is its second.
        Linear,
        Rem, RemEuclid, DivEuclid, Copysign, Signum, Round, Fract, ToRadians, ToDegrees,
        Exp, Exp2, ExpM1, Erf,
        Ln, Ln1p, Log2, Log10, Log,
        Powf, Powi, Cbrt, Hypot,
        Sin, Cos, Tan, Asin, Acos, Atan, Atan2,
        /// This and the next two are right only for angles that need no long reduction.
        NearSin, NearCos, NearTan,
        Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
        /// This and the rest are a GPU's own approximations.
        FastExp2, FastLog2, FastSin, FastCos, FastRecip, FastRecipSqrt,
    }

    /// The methods of numbers that need only the IR's own arithmetic.
    Number {
        Abs, Sqrt, Floor, Ceil, Trunc, RoundTiesEven, MulAdd, IsNan, Min, Max,
        OverflowingAdd, OverflowingSub, OverflowingMul, CountOnes, LeadingZeros, ReverseBits,
        /// `is_nan`, for any number.
        IsUnordered,
        MulHigh,
        /// How many bits the number's type has.
        TypeBits,
    }

    /// These are told the type of their result.
    Conversion { Cast, ToBits, FromBits, Default }

    /// The methods of std's operator traits, on numbers.
    Operator {
        Add, Sub, Mul, Div, Rem, BitAnd, BitOr, BitXor, Shl, Shr, Neg, Not,
        AddAssign, SubAssign, MulAssign, DivAssign, RemAssign,
        BitAndAssign, BitOrAssign, BitXorAssign, ShlAssign, ShrAssign,
    }

    Atomic {
        Load, Store, Swap, CompareAndSwap, FetchAdd, FetchSub, FetchMin, FetchMax, FetchAnd, FetchOr, FetchXor,
    }

    /// The methods of slices and arrays.
    Slice {
        Len, Get, GetMut, GetUnchecked, GetUncheckedMut, Iter, IterMut,
        Windows, Chunks, ChunksMut, ChunksExact, ChunksExactMut, Map,
    }

    Iteration {
        IntoIter, Next, Nth, Rev, StepBy, Take, Skip, Enumerate, Zip, Map,
        Filter, TakeWhile, SkipWhile, FilterMap, MapWhile, Chain, FlatMap, Flatten, Copied, Cloned,
    }

    /// What depends on a value's [`Impls`](super::impls::Impls). Each takes references, except for `Min` and `Max`.
    Trait {
        Clone, PartialCmp, Cmp,
        /// Whether `Ord::cmp` says so.
        IsGreater,
        Min, Max,
        /// The same fields, as a value of the type that it is told.
        Relabel,
    }

    /// The rest of std, and what its twins are written with.
    Std {
        Swap,
        Replace,
        /// Its argument.
        Identity,
        /// The value at the end of any references.
        Referent,
        /// The first and last of what is left of an inclusive range.
        Ends,
        /// The payload of a `Some` or an `Ok`, or else a fault with the given text.
        Expect,
        /// What has a twin only so that rustc can say that a kernel has no heap.
        Allocate,
    }

    /// The functions of `thread`, `workgroup` and `subgroup`.
    Thread {
        Index, Position, Extent,
        WorkgroupIndex, WorkgroupPosition, WorkgroupCount, WorkgroupSize, LocalIndex, LocalPosition,
        Barrier, Shared, SharedSlice, UninitialisedSlice, Broadcast,
        SubgroupSize, Lane, Ballot, Shuffle,
    }

    /// Text in a target's own language.
    Assembly { Inline, Directive, Require, Shared, MapWords, Cooperative, Product, Wait, Harmless, Arrival, Release }

    /// What `tile` is built on.
    Tile { Registers, Register, RegisterMut, Unrolled, Known, ValueOf, Serial, CheckAxis, Memory, Staging, Together, InTrial, Units }

    /// Arithmetic on cotangents of any type. [`Erased`](crate::device_fn::Erased) says what each does.
    Cotangent { Zero, LeftOut, Keep, UnsignedZeros, IsKept, IsNonzero, Convert, Add, Float }

    /// What [`crate::derivative`] declares.
    Derivative { Stop, Custom }
}

impl Operator {
    pub fn assigns(self) -> bool {
        self as usize >= Self::AddAssign as usize
    }
}

impl Slice {
    pub fn is_mutable(self) -> bool {
        matches!(
            self,
            Self::GetMut | Self::GetUncheckedMut | Self::IterMut | Self::ChunksMut | Self::ChunksExactMut
        )
    }
}

impl Intrinsic {
    /// Whether it is a method that takes `&mut self`.
    pub fn changes_its_receiver(self) -> bool {
        match self {
            Self::Operator(operator) => operator.assigns(),
            Self::Slice(method) => method.is_mutable(),
            other => matches!(other, Self::Iteration(Iteration::Next | Iteration::Nth)),
        }
    }
}
