//! Machine code in pages of its own, and calling it.

use std::ops::Range;

use memmap2::{Mmap, MmapMut};

use super::frame::{ScratchLayout, header};
use crate::ir::Kernel;
use crate::passes::vectorise::call;
use crate::target::batches::{BatchLocation, Batches, with_scratch};

/// What a processor's emitter makes.
pub struct Image {
    /// Constants, and then instructions.
    pub bytes: Vec<u8>,
    /// Where the function starts. It takes the address of the scratch memory.
    pub entry: usize,
    /// Where each vector of a workgroup starts.
    pub body: usize,
    pub spill_bytes: usize,
}

pub struct Executable {
    /// They are never writable and executable at once, and are unmapped when this is dropped.
    pages: Mmap,
    instructions: Range<usize>,
    body: usize,
    /// The word of the arguments at which those of each [`call`] start.
    call_word: usize,
    cooperates: bool,
    /// The offset of the first frame's header.
    header: usize,
    frame_bytes: usize,
    frames: usize,
}

impl Executable {
    /// `kernel` is the vectorised one. It fails if the system refuses executable memory.
    pub fn new(image: &Image, kernel: &Kernel, layout: &ScratchLayout, lanes: u32) -> std::io::Result<Self> {
        let mut pages = MmapMut::map_anon(image.bytes.len())?;
        pages.copy_from_slice(&image.bytes);
        let cooperates = kernel.cooperates.is_some();
        Ok(Self {
            pages: pages.make_exec()?,
            instructions: image.entry..image.bytes.len(),
            body: image.body,
            call_word: kernel.argument_words - call::LEN,
            cooperates,
            header: layout.header,
            frame_bytes: layout.frame_bytes(image.spill_bytes),
            frames: if cooperates { kernel.workgroup_threads().div_ceil(lanes) as usize } else { 1 },
        })
    }

    /// They lie where they run.
    pub fn instructions(&self) -> &[u8] {
        &self.pages[self.instructions.clone()]
    }

    pub fn scratch_bytes(&self) -> usize {
        self.header + self.frames * self.frame_bytes
    }

    /// # Safety
    /// The batches are those of a launch of this kernel, for which the host's proofs hold.
    pub unsafe fn run(&self, batches: &Batches, range: Range<u64>) {
        // SAFETY: the emitter has written a function of this kind there.
        let function = unsafe {
            std::mem::transmute::<*const u8, extern "sysv64" fn(*mut u8)>(self.instructions().as_ptr())
        };
        with_scratch(self.scratch_bytes(), |scratch| {
            let arguments = bytemuck::cast_slice(&batches.words[..self.call_word.min(batches.words.len())]);
            put(scratch, 0, arguments);
            if self.cooperates {
                self.prepare_frames(scratch);
            }
            for batch in range {
                let mut location = batches.locate(batch);
                for _ in 0..location.rows {
                    self.prepare_call(scratch, &location);
                    function(scratch.as_mut_ptr());
                    location.origin[1] += 1;
                }
            }
        });
    }

    fn prepare_call(&self, scratch: &mut [u8], location: &BatchLocation) {
        let origin = if self.cooperates { &location.position } else { &location.origin };
        put(scratch, 4 * (self.call_word + call::ORIGIN), bytemuck::cast_slice(origin));
        put(scratch, 4 * (self.call_word + call::THREADS), &(location.threads as u32).to_ne_bytes());
        if self.cooperates {
            let body = self.pages[self.body..].as_ptr().expose_provenance();
            put(scratch, self.header + header::RESUME, &body.to_ne_bytes());
        }
    }

    fn prepare_frames(&self, scratch: &mut [u8]) {
        let end = scratch.as_ptr().addr() + self.frames * self.frame_bytes;
        put(scratch, self.header + header::END, &end.to_ne_bytes());
        for number in 0..self.frames {
            put(scratch, self.header + number * self.frame_bytes + header::NUMBER, &number.to_ne_bytes());
        }
    }
}

#[inline(always)]
fn put(scratch: &mut [u8], offset: usize, bytes: &[u8]) {
    scratch[offset..][..bytes.len()].copy_from_slice(bytes);
}
