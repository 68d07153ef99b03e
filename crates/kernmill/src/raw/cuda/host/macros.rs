//! What a source's macros may stand for. They are never expanded, and a name has all of its definitions at
//! once.

use std::collections::{HashMap, HashSet};

use super::tokens::Token;

#[derive(Default)]
pub struct Macros<'a> {
    bodies: HashMap<&'a str, Vec<&'a [Token<'a>]>>,
    with_parameters: HashSet<&'a str>,
    /// For each word, the macros that have it in their bodies.
    users: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Macros<'a> {
    /// `definition` is what follows `#define`.
    pub fn define(&mut self, definition: &'a [Token<'a>]) {
        let [name, rest @ ..] = definition else { return };
        let mut body = rest;
        if rest.first().is_some_and(|next| next.text == "(" && next.start == name.bytes().end) {
            self.with_parameters.insert(name.text);
            body = rest.splitn(2, |token| token.text == ")").nth(1).unwrap_or_default();
        }
        self.bodies.entry(name.text).or_default().push(body);
        for word in body.iter().filter(|token| token.is_word()) {
            self.users.entry(word.text).or_default().push(name.text);
        }
    }

    pub fn bodies(&self, name: &str) -> &[&'a [Token<'a>]] {
        self.bodies.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn has_parameters(&self, name: &str) -> bool {
        self.with_parameters.contains(name)
    }

    /// `words`, and every macro that may expand to something with one of them in it.
    pub fn leading_to(&self, words: impl IntoIterator<Item = &'a str>) -> HashSet<&'a str> {
        let mut pending = Vec::from_iter(words);
        let mut found = HashSet::new();
        while let Some(word) = pending.pop() {
            if found.insert(word) {
                pending.extend(self.users.get(word).into_iter().flatten());
            }
        }
        found
    }

    /// The macros with a body that passes `test`, and those that use them.
    pub fn leading_to_a_body(&self, test: impl Fn(&[Token]) -> bool) -> HashSet<&'a str> {
        let passing = self.bodies.iter().filter(|(_, bodies)| bodies.iter().any(|body| test(body)));
        self.leading_to(passing.map(|(name, _)| *name))
    }
}
