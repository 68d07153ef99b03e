//! Slices whose bytes are no multiple of 4, as those of three `f16`s are. WebGPU binds only whole words.
//!
//! Such a slice is bound with the two bytes after it. Those must be nobody's, so a slice that does not end
//! its buffer goes by way of a copy. `arrayLength` would count them, so each set of ragged bindings gets a
//! shader that subtracts one.

use std::sync::Arc;

use kernmill_compiler::sorting::sort;
use naga::{Expression, GlobalVariable, Handle, Module};

use crate::backend::Span;
use crate::raw::Argument;
use crate::raw::argument::ArgumentValue;
use crate::runtime::buffer::Storage;
use crate::runtime::command::Touch;
use crate::{Buffer, Result, SliceMut};

pub fn is_ragged(span: Span) -> bool {
    !span.len.is_multiple_of(4)
}

pub fn in_whole_words(span: Span) -> Span {
    Span { len: span.len.next_multiple_of(4), ..span }
}

/// Where in the source each call of `arrayLength` on `global` starts.
pub fn length_calls(module: &Module, global: Handle<GlobalVariable>) -> Vec<usize> {
    let helpers = module.functions.iter().map(|(_, function)| function);
    let functions = helpers.chain(module.entry_points.iter().map(|point| &point.function));
    let mut calls = vec![];
    for function in functions {
        for (call, expression) in function.expressions.iter() {
            if let Expression::ArrayLength(array) = *expression
                && function.originating_global(array) == Some(global)
            {
                calls.extend(function.expressions.get_span(call).to_range().map(|name| name.start));
            }
        }
    }
    calls
}

/// `text` with one taken from the result of each of `calls`.
pub fn shortened(text: &str, mut calls: Vec<usize>) -> String {
    sort(&mut calls);
    let mut edited = String::new();
    let mut done = 0;
    for start in calls {
        let end = start + call_len(&text[start..]);
        edited += &format!("{}({} - 1u)", &text[done..start], &text[start..end]);
        done = end;
    }
    edited + &text[done..]
}

/// The length of the call at the start of `text`, up to its closing parenthesis.
fn call_len(text: &str) -> usize {
    let mut parentheses = 0;
    // WGSL's block comments nest.
    let mut comments = 0;
    let mut len = 0;
    loop {
        let rest = &text.as_bytes()[len..];
        match (rest, comments) {
            ([], _) => return len,
            ([b'/', b'*', ..], _) => (comments, len) = (comments + 1, len + 1),
            ([b'*', b'/', ..], 1..) => (comments, len) = (comments - 1, len + 1),
            ([b'/', b'/', ..], 0) => {
                len += rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count() - 1
            }
            ([b'(', ..], 0) => parentheses += 1,
            ([b')', ..], 0) if parentheses == 1 => return len + 1,
            ([b')', ..], 0) => parentheses -= 1,
            _ => {}
        }
        len += 1;
    }
}

/// A copy of a slice that cannot be bound in place, with padding after it.
pub struct StagedSlice<'a> {
    original: SliceMut<'a, u8>,
    copy: Buffer<u8>,
    /// The copy's.
    span: Span,
    writes: bool,
}

impl<'a> StagedSlice<'a> {
    /// `None` if `argument` can be bound as it is, which it cannot if its buffer `is_taken` by another binding.
    pub fn of(argument: &Argument<'a>, writes: bool, is_taken: bool) -> Result<Option<Box<Self>>> {
        let ArgumentValue::Buffer { storage, span: Ok(span), .. } = argument.value else { return Ok(None) };
        let has_padding = span.start + span.len == storage.bytes && !storage.is_imported();
        if !is_taken && (!is_ragged(span) || has_padding) {
            return Ok(None);
        }
        let original = SliceMut::of_bytes(storage, span);
        let copy = original.to_buffer(&storage.device)?;
        Ok(Some(Box::new(Self { span: copy.span()?, copy, original, writes })))
    }

    pub fn touch(&self) -> Touch<&Arc<Storage>> {
        Touch { buffer: self.copy.storage(), span: self.span, writes: self.writes }
    }

    pub fn write_back(&mut self) -> Result<()> {
        if self.writes { self.original.copy_from(&self.copy) } else { Ok(()) }
    }
}
