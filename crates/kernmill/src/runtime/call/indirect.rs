//! Launching a call on a grid whose size is in a buffer.

use kernmill_compiler::passes::indirect;
use kernmill_lang::data::Data;

use super::{BoundBuffer, BufferUse, Call};
use crate::backend::info::AddressSpace;
use crate::backend::{Backend, Span};
use crate::runtime::cache::Compiled;
use crate::runtime::grid::Geometry;
use crate::{Error, Result, Slice};

impl Call<'_> {
    /// Has `work` take this call with the `counts` of its grid as one more buffer.
    pub(super) fn with_counts(
        &self,
        counts: &Slice<u32>,
        work: impl FnOnce(&mut Call) -> Result<()>,
    ) -> Result<()> {
        counts.span()?;
        if !(1..=3).contains(&counts.len()) {
            return Err(Error::invalid(format!(
                "an indirect grid has one, two or three counts, not {}: pass a range of the buffer",
                counts.len()
            )));
        }
        // A barrier may depend on the counts, which WGSL allows only if their binding is read-only.
        let shares_a_binding = counts.device().info().address_space == AddressSpace::Opaque
            && self.buffers.iter().any(|bound| bound.writes() && bound.is_in(counts.storage()));
        let copy = shares_a_binding.then(|| counts.to_buffer(counts.device())).transpose()?;
        let counts = copy.as_deref().unwrap_or(counts);

        let mut call = Call {
            arguments: self.arguments.clone(),
            buffers: self.buffers.iter().copied().collect(),
            error: self.error.clone(),
            ..*self
        };
        call.buffers.push(BoundBuffer {
            map_word: None,
            name: "the grid",
            storage: counts.storage(),
            span: counts.span()?,
            element: const { &u32::TYPE },
            usage: BufferUse::Counts,
            word: call.arguments.counts(counts.len()),
            each: counts.len().into(),
        });
        work(&mut call)
    }
}

/// Writes the grid that `counts` ask for in the header of `words`, and gives its workgroups unless it is empty.
/// The back end must have no work in flight.
pub(super) fn read_grid(
    backend: &mut dyn Backend,
    counts: Span,
    geometry: &Geometry,
    compiled: &Compiled,
    words: &mut [u32],
) -> Result<Option<[u32; 3]>> {
    let mut extent = [0; 3];
    backend.read(Some(counts))?.with_bytes(&mut |bytes| {
        let counts = Vec::from_iter(bytes.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)));
        extent = indirect::extent(&counts, compiled.grid_unit);
    })?;
    if extent.contains(&0) {
        return Ok(None);
    }
    let geometry = Geometry { extent, threads: extent.iter().product(), ..*geometry };
    geometry.write(&compiled.layout, false, words).map(Some)
}
