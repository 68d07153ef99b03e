//! The declarations of a file or a class: where each ends, what kind it is, and which names it declares.
//!
//! Brackets and a few keywords are enough for that, so no types are needed.

use std::collections::HashSet;
use std::ops::Range;

use super::macros::Macros;
use super::tokens::{Token, nesting};

/// Words whose parentheses are no list of parameters, besides the likes of `__launch_bounds__`.
const SPECIFIERS: [&str; 9] = [
    "typeof",
    "__typeof",
    "alignas",
    "decltype",
    "__declspec",
    "_Pragma",
    "explicit",
    "requires",
    "static_assert",
];
/// The words that may follow a list of parameters.
const QUALIFIERS: [&str; 8] =
    ["const", "volatile", "noexcept", "throw", "override", "final", "requires", "try"];
const TYPE_KEYWORDS: [&str; 4] = ["struct", "class", "union", "enum"];

/// Its positions count tokens of code.
#[derive(Clone, Debug)]
pub struct Declaration<'a> {
    pub tokens: Range<usize>,
    pub kind: DeclarationKind,
    /// Where the names that it declares are. There may be some too many, but none too few.
    pub names: Vec<usize>,
    /// The namespaces that it is in.
    pub scope: Vec<&'a str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeclarationKind {
    /// The body of a constructor starts with its initialisers.
    Function {
        parameters: Range<usize>,
        body: Option<usize>,
    },
    Class {
        members: Range<usize>,
    },
    /// The use of a macro that stands for whole declarations.
    Macro,
    /// A variable, an alias, an enum or an assertion.
    Other,
}

/// Whether one of `declarations` has tokens on both sides of `place`.
pub fn is_within(declarations: &[Declaration], place: usize) -> bool {
    let next = declarations.partition_point(|declaration| declaration.tokens.end <= place);
    declarations.get(next).is_some_and(|declaration| declaration.tokens.start < place)
}

/// Deeper namespaces and classes than this are kept whole.
pub const DEEPEST: usize = 64;

pub struct DeclarationReader<'a, 'm> {
    pub code: &'a [Token<'a>],
    /// For each token, the next that is not within it.
    after: Vec<usize>,
    macros: &'m Macros<'a>,
    /// The macros that need no `;` after them.
    statements: &'m HashSet<&'a str>,
}

