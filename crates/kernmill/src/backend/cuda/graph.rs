//! Launches that start as one graph, in which those that share no memory run side by side.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use smallvec::SmallVec;

use super::driver::{CudaContext, call, thread_safe};
use super::module::KernelLaunch;
use super::sys;
use crate::Result;

/// A loop's state goes back and forth between two sets of buffers, so with two instances neither has to
/// change.
const INSTANCES: usize = 2;

/// A launch with its parameters' bytes, one after another, and where each of them starts.
#[derive(PartialEq)]
pub struct GraphNode {
    launch: KernelLaunch,
    bytes: Vec<u8>,
    starts: SmallVec<[usize; 1]>,
}

impl GraphNode {
    pub fn new(launch: KernelLaunch, parameters: &[&[u8]]) -> Self {
        let starts = parameters.iter().scan(0, |end, own| Some(std::mem::replace(end, *end + own.len())));
        Self { launch, bytes: parameters.concat(), starts: starts.collect() }
    }

    fn with_description<T>(&self, work: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let KernelLaunch { function, grid, size, shared_bytes } = self.launch;
        let pointer = |&start: &usize| self.bytes[start..].as_ptr().cast_mut().cast();
        let mut pointers: SmallVec<[*mut c_void; 16]> = self.starts.iter().map(pointer).collect();
        work(&sys::CUDA_KERNEL_NODE_PARAMS {
            function,
            grid,
            size,
            shared_bytes: shared_bytes as u32,
            parameters: pointers.as_mut_ptr(),
            extra: null_mut(),
        })
    }
}

/// The one that ran longest ago is first.
#[derive(Default)]
pub struct Graph(VecDeque<Instance>);

struct Instance {
    context: Arc<CudaContext>,
    graph: sys::CUgraph,
    executable: sys::CUgraphExec,
    handles: Vec<sys::CUgraphNode>,
    nodes: Vec<GraphNode>,
}

impl Graph {
    /// `nodes` differ from those of earlier calls only in their parameters, and their functions are alive.
    /// The context is current.
    pub fn launch(
        &mut self,
        context: &Arc<CudaContext>,
        nodes: Vec<GraphNode>,
        after: &[Vec<usize>],
    ) -> Result<()> {
        let same = self.0.iter().position(|instance| instance.nodes == nodes);
        let instance =
            match same.or((self.0.len() == INSTANCES).then_some(0)).and_then(|at| self.0.remove(at)) {
                Some(known) => known.changed_to(nodes)?,
                None => Instance::new(context, nodes, after)?,
            };
        // SAFETY: it and the stream are alive.
        unsafe { call!(cuGraphLaunch(self.0.push_back_mut(instance).executable, context.stream)) }
    }
}

impl Instance {
    fn new(context: &Arc<CudaContext>, nodes: Vec<GraphNode>, after: &[Vec<usize>]) -> Result<Self> {
        let mut own = Self {
            context: context.clone(),
            graph: null_mut(),
            executable: null_mut(),
            handles: vec![],
            nodes,
        };
        // SAFETY: the pointers are to locals, of the lengths given, and the driver copies the parameters.
        unsafe {
            call!(cuGraphCreate(&mut own.graph, 0))?;
            for (node, after) in own.nodes.iter().zip(after) {
                let after = Vec::from_iter(after.iter().map(|&earlier| own.handles[earlier]));
                let mut handle = null_mut();
                node.with_description(|node| {
                    call!(cuGraphAddKernelNode(&mut handle, own.graph, after.as_ptr(), after.len(), node))
                })?;
                own.handles.push(handle);
            }
            call!(cuGraphInstantiateWithFlags(&mut own.executable, own.graph, 0))?;
        }
        Ok(own)
    }

    fn changed_to(mut self, nodes: Vec<GraphNode>) -> Result<Self> {
        for ((new, _), &handle) in
            nodes.iter().zip(&self.nodes).zip(&self.handles).filter(|((new, old), _)| new != old)
        {
            // SAFETY: the node is of this graph. Launches that are already enqueued keep their parameters.
            new.with_description(|new| unsafe {
                call!(cuGraphExecKernelNodeSetParams(self.executable, handle, new))
            })?;
        }
        self.nodes = nodes;
        Ok(self)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: the driver refuses a null, and keeps a graph until its launches are done.
            unsafe {
                sys::cuGraphExecDestroy(self.executable);
                sys::cuGraphDestroy(self.graph);
            }
        }
    }
}

thread_safe!(GraphNode, Instance);
