//! The graph that arrays stand for, as data.
//!
//! A [`Node`](node::Node) is one of a few kinds. A view is a `strided` map, a reduction is described in
//! `reduce`, and whatever has launches of its own is a `primitive`. While a gradient is being taken, each new
//! node is also recorded on a `tape`, perhaps with a `rule`.

pub mod node;
pub mod primitive;
pub mod reduce;
pub mod rule;
pub mod strided;
pub mod tape;
pub mod value;