impl<'a, 'm> DeclarationReader<'a, 'm> {
    pub fn new(code: &'a [Token<'a>], macros: &'m Macros<'a>, statements: &'m HashSet<&'a str>) -> Self {
        let mut after = Vec::from_iter(1..=code.len());
        let mut open = vec![];
        for (at, token) in code.iter().enumerate() {
            match nesting(token.text) {
                1 => open.push(at),
                -1 => open.pop().into_iter().for_each(|start| after[start] = at + 1),
                _ => {}
            }
        }
        open.into_iter().for_each(|unclosed| after[unclosed] = code.len());
        Self { code, after, macros, statements }
    }

    /// It is empty outside the file.
    pub fn text(&self, at: usize) -> &'a str {
        self.code.get(at).map_or("", |token| token.text)
    }

    pub fn before(&self, at: usize) -> &'a str {
        self.text(at.wrapping_sub(1))
    }

    pub fn has(&self, words: &HashSet<&str>, range: Range<usize>) -> bool {
        self.code[range].iter().any(|token| words.contains(token.text))
    }

    /// It goes into namespaces and `extern "C"` blocks. What is cut short by the end of `range` is no
    /// declaration.
    pub fn declarations(&self, range: Range<usize>) -> Vec<Declaration<'a>> {
        let mut declarations = vec![];
        // For each open block, the namespaces outside it.
        let mut blocks = vec![];
        let mut scope = vec![];
        let mut at = range.start;
        while at < range.end && scope.len() < DEEPEST {
            if let Some(brace) = self.block(at) {
                blocks.push(scope.len());
                let names = self.code[at..brace].iter().filter(|token| token.is_word());
                let names = names.map(|token| token.text).skip_while(|&word| word != "namespace");
                scope.extend(names.skip(1));
                at = brace + 1;
            } else if self.text(at) == "}" {
                scope.truncate(blocks.pop().unwrap_or(0));
                at += 1;
            } else if matches!(self.text(at), ";" | ":" | "public" | "protected" | "private") {
                at += 1;
            } else {
                let Some(declaration) = self.macro_use(at).or_else(|| self.declaration(at..range.end)) else {
                    break;
                };
                at = declaration.tokens.end;
                declarations.push(Declaration { scope: scope.clone(), ..declaration });
            }
        }
        declarations
    }

    /// The brace of the namespace or `extern "C"` block that starts here.
    fn block(&self, start: usize) -> Option<usize> {
        let brace = match [self.text(start), self.text(start + 1)] {
            ["namespace", _] | ["inline", "namespace"] => {
                (start..self.code.len()).find(|&at| matches!(self.text(at), "{" | ";"))?
            }
            ["extern", _] => start + 2,
            _ => return None,
        };
        (self.text(brace) == "{").then_some(brace)
    }

    fn macro_use(&self, start: usize) -> Option<Declaration<'a>> {
        let name = self.text(start);
        let has_arguments = self.macros.has_parameters(name) && self.text(start + 1) == "(";
        let end = self.after[start + usize::from(has_arguments)];
        let is_whole = match self.text(end) {
            "{" => false,
            ";" => !self.macros.bodies(name).is_empty(),
            _ => self.statements.contains(name),
        };
        is_whole.then(|| Declaration {
            tokens: start..end,
            kind: DeclarationKind::Macro,
            names: vec![],
            scope: vec![],
        })
    }

    fn declaration(&self, range: Range<usize>) -> Option<Declaration<'a>> {
        let mut declaration =
            Declaration { tokens: range.clone(), kind: DeclarationKind::Other, names: vec![], scope: vec![] };
        // The last word that could be a name.
        let mut word = None;
        let mut keyword = "";
        let mut is_alias = false;
        let mut is_variable = false;
        let mut in_initialiser = false;
        let mut in_bases = false;
        let mut at = range.start;
        while at < range.end {
            let mut next = self.after[at];
            match self.text(at) {
                ";" => {
                    declaration.names.extend(word);
                    return Some(Declaration { tokens: range.start..next, ..declaration });
                }
                "}" => return Some(Declaration { tokens: range.start..at, ..declaration }),
                "," => {
                    declaration.names.extend(word.take());
                    in_initialiser = false;
                }
                _ if in_initialiser => {}
                "<" => next = self.after_arguments(at),
                "=" | "[" | ":" => {
                    declaration.names.extend(word.take());
                    in_initialiser = self.text(at) == "=";
                    is_variable |= in_initialiser;
                    in_bases |= self.text(at) == ":";
                }
                "{" => {
                    declaration.names.extend(word.take());
                    in_bases = false;
                    if keyword == "enum" {
                        declaration.names.extend((at..next).filter(|&k| matches!(self.before(k), "{" | ",")));
                    } else if !keyword.is_empty() {
                        declaration.kind = DeclarationKind::Class { members: at + 1..(next - 1).max(at + 1) };
                    }
                }
                "(" if matches!(self.text(at + 1), "*" | "&") => {
                    declaration.names.extend((at..next).filter(|&k| self.code[k].is_word()));
                    word = None;
                }
                "(" if is_alias || is_variable || in_bases || declaration.kind != DeclarationKind::Other => {}
                "(" => match word {
                    Some(name) if self.has_parameters_at(at) => return self.function(range, name, at),
                    _ => {}
                },
                "operator" if !is_alias => {
                    let list = (at + 2..range.end).find(|&k| matches!(self.text(k), "(" | ";"))?;
                    return self.function(range, at, list);
                }
                "typedef" | "using" => is_alias = true,
                "final" | "template" => {}
                text if TYPE_KEYWORDS.contains(&text) => {
                    keyword = if keyword == "enum" { keyword } else { text };
                    word = None;
                }
                _ if self.code[at].is_word() && !in_bases && !self.is_specifier(at) => word = Some(at),
                _ => {}
            }
            at = next;
        }
        None
    }

    /// The rest of a function, from the `(` of its parameters.
    fn function(&self, range: Range<usize>, name: usize, list: usize) -> Option<Declaration<'a>> {
        let mut body = None;
        let mut at = list;
        let end = loop {
            let next = *self.after[..range.end].get(at)?;
            match self.text(at) {
                ";" => break next,
                "}" => break at,
                ":" | "{" | "try" => _ = body.get_or_insert(at),
                _ => {}
            }
            // An initialiser may have braces too.
            if self.text(at) == "{" && !matches!(self.text(next), "," | "{" | "catch") {
                break next;
            }
            at = next;
        };
        let kind = DeclarationKind::Function { parameters: list..self.after[list], body };
        Some(Declaration { tokens: range.start..end, kind, names: vec![name], scope: vec![] })
    }

    /// Whether the word here has parentheses of its own, as an attribute has.
    fn is_specifier(&self, at: usize) -> bool {
        let word = self.text(at);
        let has_no_body = || self.text(self.after[at + 1]) != "{";
        let is_reserved = word.starts_with("__") && word.ends_with("__");
        self.text(at + 1) == "("
            && (is_reserved
                || SPECIFIERS.contains(&word)
                || TYPE_KEYWORDS.contains(&self.before(at))
                || self.macros.has_parameters(word) && has_no_body())
    }

    fn has_parameters_at(&self, list: usize) -> bool {
        let is_value = self.text(list + 1) == "-" || self.code.get(list + 1).is_some_and(Token::is_literal);
        let next = self.text(self.after[list]);
        let may_follow =
            QUALIFIERS.contains(&next) || next.starts_with("__") || !self.macros.bodies(next).is_empty();
        // As in `ALIGN(N) float x;` or `float (x)[4];`.
        let goes_on = matches!(next, "(" | "[")
            || self.code.get(self.after[list]).is_some_and(Token::is_word) && !may_follow;
        !is_value && !goes_on && !self.is_specifier(list - 1)
    }

    /// The end of the template arguments whose `<` is here.
    fn after_arguments(&self, mut at: usize) -> usize {
        let mut depth = 0;
        loop {
            match self.text(at) {
                "<" => depth += 1,
                ">" if depth == 1 => return at + 1,
                ">" => depth -= 1,
                ";" | "}" | "" => return at,
                _ => {}
            }
            at = self.after[at];
        }
    }
}
