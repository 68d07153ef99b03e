//! Twins for other crates, each behind a feature. They are written with `#[foreign]`, as a user's would be.

pub mod __functions {}
