//! Compiling the kernels of upcoming work side by side.
//!
//! Work such as an array's evaluation launches one kernel after another, and so would compile one after
//! another. It can say in advance what it is [going to launch](with_upcoming), which costs nothing while its
//! kernels are in the cache. At the first one that is not, that description is run as a *rehearsal*: a
//! recording in which buffers have no memory and each launch only notes the code that it needs. All of that
//! code is then compiled at once, and the work goes on.
//!
//! A rehearsal is only a forecast. What it misses is compiled when it is launched, and its errors are
//! ignored, since the real launch will meet them again.

use std::cell::Cell;
use std::sync::Mutex;
use std::thread;

use kernmill_compiler::arguments::LaunchArguments;
use kernmill_compiler::lower::stage::Generator;
use rustc_hash::FxHashSet;

use super::recorder::Recorder;
use crate::Device;
use crate::runtime::cache::CodeRequest;
use crate::support::lock;

const MOST_THREADS: usize = 16;
/// Twice a main thread's, so that whatever compiles there also compiles on a helper.
const STACK_BYTES: usize = 16 << 20;

/// The code that one rehearsed launch needs.
pub struct CompileJob {
    pub device: Device,
    pub request: CodeRequest,
    pub arguments: LaunchArguments,
    pub generator: Option<Box<dyn Generator + Send>>,
}

#[derive(Clone, Copy)]
struct Upcoming<'a> {
    device: &'a Device,
    launches: &'a dyn Fn(),
}

thread_local! {
    /// Its lifetime is really that of the innermost call of `with_upcoming`.
    static UPCOMING: Cell<Option<Upcoming<'static>>> = const { Cell::new(None) };
}

/// Puts back what an outer call of `with_upcoming` had said, after a panic too.
struct Outer(Option<Upcoming<'static>>);

impl Drop for Outer {
    fn drop(&mut self) {
        UPCOMING.set(self.0);
    }
}

/// Does `work`. If that has to compile a kernel, `launches` is first rehearsed, once.
///
/// `launches` should make the launches that `work` has yet to make. Nothing in it runs, so it must keep no
/// result.
pub fn with_upcoming<T>(device: &Device, launches: &dyn Fn(), work: impl FnOnce() -> T) -> T {
    // SAFETY: this only erases the lifetime. It is used on this thread alone, and `Outer` removes it before
    // this returns.
    let upcoming =
        unsafe { std::mem::transmute::<Upcoming<'_>, Upcoming<'static>>(Upcoming { device, launches }) };
    let _outer = Outer(UPCOMING.replace(Some(upcoming)));
    work()
}

/// For a thread that is about to lower or compile, and holds no lock.
pub fn compile_upcoming() {
    // A browser has no threads to compile on.
    if cfg!(target_family = "wasm") {
        return;
    }
    let Some(Upcoming { device, launches }) = UPCOMING.take() else { return };
    let mut jobs = Recorder::rehearse(device, launches);
    jobs.retain_mut(|job| !job.is_cached());
    if jobs.len() > 1 {
        compile_side_by_side(distinct_kernels_first(jobs));
    }
}

impl CompileJob {
    fn is_cached(&mut self) -> bool {
        self.device.queue().cache.find(&self.request, &mut self.arguments, self.device.info()).is_some()
    }

    fn run(mut self) {
        let generator = self.generator.as_deref().map(|generator| generator as &dyn Generator);
        _ = self.request.compile(&self.device, &mut self.arguments, generator);
    }
}

/// Two threads that took the same kernel would only wait for each other.
fn distinct_kernels_first(jobs: Vec<CompileJob>) -> Vec<CompileJob> {
    let mut seen = FxHashSet::default();
    let is_first = |job: &CompileJob| seen.insert((job.arguments.identity.clone(), job.request.shape));
    let (mut firsts, repeats): (Vec<_>, Vec<_>) = jobs.into_iter().partition(is_first);
    firsts.extend(repeats);
    firsts
}

/// The threads are not the CPU device's, which other threads' launches may need meanwhile.
fn compile_side_by_side(jobs: Vec<CompileJob>) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.clamp(2, MOST_THREADS).min(jobs.len());
    let jobs = Mutex::new(jobs.into_iter());
    let take_jobs = || std::iter::from_fn(|| lock(&jobs).next()).for_each(CompileJob::run);

    // The helpers' spans belong to the caller's subscriber, under the caller's span.
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let span = tracing::Span::current();
    let help = || tracing::dispatcher::with_default(&subscriber, || span.in_scope(take_jobs));
    thread::scope(|scope| {
        for _ in 1..threads {
            // If no thread can be had, this one does its share.
            let helper = thread::Builder::new().name("kernmill-compile".into()).stack_size(STACK_BYTES);
            _ = helper.spawn_scoped(scope, help);
        }
        take_jobs();
    });
}
