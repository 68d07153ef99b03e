//! Whether the host's `x.next()`, `x.cmp(y)` or `x.clone()` is the method of std's trait, as the kernel's is.
//!
//! On a user's type an inherent method of that name would win, and no decoy can stand between the two. But rustc counts an
//! import of a trait as used only if a call resolves to that trait. So the copy repeats the host's call beside such an
//! import, which must not be unused. Where there is nothing to check, a call on the *witness* uses it instead.

use super::description::{Callee, Describe};
use super::impls::Derived;
use super::operators;
use super::probe::{Probe, never};

pub mod imports {
    pub use std::clone::Clone;
    pub use std::cmp::{Ord, PartialOrd};
    pub use std::iter::Iterator;
}

/// Describes the library's twin of a method of the trait that `Tag` stands for.
pub struct OfTrait<Tag, D>(pub Tag, pub D);

impl<Tag, D: Describe> Describe for OfTrait<Tag, D> {
    fn callee() -> Callee {
        D::callee()
    }
}

/// Holds if the type has the marked impl on which the methods with this tag depend.
pub trait Marks<Tag> {}

macro_rules! tags {
    ($($(#[$doc:meta])* $tag:ident: $marked:ident;)*) => {
        pub mod tags {
            $($(#[$doc])* pub struct $tag;)*
        }

        $(impl<T: operators::$marked> Marks<tags::$tag> for T {})*
    };
}

tags! {
    Clone: Clone;
    Iterator: Iterator;
    Ord: Ord;
    PartialOrd: PartialOrd;
    /// `Ord`'s `min`, `max` and `clamp`. They have no decoys, which would compete with those of the numbers.
    Extremes: PartialOrd;
}

/// The witness of a call that needs no check.
#[derive(Clone)]
pub struct Unchecked;

/// The witness of a call that must use the import itself.
pub struct Checked;

impl Checked {
    /// It hides the trait's.
    pub fn clone(self) {}
}

/// A [fallback](super::note::fallbacks) that is asked as `(&&(receiver, callee))`. A type parameter is never checked, since
/// its methods come from its bounds.
pub trait Witnesses<W> {
    fn witness(&self) -> W {
        never()
    }
}

impl<T: Derived, R, Tag, D> Witnesses<Checked> for &(Probe<T>, Probe<(R, OfTrait<Tag, D>)>) {}
impl<T: Marks<Tag>, R, Tag, D> Witnesses<Checked> for &&(Probe<T>, Probe<(R, OfTrait<Tag, D>)>) {}
impl<T: ?Sized, C> Witnesses<Unchecked> for (Probe<T>, Probe<C>) {}

impl<R, D> Probe<(R, OfTrait<tags::Extremes, D>)> {
    /// Has the tag in place of a decoy. These methods take `self` by value, so no other can come before them.
    #[deprecated(since = "TBD")]
    pub fn vouch_for<T>(self, call: T) -> T {
        call
    }
}

pub trait Unvouched: Sized {
    fn vouch_for<T>(self, call: T) -> T {
        call
    }
}

impl<T: ?Sized> Unvouched for Probe<T> {}
