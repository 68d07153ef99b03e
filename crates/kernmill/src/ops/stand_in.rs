//! A stand-in for an NVIDIA GPU, which writes PTX and runs nothing.

use std::sync::{Arc, Mutex};

use kernmill_compiler::ir::Architecture;
use kernmill_compiler::passes::atomic_floats::AtomicFloats;
use kernmill_compiler::target::ptx;
use kernmill_compiler::target::{Program, TargetSpec};
use kernmill_lang::tile::Units;

use crate::backend::info::{Info, Limits};
use crate::backend::{
    self, Allocation, Backend, Compiler, CopyDirection, Download, Edge, Handle, Launch, Mapped, Opened, Span,
    Tensor,
};
use crate::{Device, Error, ErrorKind, Feature, Result};

/// The PTX of each launch.
pub type Log = Arc<Mutex<Vec<Arc<str>>>>;

struct StandIn {
    log: Log,
    free_bytes: usize,
}

struct StandInPtx;

impl Compiler for StandInPtx {
    fn compile(&self, program: &Program) -> Result<Handle> {
        Ok(Box::new(Arc::<str>::from(ptx::emit(&program.kernel).text)))
    }
}

impl Backend for StandIn {
    fn allocate(&mut self, bytes: usize) -> Result<Allocation> {
        self.free_bytes =
            self.free_bytes.checked_sub(bytes).ok_or(Error::new(ErrorKind::OutOfMemory, "it is full"))?;
        Ok(Allocation(self.free_bytes as u64))
    }

    fn free(&mut self, _: Allocation) {}

    fn clear(&mut self, _: Span) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: Span, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn copy(&mut self, _: Span, _: Span) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, _: Option<Span>) -> Result<Arc<dyn Download>> {
        Err(Error::invalid("it holds nothing"))
    }

    fn mapped(&mut self, _: usize, _: CopyDirection) -> Result<Box<dyn Mapped>> {
        Err(Error::invalid("it holds nothing"))
    }

    fn transfer(&mut self, _: &mut dyn Mapped, _: Span) -> Result<Option<Arc<dyn Download>>> {
        Ok(None)
    }

    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>> {
        self.log.lock().unwrap().extend(launch.code.downcast_ref().cloned());
        Ok(None)
    }

    fn tensor_map(&mut self, _: &Tensor) -> Result<[u32; 32]> {
        Ok([0; 32])
    }

    fn start_timer(&mut self) -> Result<Option<Handle>> {
        Ok(None)
    }

    fn lap(&mut self, _: &mut Handle, _: Edge) -> Result<()> {
        Ok(())
    }

    fn stop_timer(&mut self, _: Handle) -> Result<Arc<dyn Download>> {
        self.read(None)
    }
}

pub fn gpu(capability: u32, free_bytes: usize) -> (Device, Log) {
    let cpu = pollster::block_on(backend::open("cpu", 0)).unwrap().info;
    let log = Log::default();
    let shared_bytes = match capability {
        ..70 => 48 << 10,
        86 | 120 => 99 << 10,
        _ => 227 << 10,
    };
    let mut features = cpu.features.clone();
    features.retain(|&feature| feature != Feature::ForwardProgress || capability >= 70);
    let ptx = Architecture::new(capability, [9, 0]);
    let info = Info {
        features,
        description: format!("a stand-in for sm_{capability} with {free_bytes} bytes"),
        target: TargetSpec::Ptx,
        units: Units {
            mma: if capability >= 80 { capability.min(90) as u8 / 10 * 10 } else { 0 },
            cooperative: 0,
            hopper: capability == 90,
        },
        ptx: Some(ptx),
        atomic_floats: Some(AtomicFloats::of_ptx(ptx)),
        limits: Limits { shared_bytes, multiprocessors: Some(132), ..cpu.limits },
        native: Default::default(),
        starts_workgroups_in_order: true,
        ..cpu
    };
    let backend = Box::new(StandIn { log: log.clone(), free_bytes });
    (Device::new(Opened { backend, compiler: Box::new(StandInPtx), info }), log)
}
