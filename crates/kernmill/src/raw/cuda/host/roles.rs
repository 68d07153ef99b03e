//! Whether a declaration is the device's, the host's, or either's as needed.

use std::collections::HashSet;
use std::ops::Range;

use super::declarations::{Declaration, DeclarationKind, DeclarationReader};
use super::macros::Macros;
use super::tokens::Token;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is marked for the device, or there is no telling what it is.
    Device,
    /// A type, a constant or a `constexpr` function, which is kept if its name is used.
    Shared,
    /// A host function. If its name is called its declaration stays, so that the call fails and does not go
    /// to an overload.
    Declared,
    /// A host function whose declaration changes what its class is, as a constructor's does.
    AlwaysDeclared,
    Host,
}

/// Each set has keywords, and the macros that lead to them.
pub struct Vocabulary<'a> {
    pub kernel: HashSet<&'a str>,
    pub host: HashSet<&'a str>,
    pub statements: HashSet<&'a str>,
    device: HashSet<&'a str>,
    compile_time: HashSet<&'a str>,
    constant: HashSet<&'a str>,
    class: HashSet<&'a str>,
    functions: HashSet<&'a str>,
    launches: HashSet<&'a str>,
    /// The macros that may declare something other than variables.
    intricate: HashSet<&'a str>,
}

/// Whether these tokens can declare no function and no class.
fn is_only_variables(tokens: &[Token]) -> bool {
    let is_forward = |statement: &[Token]| {
        let pastes = statement.iter().filter(|token| token.text == "##").count();
        statement.first().is_some_and(|first| matches!(first.text, "struct" | "class" | "union"))
            && statement.len() <= 2 + 2 * pastes
    };
    !tokens.iter().any(|token| matches!(token.text, "(" | "{" | "}"))
        && !tokens.split(|token| token.text == ";").any(is_forward)
}

impl<'a> Vocabulary<'a> {
    pub fn new(macros: &Macros<'a>) -> Self {
        Self {
            kernel: macros.leading_to(["__global__"]),
            host: macros.leading_to(["__host__"]),
            statements: macros.leading_to_a_body(|body| {
                body.last().is_some_and(|last| matches!(last.text, ";" | "{" | "}"))
            }),
            device: macros.leading_to([
                "__global__",
                "__device__",
                "__constant__",
                "__shared__",
                "__managed__",
            ]),
            compile_time: macros.leading_to(["constexpr", "consteval"]),
            constant: macros.leading_to([
                "const",
                "constexpr",
                "typedef",
                "using",
                "namespace",
                "template",
                "enum",
            ]),
            class: macros.leading_to(["struct", "class", "union", "namespace"]),
            launches: macros.leading_to_a_body(|body| {
                body.windows(2).any(|pair| pair[0].text == "<<" && pair[1].text == "<")
            }),
            intricate: macros.leading_to_a_body(|body| !is_only_variables(body)),
            functions: macros.leading_to_a_body(|body| {
                body.windows(2).any(|pair| pair[0].text == ")" && pair[1].text == "{")
            }),
        }
    }

    pub fn marks_device(&self, reader: &DeclarationReader, range: Range<usize>) -> bool {
        reader.has(&self.device, range)
    }

    pub fn is_kernel(&self, reader: &DeclarationReader, declaration: &Declaration) -> bool {
        match &declaration.kind {
            DeclarationKind::Function { parameters, .. } => {
                reader.has(&self.kernel, declaration.tokens.start..parameters.start)
            }
            _ => false,
        }
    }

    /// `class` is the name of the class that it is a member of.
    pub fn role(
        &self,
        reader: &DeclarationReader,
        declaration: &Declaration,
        class: Option<&str>,
        macros: &Macros,
    ) -> Role {
        let Range { start, end } = declaration.tokens;
        // A macro may stand for any name.
        let is_named = !declaration.names.is_empty()
            && declaration.names.iter().all(|&at| macros.bodies(reader.text(at)).is_empty());
        let shared = if is_named && class.is_none() { Role::Shared } else { Role::Device };
        match &declaration.kind {
            DeclarationKind::Function { body, .. } => {
                self.function(reader, declaration, start..body.unwrap_or(end), class, shared)
            }
            _ if class.is_some() => Role::Device,
            DeclarationKind::Class { members }
                if reader.has(&self.device, start..members.start)
                    || reader.has(&self.device, members.end..end) =>
            {
                Role::Device
            }
            DeclarationKind::Class { .. } => shared,
            DeclarationKind::Macro => {
                let has = |words| reader.has(words, start..end);
                let is_plain_function = has(&self.functions) && !has(&self.compile_time) && !has(&self.class);
                let arguments = reader.code.get(start + 2..end - 1).unwrap_or_default();
                let is_variable =
                    !has(&self.intricate) && !has(&self.constant) && is_only_variables(arguments);
                if !has(&self.device) && (is_plain_function || is_variable || has(&self.launches)) {
                    Role::Host
                } else {
                    Role::Device
                }
            }
            DeclarationKind::Other => match [reader.text(start), reader.text(start + 1)] {
                ["using", "namespace"] | ["static_assert", _] => Role::Device,
                ["texture" | "surface", "<"] => shared,
                _ if reader.has(&self.device, start..end) => Role::Device,
                ["struct" | "class" | "union", ..] if end - start == 3 => shared,
                _ if reader.has(&self.constant, start..end) => shared,
                _ => Role::Host,
            },
        }
    }

    fn function(
        &self,
        reader: &DeclarationReader,
        declaration: &Declaration,
        head: Range<usize>,
        class: Option<&str>,
        shared: Role,
    ) -> Role {
        let at = declaration.names[0];
        let name = reader.text(at);
        let words = || head.clone().map(|at| reader.text(at));
        // Another library's macro, as CUTLASS_DEVICE is.
        let is_foreign = |word: &str| word.contains("DEVICE") && !word.contains(|c: char| c.is_lowercase());
        let is_implicit = matches!(reader.before(head.end - 1), "default" | "delete");
        let is_qualified = reader.before(at) == "::" || reader.before(at) == "~" && class.is_none();
        let is_instantiation =
            words().zip(words().skip(1)).any(|(word, next)| word == "template" && next != "<");
        if reader.has(&self.device, head.clone()) || words().take(at - head.start).any(is_foreign) {
            Role::Device
        } else if reader.has(&self.compile_time, head.clone()) {
            if name == "operator" { Role::Device } else { shared }
        } else if is_qualified || is_instantiation {
            Role::Host
        } else if is_implicit {
            shared
        } else if class
            .is_some_and(|class| name == class || name == "operator" || words().any(|word| word == "virtual"))
        {
            Role::AlwaysDeclared
        } else if name == "operator" {
            Role::Host
        } else {
            Role::Declared
        }
    }
}
