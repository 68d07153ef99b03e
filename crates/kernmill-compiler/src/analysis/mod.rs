//! What can be learnt from a kernel's IR. Nothing here changes what a kernel does.

pub mod captures;
pub mod flow;
pub mod needs;
pub mod ranges;
pub mod uniformity;
pub mod widths;
