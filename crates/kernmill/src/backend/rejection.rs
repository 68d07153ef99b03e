//! What a user is told when another compiler rejects the code that was generated for a kernel.
//!
//! Such a compiler quotes that code, at any length. The user wrote none of it, and needs the reason and a
//! line of Rust.

use kernmill_compiler::target::Listing;

use crate::support::caller::{self, Line};
use crate::{Error, ErrorKind};

/// The most characters that are kept of another's message.
const LONGEST: usize = 400;

/// `line` is the one in `listing` that the compiler named, if any. `caller` stands in for a line of the
/// library's.
pub fn rejected(said: &str, listing: &Listing, line: Option<usize>, caller: Option<Line>) -> Error {
    let position = caller::shown(listing.origin(line), caller);
    let message = format!("the device's compiler rejected the code generated for it: {}", gist(said));
    Error::new(ErrorKind::Compile, format!("{message}\n  --> {position}"))
}

/// The start of a message, on one line, and without the frame in which naga quotes source.
pub fn gist(said: &str) -> String {
    let prose = said.lines().filter(|line| !line.contains(['│', '┌']));
    let mut gist = Vec::from_iter(prose.flat_map(str::split_whitespace)).join(" ");
    if let Some((end, _)) = gist.char_indices().nth(LONGEST) {
        gist.replace_range(end.., "...");
    }
    gist
}
