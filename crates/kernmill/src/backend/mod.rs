//! What a device must do for the runtime, and the three that do it.
//!
//! A [`Backend`] is one ordered queue, which the runtime calls under a lock. Its [`Compiler`] is called
//! without one, from any number of threads. The runtime has checked every limit and range before it calls
//! either.

#[cfg(feature = "cpu")]
mod cpu;
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub mod cuda;
pub mod info;
mod native;
pub mod parallel;
pub mod ranking;
#[cfg(any(feature = "wgpu", all(feature = "cuda", not(target_family = "wasm"))))]
mod rejection;
pub mod waiter;
#[cfg(feature = "wgpu")]
pub mod wgpu;

use std::any::Any;
use std::sync::Arc;
use std::task::Waker;

use info::Info;
use kernmill_compiler::target::Program;
pub use native::{Product, Sorting, Sum, Transform};

use crate::{Error, ErrorKind, Result};

/// The back ends in the order of preference.
pub const NAMES: [&str; 4] = ["cuda", "wgpu", "cpu", "check"];

pub struct Opened {
    pub backend: Box<dyn Backend>,
    pub compiler: Box<dyn Compiler>,
    pub info: Info,
}

#[allow(unused_variables, reason = "with no back end, nothing takes the number")]
pub async fn open(name: &str, number: usize) -> Result<Opened> {
    match name {
        #[cfg(all(feature = "cuda", not(target_family = "wasm")))]
        "cuda" => cuda::open(number),
        #[cfg(feature = "wgpu")]
        "wgpu" => wgpu::open(number).await,
        #[cfg(feature = "cpu")]
        "cpu" | "check" => cpu::open(name, number),
        _ => {
            let feature = if name == "check" { "cpu" } else { name };
            let message = format!(
                "`{name}` is not in this build: it needs the `{feature}` feature, on a platform that has it"
            );
            Err(Error::new(ErrorKind::Unavailable, message))
        }
    }
}

/// How many devices a back end has, whether or not they can be opened. Emulated ones come last.
#[allow(unused_variables, reason = "only wgpu has emulated devices")]
pub async fn count(name: &str, with_emulated: bool) -> usize {
    match name {
        #[cfg(all(feature = "cuda", not(target_family = "wasm")))]
        "cuda" => cuda::count().unwrap_or(0),
        #[cfg(feature = "wgpu")]
        "wgpu" => wgpu::count(with_emulated).await,
        _ => 1,
    }
}

fn no_such_device(name: &str, number: usize, count: usize) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("there is no `{name}:{number}`: `{name}` has {count}, numbered from 0"),
    )
}

/// Device memory, named however the back end likes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allocation(pub u64);

/// Some bytes of an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub allocation: Allocation,
    pub start: usize,
    pub len: usize,
}

impl Span {
    pub fn part(self, start: usize, len: usize) -> Self {
        Self { start: self.start + start, len, ..self }
    }
}

/// Something of the back end's own, which it gets back later.
pub type Handle = Box<dyn Any + Send + Sync>;

pub struct Launch<'a> {
    pub code: &'a Handle,
    pub words: &'a [u32],
    /// The workgroups along each axis, folded if need be.
    pub grid: [u32; 3],
    pub buffers: &'a [Allocation],
    pub page: Option<Allocation>,
}

/// What a tensor map describes. The runtime has checked it.
pub struct Tensor<'a> {
    pub span: Span,
    /// Its bytes.
    pub element: usize,
    pub shape: &'a [usize],
    pub strides: &'a [usize],
    pub tile: &'a [usize],
    pub swizzled: bool,
}

/// The two ends of a launch that is being timed.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Before,
    After,
}

pub trait Compiler: Any + Send + Sync {
    /// Code for a [`Launch`]. It may be dropped on any thread, even while launches of it are in flight.
    fn compile(&self, program: &Program) -> Result<Handle>;
}

impl dyn Compiler {
    /// For raw kernels, which only one back end can compile.
    pub fn downcast<C: Compiler>(&self) -> Result<&C> {
        (self as &dyn Any).downcast_ref().ok_or_else(foreign)
    }
}

pub trait Backend: Any + Send {
    /// At least `bytes`, which is a multiple of 16, with any contents.
    fn allocate(&mut self, bytes: usize) -> Result<Allocation>;

    /// Frees it once the work before is done.
    fn free(&mut self, allocation: Allocation);

    /// As `free`, for memory that another library has seen. It is freed only if it is `owned`.
    fn disown(&mut self, allocation: Allocation, owned: bool) {
        if owned {
            self.free(allocation);
        }
    }

    /// Waits for other libraries' work on the same hardware.
    fn wait_for_others(&mut self) -> Result<()> {
        Ok(())
    }

    /// What a kernel is given to reach the span.
    fn address(&self, span: Span) -> u64 {
        span.allocation.0 + span.start as u64
    }

