//! From a launch to the code that serves it.

use std::borrow::Borrow;
use std::sync::Arc;

use kernmill_compiler::arguments::{LaunchArguments, header};
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::lower::stage::Generator;
use kernmill_compiler::pipeline::{KernelVariant, Layout, Prepared};
use smallvec::SmallVec;

use super::{CachedKernel, Compiled};
use crate::backend::info::Info;
use crate::runtime::grid::{Geometry, no_size};
use crate::{Device, Error, Result};

/// All about a launch that decides its code, other than its arguments.
pub struct CodeRequest {
    pub shape: LaunchShape,
    pub geometry: Geometry,
    /// Every buffer can be reached 16 bytes at a time.
    pub aligned: bool,
}

/// How a launch's threads lie in workgroups, if each thread does only its own work.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub layout: Layout,
    workgroups: [u32; 3],
}

/// Code, and the workgroups along each axis to start it on.
pub struct Dispatch<C> {
    pub compiled: C,
    pub workgroups: [u32; 3],
}

/// All that the choice of a kernel's variant depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct LaunchKey {
    words: SmallVec<[u32; 48]>,
    layout: Layout,
}

impl LaunchKey {
    /// `words` has the grid in its header.
    #[inline]
    pub fn new(prepared: &Prepared, layout: Layout, words: &[u32]) -> Self {
        let mut key = Self { words: SmallVec::from_slice(&words[..header::GROUP_COUNT]), layout };
        key.words.extend(prepared.relevance.words.iter().map(|&word| words[word]));
        key
    }
}

enum Lookup {
    Hit(Dispatch<Arc<Compiled>>),
    Miss(Arc<CachedKernel>),
}

impl CodeRequest {
    /// Finds or compiles the launch's code, and fills in the arguments' header. A launch of no threads needs
    /// none.
    ///
    /// The queue is locked only to look in the cache and to add to it.
    pub fn compile(
        &self,
        device: &Device,
        arguments: &mut LaunchArguments,
        generator: Option<&dyn Generator>,
    ) -> Result<Option<Dispatch<Arc<Compiled>>>> {
        let kernel = match self.look_up(device, arguments)? {
            Lookup::Hit(dispatch) => return Ok(Some(dispatch)),
            Lookup::Miss(kernel) => kernel,
        };
        let info = device.info();
        let prepared = kernel.lower(arguments, self.shape, generator)?;
        let words = &mut arguments.words[..];
        let Some(placement) = self.place(prepared, words, info)? else { return Ok(None) };

        let proofs = prepared.prove(words, info.limits.shared_bytes as u64);
        let compiled =
            kernel.compile(prepared, KernelVariant { proofs, layout: placement.layout }, device.context());
        let key = LaunchKey::new(prepared, placement.layout, words);
        // An error goes by way of the queue too, since it may have lost the device.
        let compiled = device.with_queue(|queue| {
            let compiled = compiled?;
            queue.cache.remember(&arguments.identity, self.shape, key, compiled.clone());
            Ok(compiled)
        })?;
        self.dispatch(compiled, placement, words).map(Some)
    }

    fn look_up(&self, device: &Device, arguments: &mut LaunchArguments) -> Result<Lookup> {
        // It is dropped after the lock is.
        let mut evicted = vec![];
        device.with_queue(|queue| {
            if let Some(Dispatch { compiled, workgroups }) = queue.cache.find(self, arguments, device.info())
            {
                return Ok(Lookup::Hit(Dispatch { compiled: compiled.clone(), workgroups }));
            }
            evicted = queue.cache.evict();
            Ok(Lookup::Miss(queue.cache.kernel(&arguments.identity, self.shape)))
        })
    }

    /// Validates the grid, and writes it in the header of `words`. It gives `None` for a launch of no
    /// threads.
    #[inline]
    pub(super) fn place(
        &self,
        prepared: &Prepared,
        words: &mut [u32],
        info: &Info,
    ) -> Result<Option<Placement>> {
        if let Some(position) = prepared.kernel.cooperates.filter(|_| !self.geometry.whole) {
            if self.geometry.is_indirect {
                return Err(no_size());
            }
            return Err(Error::invalid(format!(
                "it uses its workgroup, so it runs whole ones: \
                 launch it with `Grid::covering(threads)` or `Grid::workgroups(count)`\n  --> {position}"
            )));
        }
        if self.geometry.threads == 0 {
            return Ok(None);
        }
        let layout = self.geometry.layout(prepared, self.aligned, info);
        let workgroups = self.geometry.write(&layout, false, words)?;
        Ok(Some(Placement { layout, workgroups }))
    }

    /// Code that does four threads' work in one needs a smaller grid than `placement` has.
    #[inline]
    pub(super) fn dispatch<C: Borrow<Arc<Compiled>>>(
        &self,
        compiled: C,
        placement: Placement,
        words: &mut [u32],
    ) -> Result<Dispatch<C>> {
        let workgroups = match compiled.borrow().by_four {
            true => self.geometry.write(&placement.layout, true, words)?,
            false => placement.workgroups,
        };
        Ok(Dispatch { compiled, workgroups })
    }
}
