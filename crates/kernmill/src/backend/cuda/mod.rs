//! NVIDIA GPUs, through the driver alone: it compiles our PTX, so no toolkit is needed.

mod compiler;
mod driver;
mod graph;
pub mod module;
mod staging;
mod sys;
mod tensor;
mod transfer;

use std::sync::Arc;

pub use compiler::CudaCompiler;
use compiler::LoadedKernel;
use driver::{CudaContext, Event, call};
pub use driver::{count, version};
use graph::{Graph, GraphNode};
use kernmill_compiler::ir::Architecture;
use kernmill_compiler::passes::atomic_floats::AtomicFloats;
use kernmill_compiler::passes::lanes::LaneOrder;
use kernmill_compiler::target::TargetSpec;
use kernmill_lang::tile::Units;
use staging::{Downloads, Uploads};
use sys::*;
use transfer::{CopyStream, CudaMapped};

use super::info::{AddressSpace, Feature, Info, Limits, NativeOperations};
use super::{
    Allocation, Backend, CopyDirection, Download, Edge, Handle, Launch, Mapped, Opened, Span, Tensor,
    no_such_device, own, own_mut,
};
use crate::{Error, ErrorKind, Result};

pub fn open(number: usize) -> Result<Opened> {
    let count = count()?;
    if number >= count {
        return Err(no_such_device("cuda", number, count));
    }
    let unavailable = |reason: String| {
        Error::new(ErrorKind::Unavailable, format!("`cuda:{number}` is unavailable: {reason}"))
    };
    let context = CudaContext::new(number).map_err(|error| unavailable(error.to_string()))?;
    let (name, bytes) = context.identify()?;
    let attribute = |attribute| context.attribute(attribute);
    let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    if major < 5 {
        return Err(unavailable(format!("{name} has compute capability {major}.{minor}, and 5.0 is needed")));
    }
    let ptx = Architecture::new(10 * major + minor, driver::newest_ptx(version()?));
    let info = Info {
        name: format!("cuda:{number}"),
        description: format!("{name} (compute capability {major}.{minor})"),
        emulated: false,
        features: Feature::ALL
            .iter()
            .copied()
            .filter(|&feature| feature != Feature::ForwardProgress || major >= 7)
            .filter(|&feature| feature != Feature::MatrixUnits || major >= 8)
            .collect(),
        limits: Limits {
            buffer_bytes: bytes as u64,
            buffers: 128,
            workgroup_threads: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as usize,
            shared_bytes: context.most_shared()?,
            local_bytes: 64 << 10,
            argument_bytes: 4000,
            multiprocessors: Some(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize),
        },
        units: Units {
            mma: if major >= 8 { 10 * major.min(9) as u8 } else { 0 },
            cooperative: 0,
            hopper: Architecture::parse("sm_90a", "8.0").is_some_and(|hopper| ptx.runs(hopper)),
        },
        converts_f16: true,
        atomic_floats: Some(AtomicFloats::of_ptx(ptx)),
        lane_order: LaneOrder::ByIndex,
        ptx: Some(ptx),
        target: TargetSpec::Ptx,
        checks: false,
        copy_alignment: 1,
        grid: [
            attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
        nesting: usize::MAX,
        starts_workgroups_in_order: true,
        native: NativeOperations::default(),
        address_space: AddressSpace::Cuda { ordinal: number },
    };
    let compiler = Box::new(CudaCompiler { context: context.clone(), capability: 10 * major + minor });
    let backend = Box::new(Cuda {
        uploads: Uploads::default(),
        downloads: Downloads::new(&context),
        context,
        held: None,
        copy_streams: [None, None],
    });
    Ok(Opened { backend, compiler, info })
}

pub struct Cuda {
    pub context: Arc<CudaContext>,
    uploads: Uploads,
    downloads: Arc<Downloads>,
    /// The launches that are to start as one graph.
    held: Option<Vec<GraphNode>>,
    /// For each [`CopyDirection`], once it has been needed.
    copy_streams: [Option<Arc<CopyStream>>; 2],
}

impl Cuda {
    /// # Safety
    /// As for [`module::KernelLaunch::start`], for as long as a graph that it is in may run.
    pub unsafe fn start(&mut self, launch: module::KernelLaunch, parameters: &[&[u8]]) -> Result<()> {
        let Some(held) = &mut self.held else {
            // SAFETY: by the caller.
            return unsafe { launch.start(&self.context, parameters) };
        };
        held.push(GraphNode::new(launch, parameters));
        Ok(())
    }
}

impl Backend for Cuda {
    fn allocate(&mut self, bytes: usize) -> Result<Allocation> {
        let _entered = self.context.enter()?;
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemAlloc_v2(&mut address, bytes)).map(|()| Allocation(address)) }
    }

    fn free(&mut self, allocation: Allocation) {
        // SAFETY: it came from `cuMemAlloc`, and the stream has finished.
        self.context.release(|| unsafe { sys::cuMemFree_v2(allocation.0) });
    }

    fn disown(&mut self, allocation: Allocation, owned: bool) {
        if owned {
            _ = self.wait_for_others();
            self.free(allocation);
        } else {
            self.context.release(|| sys::CUDA_SUCCESS);
        }
    }

    fn wait_for_others(&mut self) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSynchronize()) }
    }

    fn clear(&mut self, span: Span) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the runtime has checked the span.
        unsafe { call!(cuMemsetD8Async(self.address(span), 0, span.len, self.context.stream)) }
    }

    fn write(&mut self, span: Span, bytes: &[u8]) -> Result<()> {
        let _entered = self.context.enter()?;
        let address = self.address(span);
        self.uploads.send(&self.context, address, bytes)
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the runtime has checked the spans.
        unsafe {
            call!(cuMemcpyDtoDAsync_v2(self.address(to), self.address(from), to.len, self.context.stream))
        }
    }

    fn read(&mut self, span: Option<Span>) -> Result<Arc<dyn Download>> {
        let _entered = self.context.enter()?;
        let (address, len) = span.map_or((0, 0), |span| (self.address(span), span.len));
        self.downloads.fetch(address, len, vec![])
    }

    fn mapped(&mut self, bytes: usize, direction: CopyDirection) -> Result<Box<dyn Mapped>> {
        let _entered = self.context.enter()?;
        let place = &mut self.copy_streams[direction as usize];
        let stream = place.take().map_or_else(|| CopyStream::new(&self.context), Ok)?;
        Ok(Box::new(CudaMapped::new(place.insert(stream), bytes, direction)?))
    }

    fn transfer(&mut self, mapped: &mut dyn Mapped, span: Span) -> Result<Option<Arc<dyn Download>>> {
        let _entered = self.context.enter()?;
        mapped.downcast::<CudaMapped>()?.run(&self.downloads, self.address(span), span.len)
    }

    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>> {
        let LoadedKernel { function, threads, shared_bytes } = own(launch.code)?;
        // SAFETY: the kernel's one parameter is the block of words, and the compiler has guarded every
        // access that it makes.
        unsafe {
            self.start(
                function.on(launch.grid, [*threads, 1, 1], *shared_bytes),
                &[bytemuck::cast_slice(launch.words)],
            )
        }
        .map(|()| None)
    }

    fn hold(&mut self, together: bool) {
        self.held = together.then(Vec::new);
    }

    fn release(&mut self, graph: &mut Option<Handle>, after: &[Vec<usize>]) -> Result<()> {
        let Some(nodes) = self.held.take().filter(|nodes| nodes.len() == after.len()) else { return Ok(()) };
        let _entered = self.context.enter()?;
        let graph = graph.get_or_insert_with(|| Box::<Graph>::default());
        let launched = own_mut::<Graph>(graph)?.launch(&self.context, nodes, after);
        launched.map_err(|error| self.context.unless_fatal(error, ErrorKind::InvalidArgument))
    }

    fn tensor_map(&mut self, tensor: &Tensor) -> Result<[u32; 32]> {
        let _entered = self.context.enter()?;
        tensor::encode(self.address(tensor.span), tensor)
    }

    fn move_tensor_map(&mut self, map: &mut [u32; 32], to: Span) -> Result<()> {
        let _entered = self.context.enter()?;
        tensor::move_to(map, self.address(to))
    }

    fn start_timer(&mut self) -> Result<Option<Handle>> {
        let mut timer: Handle = Box::<Vec<Event>>::default();
        self.lap(&mut timer, Edge::Before).map(|()| Some(timer))
    }

    fn lap(&mut self, timer: &mut Handle, _: Edge) -> Result<()> {
        let _entered = self.context.enter()?;
        let events = own_mut::<Vec<Event>>(timer)?;
        events.push_mut(Event::new(&self.context, true)?).record()
    }

    fn stop_timer(&mut self, mut timer: Handle) -> Result<Arc<dyn Download>> {
        let _entered = self.context.enter()?;
        self.lap(&mut timer, Edge::After)?;
        self.downloads.fetch(0, 0, std::mem::take(own_mut(&mut timer)?))
    }

    fn trim(&mut self) {
        self.uploads = Uploads::default();
        self.downloads.trim();
    }
}
