//! From a kernel's IR to a function that the driver has loaded.

use std::sync::Arc;

use kernmill_compiler::target::Program;
use kernmill_compiler::target::ptx;

use super::driver::CudaContext;
use super::module::{CudaFunction, Module};
use crate::Result;
use crate::backend::rejection::rejected;
use crate::backend::{Compiler, Handle};
use crate::support::caller;

pub struct CudaCompiler {
    pub context: Arc<CudaContext>,
    /// As in `sm_90`.
    pub capability: u32,
}

pub struct LoadedKernel {
    pub function: CudaFunction,
    /// Those of a workgroup.
    pub threads: u32,
    /// Its dynamic shared memory.
    pub shared_bytes: usize,
}

impl Compiler for CudaCompiler {
    fn compile(&self, Program { kernel, .. }: &Program) -> Result<Handle> {
        let listing = ptx::emit(kernel);
        let shared_bytes = ptx::dynamic_shared(kernel) as usize;
        let load = || {
            let image = [listing.text.as_bytes(), b"\0"].concat();
            let module = Module::load_generated(&self.context, &image)?;
            let function = module.function(&ptx::entry_name(kernel))?;
            if shared_bytes > 0 { function.with_all_shared_memory() } else { Ok(function) }
        };
        let function = load().map_err(|error| {
            error.reworded(|error| {
                let log = error.to_string();
                rejected(&log, &listing, ptx::rejected_line(&log), caller::entered()).to_string()
            })
        })?;
        Ok(Box::new(LoadedKernel { function, threads: kernel.workgroup_threads(), shared_bytes }))
    }
}
