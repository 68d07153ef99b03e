//! The graph that arrays stand for, and the few primitives from which every operation is built.
//!
//! An [`Array`](handle::Array) is a typed handle on a [`Node`](node::Node). `view`, `reduce` and `product`
//! build the kinds of node that need more than a function. While a gradient is being taken, each new node is
//! also recorded on a `tape`, perhaps with a `rule`.

pub mod handle;
pub mod node;
pub mod params;
pub mod product;
pub mod reduce;
pub mod rule;
pub mod setting;
pub mod strided;
pub mod tape;
pub mod value;
pub mod view;
