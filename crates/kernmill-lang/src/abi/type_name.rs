//! The only code that reads `std::any::type_name` for its meaning.
//!
//! Generic code has no bound by which to ask about a type, so some questions can only be put to its name. rustc does not
//! promise how it spells one, and the tests pin each spelling that is relied on here.

use std::fmt;

/// The crates whose functions the library writes twins for.
const WITH_LIBRARY_TWINS: [&str; 9] = [
    "core::",
    "alloc::",
    "std::",
    "half::",
    "num_complex::",
    "glam::",
    "libm::",
    "num_traits::",
    "kernmill_lang::",
];

/// How the name of a constructor's type ends.
const CONSTRUCTOR: &str = "::{{constructor}}";

#[derive(Clone, Copy, PartialEq)]
pub struct TypeName(pub &'static str);

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl TypeName {
    pub fn of<T: ?Sized>() -> Self {
        Self(std::any::type_name::<T>())
    }

    /// `Point` for `app::Point<f32>`.
    pub fn short(self) -> &'static str {
        let path = self.0.split('<').next().unwrap_or(self.0).trim_end_matches(':');
        path.rsplit("::").next().unwrap_or(path)
    }

    /// How many references the type begins with.
    pub fn references(self) -> usize {
        // Lifetimes may be printed as `&'_ T`.
        let words = self.0.split_inclusive(['&', ' ']);
        let prefix = words.take_while(|word| matches!(*word, "&" | "mut " | "'_ "));
        prefix.filter(|word| *word == "&").count()
    }

    pub fn is_mutable_reference(self) -> bool {
        self.0.starts_with("&mut ") || self.0.starts_with("&'_ mut ")
    }

    /// Whether there is a reference among the type and its generic arguments.
    pub fn mentions_reference(self) -> bool {
        self.0.contains('&')
    }

    /// Whether it is known to be made only of integers, text and the standard library's containers.
    pub fn has_no_floats(self) -> bool {
        const PLAIN: &str = "bool char str u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize";
        self.0.split(['<', '>', '(', ')', '[', ']', ',', ';', '&', ' ']).all(|word| {
            let is_standard = ["core::", "alloc::", "std::"].iter().any(|library| word.starts_with(library));
            let is_length = word.bytes().all(|byte| byte.is_ascii_digit());
            is_standard || is_length || PLAIN.split(' ').any(|plain| plain == word)
        })
    }

    pub fn is_option(self) -> bool {
        self.0.starts_with("core::option::Option<") && self.0.ends_with('>')
    }

    /// Whether it is a struct or an enum, and not a primitive, a reference, an array or a tuple.
    pub fn is_nominal(self) -> bool {
        self.0.contains("::") && !self.0.starts_with(['&', '*', '[', '('])
    }

    /// Whether it is, or refers to, the [wrapper](super::probe::InKernel) around a method's receiver.
    pub fn is_receiver_wrapper(self) -> bool {
        self.0.contains("::probe::InKernel<")
    }

    /// `Circle`, if this is the type of the constructor `Shape::Circle`.
    pub fn constructed(self) -> Option<&'static str> {
        self.0.strip_suffix(CONSTRUCTOR).map(|path| FunctionPath::of(path).name)
    }

    /// Whether this is the type of the constructor of the tuple struct `made`, and not of one of its variants.
    pub fn constructs_struct(self, made: Self) -> bool {
        without_generics(self.0) == without_generics(made.0) + CONSTRUCTOR
    }

    /// A function's path, without its own generic arguments.
    pub fn function_path(self) -> String {
        let FunctionPath { owner, name } = FunctionPath::of(self.0);
        format!("{owner}::{name}")
    }

    /// Whether this is the type of the twin of the function `host`. `identical` says whether the twin's original has the
    /// very type of `host`, where that is known.
    pub fn is_twin_of(self, host: Self, identical: Option<bool>) -> bool {
        identical == Some(true) || {
            let twin = FunctionPath::of(self.0);
            let host = FunctionPath::of(host.0);
            // Two functions in different blocks of one body can share a name, which therefore counts only without identity.
            stands_in_for(twin, host) || identical.is_none() && twin.original() == host
        }
    }
}

fn without_generics(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |character: &char| {
        let before = depth;
        depth += i32::from(*character == '<') - i32::from(*character == '>');
        before == 0 && depth == 0
    };
    name.replace("->", "").chars().filter(is_outside).collect()
}

/// The name of a function's type, less the function's own generic arguments.
#[derive(Clone, Copy, PartialEq)]
struct FunctionPath<'a> {
    /// A module, a type, or `<Type as Trait>`.
    owner: &'a str,
    name: &'a str,
}

impl<'a> FunctionPath<'a> {
    fn of(type_name: &'a str) -> Self {
        let end = last_outside_brackets(type_name, |before| !before.ends_with('<'));
        let (owner, name) = type_name[..end].rsplit_once("::").unwrap_or_default();
        Self { owner, name }
    }

    /// The function of which this would be the marked twin.
    fn original(self) -> Self {
        match self.name.strip_suffix("__in_kernels") {
            Some(name) => Self { name, ..self },
            // A free function's twin is in a type that has the function's path.
            None if self.name == "twin" => Self::of(self.owner),
            None => self,
        }
    }

    /// Where it is declared: in its trait, if it has one.
    fn home(self) -> &'a str {
        match self.owner.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) {
            Some(qualified) => {
                &qualified[last_outside_brackets(qualified, |before| before.ends_with(" as "))..]
            }
            None => self.owner,
        }
    }
}

/// The length of the longest prefix that passes `test` and does not end in or with a pair of angle brackets.
fn last_outside_brackets(text: &str, test: impl Fn(&str) -> bool) -> usize {
    let mut depth = 0;
    for (at, character) in text.char_indices().rev() {
        match character {
            '>' if !text[..at].ends_with('-') => depth += 1,
            '<' => depth -= 1,
            _ if depth == 0 && test(&text[..at + character.len_utf8()]) => return at + character.len_utf8(),
            _ => {}
        }
    }
    0
}

/// Whether `twin` is the library's, for the function of std that `host` is.
fn stands_in_for(twin: FunctionPath<'_>, host: FunctionPath<'_>) -> bool {
    let is_associated = twin.name.ends_with("__in_kernels");
    let modules = if is_associated { "kernmill_lang::" } else { "kernmill_lang::std_twins::" };
    twin.home().starts_with(modules)
        && twin.original().name == host.name
        && WITH_LIBRARY_TWINS.iter().any(|root| host.home().starts_with(root))
}
