//! From a scheduled [`Program`](crate::pipeline::Program) to text. The emitters do not optimise.

mod listing;
pub mod needs;
pub mod ptx;
pub mod wgsl;

pub use listing::Listing;

/// Appends a formatted line to `$self.listing`, at `$self.depth`.
macro_rules! put {
    ($self:ident, $($format:tt)*) => {{
        let line = format!($($format)*);
        $self.listing.text.extend(std::iter::repeat_n("  ", $self.depth).chain([&*line, "\n"]));
    }};
}

use put;

/// A kernel's name, as far as every target allows it in a comment or an identifier.
pub fn plain_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}
