//! Compiling on any thread. wgpu keeps error scopes for each thread, so one never catches another's errors.

use std::sync::Arc;

use kernmill_compiler::target::Program;

use super::device::SharedDevice;
use super::pipeline::KernelPipeline;
use crate::Result;
use crate::backend::{Compiler, Handle};

pub struct WgpuCompiler {
    pub(super) shared: Arc<SharedDevice>,
}

pub struct WgpuKernel {
    pub pipeline: KernelPipeline,
    /// It is [dropped last](super::lifecycle).
    _shared: Arc<SharedDevice>,
}

impl Compiler for WgpuCompiler {
    fn compile(&self, program: &Program) -> Result<Handle> {
        let (pipeline, rejection) = KernelPipeline::new(&self.shared.device, program)?;
        self.shared.health()?;
        #[cfg(target_family = "wasm")]
        self.shared.lose_if_rejected(program.kernel.name, rejection);
        #[cfg(not(target_family = "wasm"))]
        super::device::at_once(rejection).flatten().map_or(Ok(()), Err)?;
        Ok(Box::new(WgpuKernel { pipeline, _shared: self.shared.clone() }))
    }
}
