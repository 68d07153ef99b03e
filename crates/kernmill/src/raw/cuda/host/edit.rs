//! The text of a file, once its tokens have met their fates.

use std::ops::Range;

use kernmill_compiler::sorting::sort_by_key;

use super::declarations::{Declaration, is_within};
use super::files::SourceFile;
use super::needs::Fate;
use super::tokens::{Aside, Token, Tokens};

struct Edit {
    bytes: Range<usize>,
    text: String,
}

/// Its includes are made to name the edited files, which NVRTC knows only by their exact names.
pub fn edit(
    file: &SourceFile,
    files: &[SourceFile],
    tokens: &Tokens,
    declarations: &[Declaration],
    fates: &[Fate],
) -> String {
    let follows_blank = |place: usize| place > 0 && fates[place - 1] != Fate::Kept;
    let is_in_blank = |place: usize| {
        follows_blank(place) && fates.get(place) == Some(&Fate::Blank) && is_within(declarations, place)
    };
    // Macros outlast the function that defines them. A `#pragma unroll` or an `#include` goes with it.
    let goes = |line: &&Aside| {
        line.tokens.get(1).is_some_and(|keyword| matches!(keyword.text, "pragma" | "include"))
            && line.tokens.get(2).is_some_and(|pragma| pragma.text != "pack")
            && is_in_blank(line.place)
    };
    let alternatives = tokens.alternatives.iter().filter(|line| follows_blank(line.place));
    let asides = alternatives.chain(tokens.directives.iter().filter(goes)).flat_map(|line| &line.tokens);

    let blank = |token: &Token| Edit { bytes: token.bytes(), text: token.text.replace(|c| c != '\n', " ") };
    let mut edits = Vec::from_iter(asides.map(blank));
    edits.extend(tokens.code.iter().zip(fates).filter_map(|(token, fate)| match fate {
        Fate::Kept => None,
        Fate::Blank => Some(blank(token)),
        Fate::Semicolon => Some(Edit { bytes: token.bytes(), text: ";".into() }),
    }));
    edits.extend(file.includes.iter().filter(|include| !is_in_blank(include.place)).map(|include| Edit {
        bytes: include.bytes.clone(),
        text: format!("\"{}\"", files[include.file].name),
    }));
    sort_by_key(&mut edits, |edit| edit.bytes.start);

    let mut edited = String::new();
    let mut done = 0;
    for Edit { bytes, text } in edits {
        edited += &file.text[done..bytes.start];
        edited += &text;
        done = bytes.end;
    }
    edited + &file.text[done..]
}
