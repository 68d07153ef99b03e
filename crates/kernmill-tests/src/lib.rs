//! The programs of the README and the manual, as doctests. Those of `browser.md`, `models.md` and `mpi.md` run with their own crates.

macro_rules! pages {
    ($($page:ident)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../../docs/", stringify!($page), ".md"))]
        mod $page {}
    )*};
}

pages!(architecture arrays crates debugging devices gradients interop language math matmul performance primitives raw start streams tiles);

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}
