//! Building the graph: the few ways of making a node, from which every operation is put together.
//!
//! An [`Array`](handle::Array) is a typed handle on a node, and `params` are values that hold arrays. `node`
//! makes any node. `view`, `reduce` and `primitive` make the kinds that need more than a function.
//!
//! This comes after `fuse` because making a node may evaluate it.

pub mod any;
pub mod components;
pub mod handle;
pub mod node;
pub mod params;
pub mod primitive;
pub mod reduce;
pub mod setting;
mod unread;
pub mod view;
