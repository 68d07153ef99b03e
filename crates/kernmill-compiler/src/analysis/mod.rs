//! What can be learnt from a kernel's IR. Nothing here changes what a kernel does.
//!
//! | Analysis | Answers |
//! |---|---|
//! | [`ranges`] | Which checks and branches always go one way? |
//! | [`widths`] | Which 64-bit integers can be computed in 32 bits? |
//! | [`flow`] | Where does each 64-bit integer come from? The first two are built on this. |
//! | [`uniformity`] | Do all the threads of a workgroup reach each barrier together? |
//! | [`induction`] | Which values of a loop stay the same, and which grow evenly? |
//! | [`rows`] | In which loops does each thread read along a row of its own? |
//! | [`liveness`] | Which variables may still be read? |
//! | [`divergence`] | How do the lanes of a CPU's vector differ? |
//! | [`stacks`] | Which local arrays are written before they are read? |
//! | [`needs`] | Which optional features must the device have? |
//! | [`captures`] | What does each function use of the kernel around it? |

pub mod captures;
pub mod divergence;
pub mod flow;
pub mod induction;
pub mod liveness;
pub mod needs;
pub mod ranges;
pub mod rows;
pub mod stacks;
pub mod uniformity;
pub mod widths;