    /// The spans of this and the next two start on [`Info::copy_alignment`]. If one does not end on
    /// it, the bytes up to the next may be changed too.
    fn clear(&mut self, span: Span) -> Result<()>;

    fn write(&mut self, span: Span, bytes: &[u8]) -> Result<()>;

    fn copy(&mut self, from: Span, to: Span) -> Result<()>;

    /// Even an empty span's download is ready only when the work before it is done.
    fn read(&mut self, span: Option<Span>) -> Result<Arc<dyn Download>>;

    /// As `read`, for a caller that keeps the span alive and unchanged until it drops the download. A back end whose memory
    /// is the host's then needs no copy.
    ///
    /// # Safety
    /// The caller does so.
    unsafe fn lend(&mut self, span: Span) -> Result<Arc<dyn Download>> {
        self.read(Some(span))
    }

    /// Host memory of at least `bytes` for [`transfer`](Self::transfer), zeroed and aligned to 8 bytes or
    /// more.
    fn mapped(&mut self, bytes: usize, direction: CopyDirection) -> Result<Box<dyn Mapped>>;

    /// Copies between the start of `mapped` and a span at the start of its allocation, whose padding may
    /// change. Later work waits for a copy to the device, and a copy to the host waits for earlier work, but
    /// otherwise it may run beside that. So the span must be older than `mapped`, and have no other use in
    /// flight. `mapped` may be opened once the download, if any, is ready, and after a copy to the device
    /// once some later copy to the host is done too.
    fn transfer(&mut self, mapped: &mut dyn Mapped, span: Span) -> Result<Option<Arc<dyn Download>>>;

    /// Starts all that has been recorded. Downloads do not finish without it.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gives a fault that the back end found by itself.
    fn launch(&mut self, launch: &Launch) -> Result<Option<Error>>;

    /// With `together`, the launches up to the next [`release`](Self::release) start as one.
    fn hold(&mut self, _together: bool) {}

    /// Starts them. Each need wait only for the earlier ones that `after` lists. `graph` is for the back end
    /// to keep what it will need when the same launches come again, perhaps with other arguments.
    fn release(&mut self, _graph: &mut Option<Handle>, _after: &[Vec<usize>]) -> Result<()> {
        Ok(())
    }

    fn tensor_map(&mut self, _tensor: &Tensor) -> Result<[u32; 32]> {
        Err(foreign())
    }

    /// Makes a map describe the same tensor in another place.
    fn move_tensor_map(&mut self, _map: &mut [u32; 32], _to: Span) -> Result<()> {
        Err(foreign())
    }

    /// `None` if the device has no clock.
    fn start_timer(&mut self) -> Result<Option<Handle>>;

    fn lap(&mut self, timer: &mut Handle, edge: Edge) -> Result<()>;

    /// The download holds the seconds from the timer's start to each lap and to now, as `f64`s.
    fn stop_timer(&mut self, timer: Handle) -> Result<Arc<dyn Download>>;

    /// Gives back staging memory.
    fn trim(&mut self) {}

    /// Abandons the work in flight, as far as it can.
    fn destroy(&mut self) {}
}

impl dyn Backend {
    /// For what only one back end can do.
    pub fn downcast<B: Backend>(&mut self) -> Result<&mut B> {
        (self as &mut dyn Any).downcast_mut().ok_or_else(foreign)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum CopyDirection {
    ToDevice,
    ToHost,
}

/// Host memory that the device copies from, or to, directly. Dropping it waits for any copy that needs that.
pub trait Mapped: Any + Send + Sync {
    /// Its first byte, which holds until `close`. Only that of [`CopyDirection::ToDevice`] may be written.
    fn open(&mut self) -> Result<*mut u8>;

    fn close(&mut self) {}
}

impl dyn Mapped {
    fn downcast<M: Mapped>(&mut self) -> Result<&mut M> {
        (self as &mut dyn Any).downcast_mut().ok_or_else(foreign)
    }
}

/// Bytes on their way to the host.
pub trait Download: Send + Sync {
    fn is_ready(&self) -> bool;

    /// Blocks until it is ready, or has failed.
    fn wait(&self);

    /// Has `waker` woken once it is ready.
    fn wake_when_ready(self: Arc<Self>, waker: Waker);

    /// For when it is ready.
    fn with_bytes(&self, take: &mut dyn FnMut(&[u8])) -> Result<()>;
}

/// The back end's own type behind a handle that it made.
fn own<T: 'static>(handle: &Handle) -> Result<&T> {
    handle.downcast_ref().ok_or_else(foreign)
}

fn own_mut<T: 'static>(handle: &mut Handle) -> Result<&mut T> {
    handle.downcast_mut().ok_or_else(foreign)
}

fn foreign() -> Error {
    Error::invalid("it belongs to another back end")
}
