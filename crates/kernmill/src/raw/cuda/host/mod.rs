//! Leaving the host's code out of a source that was written for nvcc, since NVRTC refuses it.
//!
//! ```text
//! struct Body { float mass; };                  kept, because the kernel names it
//! struct Log { std::ofstream file; };           blanked, because nothing that is kept does
//! __global__ void pull(Body *bodies) { .. }     kept
//! int main() { pull<<<1, 1>>>(..); }            blanked
//! ```
//!
//! Tokens become spaces, so every line keeps its number, and the preprocessor's lines stay. Declarations are
//! kept or blanked by name, all of one name together, so a wrong guess here is an undefined name and not
//! another meaning.

mod declarations;
mod edit;
mod files;
mod macros;
mod needs;
mod roles;
mod tokens;

use declarations::{Declaration, DeclarationKind, DeclarationReader, is_within};
use files::SourceFile;
use macros::Macros;
use needs::Needs;
use roles::Vocabulary;
use tokens::Tokens;

use super::compile::TranslationUnit;
use super::includes::values;

/// What a source has for each side.
pub struct Sides {
    /// The source and its headers, without the host's code.
    pub device: TranslationUnit,
    /// The names of the host's functions and variables.
    pub hosts: Vec<String>,
    pub kernels: Vec<KernelDeclaration>,
}

/// A kernel, as the text declares it.
pub struct KernelDeclaration {
    /// With its namespaces.
    pub name: String,
    /// With their parentheses.
    pub parameters: String,
}

pub fn separate(unit: &TranslationUnit, entries: &[&str]) -> Sides {
    let files = files::gather(unit);
    let tokens = Vec::from_iter(files.iter().map(|file| Tokens::of(&file.text)));
    let options = Vec::from_iter(values(unit, &["--define-macro", "-D"]).map(tokens::split));
    let entries = Vec::from_iter(entries.iter().copied().map(tokens::split));
    let mut macros = Macros::default();
    options.iter().for_each(|definition| macros.define(definition));
    for directive in tokens.iter().flat_map(|tokens| &tokens.directives) {
        match &directive.tokens[..] {
            [_, keyword, definition @ ..] if keyword.text == "define" => macros.define(definition),
            _ => {}
        }
    }
    let vocabulary = Vocabulary::new(&macros);
    let readers = Vec::from_iter(
        tokens.iter().map(|tokens| DeclarationReader::new(&tokens.code, &macros, &vocabulary.statements)),
    );
    let mut declarations =
        Vec::from_iter(readers.iter().map(|reader| reader.declarations(0..reader.code.len())));
    forget_fragments(&files, &mut declarations);

    let mut needs = Needs::new(&readers, &macros, &vocabulary);
    // Without a kernel there is nothing to keep, and the compiler's complaints about the rest say more.
    if readers.iter().any(|reader| reader.has(&vocabulary.kernel, 0..reader.code.len())) {
        needs.offer_all(&declarations);
    }
    entries.iter().for_each(|entry| needs.read(entry));
    for (tokens, declarations) in tokens.iter().zip(&declarations) {
        needs.read(&tokens.code[declarations.last().map_or(0, |last| last.tokens.end)..]);
        tokens.alternatives.iter().for_each(|line| needs.read(&line.tokens));
    }
    needs.settle();

    let mut edited = files.iter().enumerate().map(|(k, file)| {
        (file.name.clone(), edit::edit(file, &files, &tokens[k], &declarations[k], &needs.fates[k]))
    });
    let (name, text) = edited.next().unwrap_or_default();
    let kernels = readers.iter().zip(&declarations).flat_map(|(reader, declarations)| {
        declarations
            .iter()
            .filter(|declaration| vocabulary.is_kernel(reader, declaration))
            .filter_map(|declaration| kernel(reader, declaration))
    });
    Sides {
        device: TranslationUnit { name, text, headers: edited.collect(), options: unit.options.clone() },
        hosts: needs.hosts.iter().map(ToString::to_string).collect(),
        kernels: kernels.collect(),
    }
}

/// A file that is included within a declaration, as a table's numbers are, has no declarations of its own.
/// Nor has one that is not seen to be included at all.
fn forget_fragments(files: &[SourceFile], declarations: &mut [Vec<Declaration>]) {
    let reached = |mut pending: Vec<usize>| {
        let mut reached = vec![false; files.len()];
        while let Some(file) = pending.pop() {
            if !std::mem::replace(&mut reached[file], true) {
                pending.extend(files[file].includes.iter().map(|include| include.file));
            }
        }
        reached
    };
    let within = files.iter().zip(&*declarations).flat_map(|(file, declarations)| {
        file.includes
            .iter()
            .filter(|include| is_within(declarations, include.place))
            .map(|include| include.file)
    });
    let is_fragment = reached(within.collect());
    let is_included = reached(vec![0]);
    (0..files.len()).filter(|&k| is_fragment[k] || !is_included[k]).for_each(|k| declarations[k].clear());
}

fn kernel(reader: &DeclarationReader, declaration: &Declaration) -> Option<KernelDeclaration> {
    let DeclarationKind::Function { parameters, .. } = &declaration.kind else { return None };
    Some(KernelDeclaration {
        name: [&declaration.scope[..], &[reader.text(declaration.names[0])]].concat().join("::"),
        parameters: Vec::from_iter(parameters.clone().map(|at| reader.text(at))).join(" "),
    })
}
