//! C++ as tokens, before it is preprocessed. Any text gives some, since NVRTC is the one to complain.

use std::ops::Range;

const PAIRS: [&str; 8] = ["::", "##", "->", "==", "!=", "<=", ">=", "<<"];

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    /// For the `device` of `__attribute__((device))` and its like, this is the usual spelling.
    pub text: &'a str,
    pub start: usize,
    end: usize,
    starts_line: bool,
}

impl Token<'_> {
    pub fn bytes(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn is_word(&self) -> bool {
        self.text.chars().all(is_in_words) && !self.is_literal()
    }

    pub fn is_literal(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit()) || self.text.ends_with(['"', '\''])
    }
}

/// Tokens that take no part in the structure of the code around them.
pub struct Aside<'a> {
    pub tokens: Vec<Token<'a>>,
    /// How many tokens of code come before them.
    pub place: usize,
}

/// A file's tokens. Every branch of an `#if` is there, since only NVRTC knows which is taken.
#[derive(Default)]
pub struct Tokens<'a> {
    pub code: Vec<Token<'a>>,
    /// All but the conditions. Each starts with its `#`.
    pub directives: Vec<Aside<'a>>,
    /// The lines of an `#else` that opens or closes the same brackets as its `#if` did.
    pub alternatives: Vec<Aside<'a>>,
}

/// An `#if` that has not ended.
struct Conditional {
    /// How many brackets were open at its start.
    depth: isize,
    branch: Branch,
    outer: Branch,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Code,
    Alternative,
    /// That of an `#if 0`, which may hold anything.
    Never,
}

impl<'a> Tokens<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut sorted = Self::default();
        let mut conditions: Vec<Conditional> = vec![];
        let mut depth = 0;
        for line in split(text).chunk_by(|_, next| !next.starts_line) {
            let branch = conditions.last().map_or(Branch::Code, |last| last.branch);
            let aside = || Aside { tokens: line.to_vec(), place: sorted.code.len() };
            match (&Vec::from_iter(line.iter().take(4).map(|token| token.text))[..], branch) {
                (["#", "if", "0"], _) => {
                    conditions.push(Conditional { depth, branch: Branch::Never, outer: branch })
                }
                (["#", "if" | "ifdef" | "ifndef", ..], _) => {
                    conditions.push(Conditional { depth, branch, outer: branch })
                }
                (["#", "else" | "elif", ..], _) => conditions.last_mut().into_iter().for_each(|last| {
                    let is_uneven = last.depth != depth && last.outer == Branch::Code;
                    last.branch = if is_uneven { Branch::Alternative } else { last.outer };
                }),
                (["#", "endif", ..], _) => drop(conditions.pop()),
                (_, Branch::Never) => {}
                (["#", ..], _) => sorted.directives.push(aside()),
                (_, Branch::Alternative) => sorted.alternatives.push(aside()),
                (_, Branch::Code) => {
                    depth += line.iter().map(|token| nesting(token.text)).sum::<isize>();
                    sorted.code.extend(line);
                }
            }
        }
        sorted
    }
}

/// 1 for a bracket that opens, and -1 for one that closes.
pub fn nesting(token: &str) -> isize {
    match token {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

fn is_in_words(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii() && !c.is_whitespace()
}

pub fn split(text: &str) -> Vec<Token<'_>> {
    let mut tokens = vec![];
    let mut start = 0;
    let mut starts_line = true;
    while start < text.len() {
        let rest = &text[start..];
        if let Some(len) = gap(rest) {
            starts_line |= rest.starts_with(['\n', '\r']);
            start += len;
        } else {
            let text = &rest[..token_len(rest)];
            tokens.push(Token { text, start, end: start + text.len(), starts_line });
            starts_line = false;
            start += text.len();
        }
    }
    respell_attributes(&mut tokens);
    tokens
}

/// `__device__` and the other marks are short for attributes, which a source may write out.
fn respell_attributes(tokens: &mut [Token]) {
    let marks = ["__device__", "__global__", "__host__", "__constant__", "__shared__", "__managed__"];
    // How many brackets are open in the attribute that this is in.
    let mut open = None;
    for token in tokens {
        open = match (token.text, open) {
            ("__attribute__", _) => Some(0),
            (text, open) => open.map(|open| open + nesting(text)).filter(|&open| open > 0),
        };
        if open == Some(2) {
            token.text =
                marks.into_iter().find(|mark| mark.trim_matches('_') == token.text).unwrap_or(token.text);
        }
    }
}

/// The length of the space, comment or joined line at the start of `text`.
fn gap(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'\\', b'\r', b'\n', ..] => Some(3),
        [b'\\', b'\n' | b'\r', ..] => Some(2),
        [b'/', b'*', ..] => Some(text[2..].find("*/").map_or(text.len(), |end| end + 4)),
        [b'/', b'/', ..] => {
            let is_joined = |end: usize| text[..end].trim_end_matches('\r').ends_with('\\');
            let mut ends = text.match_indices('\n').map(|(end, _)| end);
            Some(ends.find(|&end| !is_joined(end)).unwrap_or(text.len()))
        }
        _ => text.chars().next().filter(|c| c.is_whitespace() || c.is_ascii_control()).map(char::len_utf8),
    }
}

fn token_len(text: &str) -> usize {
    let is_number = text.starts_with(|c: char| c.is_ascii_digit());
    let word = text.find(|c| !(is_in_words(c) || is_number && c == '\'')).unwrap_or(text.len());
    match text.split_at(word) {
        ("R" | "LR" | "uR" | "UR" | "u8R", rest) if rest.starts_with('"') => {
            let end = || {
                let (delimiter, _) = rest[1..].split_once('(')?;
                rest.find(&format!("){delimiter}\"")).map(|end| word + end + delimiter.len() + 2)
            };
            end().unwrap_or(text.len())
        }
        ("", _) if text.starts_with(['"', '\'']) => quoted_len(text.as_bytes()),
        ("", _) => 1 + usize::from(PAIRS.iter().any(|pair| text.starts_with(pair))),
        _ => word,
    }
}

/// One that is never closed, as in `#error don't`, ends with its line.
fn quoted_len(text: &[u8]) -> usize {
    let mut len = 1;
    loop {
        match text[len..] {
            [b'\\', b'\r', b'\n', ..] => len += 3,
            [b'\\', _, ..] => len += 2,
            [] | [b'\n', ..] => return len,
            [next, ..] if next == text[0] => return len + 1,
            _ => len += 1,
        }
    }
}
