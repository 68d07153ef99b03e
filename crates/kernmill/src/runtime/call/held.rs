//! A launch that is kept, so that kernels which are derived from it can be launched on the same arguments.

use kernmill_compiler::arguments::LaunchArguments;
use kernmill_compiler::derivatives::DerivedKernel;
use kernmill_compiler::ir::Kernel;
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::lower::stage::{Generator, Stage, Staged};
use kernmill_lang::abi::types::Type;
use kernmill_lang::data::Data;
use smallvec::SmallVec;

use super::{BoundBuffer, BufferUse, Call};
use crate::runtime::command::Spoils;
use crate::runtime::grid::{Geometry, GridCounts};
use crate::{Buffer, Error, ErrorKind, Grid, Result, Slice};

#[derive(Clone)]
pub struct HeldCall {
    /// Its header has the grid.
    pub arguments: LaunchArguments,
    pub buffers: Vec<HeldBuffer>,
    pub shape: LaunchShape,
    pub geometry: Geometry,
    pub tape_words: Option<usize>,
    grid: Grid,
    workgroup: Option<GridCounts>,
}

pub struct HeldBuffer {
    pub bytes: Buffer<u8>,
    pub element: &'static Type,
    name: &'static str,
    usage: BufferUse,
    word: usize,
}

impl Clone for HeldBuffer {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes.alias(), ..*self }
    }
}

impl HeldBuffer {
    pub fn is_writable(&self) -> bool {
        self.usage.writes()
    }
}

impl Call<'_> {
    pub(in crate::runtime) fn held(&self, grid: Grid) -> Result<HeldCall> {
        let request = self.request(grid, self.device()?.info())?;
        let mut arguments = self.arguments.clone();
        request.geometry.write_unscheduled(&mut arguments.words);
        let hold = |&BoundBuffer { name, storage, span, element, usage, word, .. }: &BoundBuffer| {
            HeldBuffer { bytes: Buffer::of_span(storage, span), element, name, usage, word }
        };
        Ok(HeldCall {
            arguments,
            buffers: self.buffers.iter().map(hold).collect(),
            shape: request.shape,
            geometry: request.geometry,
            tape_words: self.tape_words,
            grid,
            workgroup: self.workgroup,
        })
    }

    /// Adds one of a derived kernel's own buffers.
    pub(in crate::runtime) fn pass_extra<'a>(
        self,
        name: &'static str,
        bytes: &'a Slice<u8>,
    ) -> Result<Call<'a>>
    where
        Self: 'a,
    {
        let mut call = Call { buffers: self.buffers.iter().copied().collect(), ..self };
        let element = const { &u32::TYPE };
        let word = call.arguments.buffer(name, element, true, bytes.len() / 4, None);
        let (storage, span) = (bytes.storage(), bytes.span()?);
        call.add(BoundBuffer {
            name,
            storage,
            span,
            element,
            usage: BufferUse::Atomic,
            word,
            map_word: None,
            each: 0.into(),
        });
        Ok(call)
    }
}

impl HeldCall {
    /// A call on its buffers as they now are. `identity` tells the derived kernel from all others of the same primal.
    pub fn call(&self, identity: &[usize], writes: bool) -> Result<Call<'_>> {
        let mut call = Call {
            arguments: self.arguments.clone(),
            wide: self.shape.wide,
            units: None,
            tape_words: None,
            workgroup: self.workgroup,
            buffers: SmallVec::new(),
            device: None,
            error: None,
            spoils: Spoils::ByAnyBuffer,
        };
        call.arguments.shared_buffers.clear();
        call.arguments.identity.extend_from_slice(identity);
        for &HeldBuffer { ref bytes, element, name, usage, word } in &self.buffers {
            let usage = if usage.writes() && !writes { BufferUse::Read } else { usage };
            let (storage, span) = (bytes.storage(), bytes.span()?);
            call.add(BoundBuffer {
                name,
                storage,
                span,
                element,
                usage,
                word,
                map_word: None,
                each: 0.into(),
            });
        }
        Ok(call)
    }

    /// `call` has been given the kernel's extra arguments.
    pub fn launch(&self, mut call: Call, derived: &DerivedKernel) -> Result<()> {
        debug_assert_eq!(call.arguments.words.len(), derived.kernel.argument_words);
        let mut grid = self.grid;
        if let Some(size) = derived.workgroup {
            let counts = |lens: [usize; 3]| GridCounts::new(&lens[..self.shape.rank]);
            call.workgroup = Some(counts(size.map(|len| len as usize)));
            grid = Grid::covering(counts(self.geometry.extent.map(|len| len as usize)));
        }
        let launched = if call.request(grid, call.device()?.info())?.shape.wide == self.shape.wide {
            call.submit(grid, Some(&Finished(&derived.kernel)))
        } else {
            Err(Error::new(
                ErrorKind::Limit,
                "its tape or its grid is beyond the limit of 2³¹ words or threads",
            ))
        };
        launched.map_err(|error| {
            error.reworded(|error| format!("the gradient of kernel `{}`: {error}", derived.kernel.name))
        })
    }
}

struct Finished<'a>(&'a Kernel);

impl Generator for Finished<'_> {
    fn name(&self) -> &'static str {
        self.0.name
    }

    fn write(&self, _: &mut Stage) -> Staged<()> {
        unreachable!("the kernel is already written")
    }

    fn derived(&self) -> Option<Kernel> {
        Some(self.0.clone())
    }
}
