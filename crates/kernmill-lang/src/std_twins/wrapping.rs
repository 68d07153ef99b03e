//! The operators of `Wrapping`.

use std::num::Wrapping;

use kernmill_macros::foreign;

use super::iterator::totals;
use crate::number::Integer;

/// Each row is an operator, and what it makes of the integer on its left and of its right side.
macro_rules! operators {
    ($($operator:ident $method:ident $assigning:ident $assign:ident, |$a:ident, $b:ident: $right:ty| $value:expr;)*) => {$(
        #[foreign]
        impl<T: Integer> $operator<$right> for Wrapping<T>
        where
            Self: std::ops::$operator<$right, Output = Self>,
        {
            fn $method(self, $b: $right) -> Self {
                let $a = self.0;
                Wrapping($value)
            }
        }

        #[foreign]
        impl<T: Integer> $assigning<$right> for Wrapping<T> {
            fn $assign(&mut self, $b: $right) {
                let $a = self.0;
                self.0 = $value;
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign, |a, b: Wrapping<T>| a.wrapping_add(b.0);
    Sub sub SubAssign sub_assign, |a, b: Wrapping<T>| a.wrapping_sub(b.0);
    Mul mul MulAssign mul_assign, |a, b: Wrapping<T>| a.wrapping_mul(b.0);
    Div div DivAssign div_assign, |a, b: Wrapping<T>| a.wrapping_div(b.0);
    Rem rem RemAssign rem_assign, |a, b: Wrapping<T>| a.wrapping_rem(b.0);
    BitAnd bitand BitAndAssign bitand_assign, |a, b: Wrapping<T>| a & b.0;
    BitOr bitor BitOrAssign bitor_assign, |a, b: Wrapping<T>| a | b.0;
    BitXor bitxor BitXorAssign bitxor_assign, |a, b: Wrapping<T>| a ^ b.0;
    Shl shl ShlAssign shl_assign, |a, b: usize| a.wrapping_shl(b as u32);
    Shr shr ShrAssign shr_assign, |a, b: usize| a.wrapping_shr(b as u32);
}

/// These also take a bare integer on their right.
macro_rules! assignments {
    ($($assigning:ident $assign:ident, |$a:ident, $b:ident| $value:expr;)*) => {$(
        #[foreign]
        impl<T: Integer> $assigning<T> for Wrapping<T> {
            fn $assign(&mut self, $b: T) {
                let $a = self.0;
                self.0 = $value;
            }
        }
    )*};
}

assignments! {
    AddAssign add_assign, |a, b| a.wrapping_add(b);
    SubAssign sub_assign, |a, b| a.wrapping_sub(b);
    MulAssign mul_assign, |a, b| a.wrapping_mul(b);
    DivAssign div_assign, |a, b| a.wrapping_div(b);
    RemAssign rem_assign, |a, b| a.wrapping_rem(b);
    BitAndAssign bitand_assign, |a, b| a & b;
    BitOrAssign bitor_assign, |a, b| a | b;
    BitXorAssign bitxor_assign, |a, b| a ^ b;
}

#[foreign]
impl<T: Integer> Neg for Wrapping<T>
where
    Self: std::ops::Neg<Output = Self>,
{
    fn neg(self) -> Self {
        Wrapping(self.0.wrapping_neg())
    }
}

#[foreign]
impl<T: Integer> Not for Wrapping<T>
where
    Self: std::ops::Not<Output = Self>,
{
    fn not(self) -> Self {
        Wrapping(!self.0)
    }
}

totals!([T: Integer] Wrapping<T>, Wrapping(T::ZERO), Wrapping(T::ONE), |a, b| Wrapping(a.0.wrapping_add(b.0)), Wrapping(a.0.wrapping_mul(b.0)));
