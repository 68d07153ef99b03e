//! Which declarations the device's code needs, by following its words to what declares them.

use std::collections::{HashMap, HashSet};

use super::declarations::{DEEPEST, Declaration, DeclarationKind, DeclarationReader};
use super::macros::Macros;
use super::roles::{Role, Vocabulary};
use super::tokens::Token;

/// What becomes of a token.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Kept,
    Blank,
    /// The start of a function's body, where its declaration now ends.
    Semicolon,
}

/// A declaration that is left out unless something needs it.
struct Candidate<'a> {
    file: usize,
    declaration: Declaration<'a>,
    role: Role,
    /// How many classes it is within.
    depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NameUse<'a> {
    Named(&'a str),
    Called(&'a str),
}

pub struct Needs<'a, 'm> {
    readers: &'m [DeclarationReader<'a, 'm>],
    macros: &'m Macros<'a>,
    vocabulary: &'m Vocabulary<'a>,
    /// For each token of code, in each file.
    pub fates: Vec<Vec<Fate>>,
    /// The names of the host's functions and variables.
    pub hosts: Vec<&'a str>,
    /// A candidate is taken from here as it is kept.
    candidates: Vec<Option<Candidate<'a>>>,
    waiting: HashMap<NameUse<'a>, Vec<usize>>,
    ready: Vec<usize>,
    uses: HashSet<NameUse<'a>>,
}

impl<'a, 'm> Needs<'a, 'm> {
    pub fn new(
        readers: &'m [DeclarationReader<'a, 'm>],
        macros: &'m Macros<'a>,
        vocabulary: &'m Vocabulary<'a>,
    ) -> Self {
        Self {
            readers,
            macros,
            vocabulary,
            fates: readers.iter().map(|reader| vec![Fate::Kept; reader.code.len()]).collect(),
            hosts: vec![],
            candidates: vec![],
            waiting: HashMap::new(),
            ready: vec![],
            uses: HashSet::new(),
        }
    }

    /// Offers the declarations of each file.
    pub fn offer_all(&mut self, files: &[Vec<Declaration<'a>>]) {
        let readers = self.readers;
        let declarations = || {
            files.iter().enumerate().flat_map(|(file, declarations)| {
                declarations.iter().map(move |declaration| (file, declaration))
            })
        };
        let name = |(file, declaration): (usize, &Declaration)| {
            declaration.names.first().map(|&at| readers[file].text(at))
        };
        let specialises = |&(file, declaration): &(usize, &Declaration)| {
            declaration.names.first().is_some_and(|&at| readers[file].text(at + 1) == "<")
        };
        let is_kernel = |&(file, declaration): &(usize, &Declaration)| {
            self.vocabulary.is_kernel(&readers[file], declaration)
        };
        let kernels: HashSet<_> = declarations().filter(is_kernel).filter_map(name).collect();
        let declared: HashSet<_> =
            declarations().filter(|declaration| !specialises(declaration)).filter_map(name).collect();
        for own @ (file, declaration) in declarations() {
            let role = match (self.vocabulary.role(&readers[file], declaration, None, self.macros), name(own))
            {
                // A launcher that has its kernel's name would make the kernel's address ambiguous.
                (Role::Declared, Some(name)) if kernels.contains(name) => Role::Host,
                // Another library's template, such as its traits of a type, may be used where we cannot see.
                (Role::Shared, Some(name))
                    if specialises(&own) && !declared.contains(name) && name != "hash" =>
                {
                    Role::Device
                }
                (role, _) => role,
            };
            self.offer(Candidate { file, declaration: declaration.clone(), role, depth: 0 });
        }
    }

    fn offer(&mut self, candidate: Candidate<'a>) {
        let Candidate { file, ref declaration, role, .. } = candidate;
        let number = self.candidates.len();
        let names = Vec::from_iter(declaration.names.iter().map(|&at| self.readers[file].text(at)));
        self.fates[file][declaration.tokens.clone()].fill(Fate::Blank);
        self.candidates.push(Some(candidate));
        match role {
            Role::Device | Role::AlwaysDeclared => self.ready.push(number),
            Role::Shared => names.iter().for_each(|name| self.wait(number, NameUse::Named(name))),
            Role::Declared => names.iter().for_each(|name| self.wait(number, NameUse::Called(name))),
            Role::Host => {}
        }
        if !matches!(role, Role::Device | Role::Shared) {
            self.hosts.extend(names);
        }
    }

    fn wait(&mut self, candidate: usize, until: NameUse<'a>) {
        match self.uses.contains(&until) {
            true => self.ready.push(candidate),
            false => self.waiting.entry(until).or_default().push(candidate),
        }
    }

    /// Notes the words of something that is kept, and those of the macros among them.
    pub fn read(&mut self, tokens: &'a [Token<'a>]) {
        let mut pending = vec![tokens];
        while let Some(tokens) = pending.pop() {
            for (at, token) in tokens.iter().enumerate() {
                if self.note(NameUse::Named(token.text)) {
                    pending.extend(self.macros.bodies(token.text));
                }
                if tokens.get(at + 1).is_some_and(|next| matches!(next.text, "(" | "<")) {
                    self.note(NameUse::Called(token.text));
                }
            }
        }
    }

    /// Whether it is the first such use.
    fn note(&mut self, used: NameUse<'a>) -> bool {
        self.ready.extend(self.waiting.remove(&used).unwrap_or_default());
        self.uses.insert(used)
    }

    /// Keeps whatever is needed, until nothing more is.
    pub fn settle(&mut self) {
        while !self.ready.is_empty() {
            while let Some(number) = self.ready.pop() {
                self.candidates[number].take().into_iter().for_each(|candidate| self.keep(candidate));
            }
            if self.uses.contains(&NameUse::Named("##")) {
                let pasted =
                    Vec::from_iter(self.waiting.keys().copied().filter(|&used| self.may_be_pasted(used)));
                pasted.into_iter().for_each(|used| _ = self.note(used));
            }
        }
    }

    /// Whether `##` could make this name out of words that are in use.
    fn may_be_pasted(&self, used: NameUse) -> bool {
        let NameUse::Named(name) = used else { return false };
        let is_used = |part: Option<&str>| part.is_some_and(|part| self.uses.contains(&NameUse::Named(part)));
        // The lengths of the prefixes that can be made.
        let mut made = vec![0];
        for end in 1..=name.len().min(256) {
            if made.iter().any(|&start| is_used(name.get(start..end))) {
                made.push(end);
            }
        }
        made.last() == Some(&name.len())
    }

    fn keep(&mut self, Candidate { file, declaration, role, depth }: Candidate<'a>) {
        let reader = &self.readers[file];
        let mut kept = declaration.tokens.clone();
        if let (Role::Declared | Role::AlwaysDeclared, DeclarationKind::Function { body: Some(body), .. }) =
            (role, &declaration.kind)
        {
            self.fates[file][*body] = Fate::Semicolon;
            kept.end = *body;
        }
        self.fates[file][kept.clone()].fill(Fate::Kept);
        match &declaration.kind {
            // NVRTC refuses a function that is the host's alone, even one that is only declared.
            DeclarationKind::Function { .. } if !self.vocabulary.marks_device(reader, kept.clone()) => {
                let marks = (kept.start..declaration.names[0])
                    .filter(|&at| self.vocabulary.host.contains(reader.text(at)));
                marks.for_each(|at| self.fates[file][at] = Fate::Blank);
            }
            DeclarationKind::Class { members } if depth < DEEPEST => {
                let class = declaration.names.first().map_or("", |&at| reader.text(at));
                for member in reader.declarations(members.clone()) {
                    let role = self.vocabulary.role(reader, &member, Some(class), self.macros);
                    self.offer(Candidate { file, declaration: member, role, depth: depth + 1 });
                }
                self.read(&reader.code[kept.start..members.start]);
                kept.start = members.end;
            }
            _ => {}
        }
        self.read(&reader.code[kept]);
    }
}
