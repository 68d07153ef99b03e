//! Where naga's SPIR-V breaks Vulkan's rules, or is hard on a driver.

use spirv::{Capability, Decoration, LoopControl, Op, StorageClass};

use super::{HEADER, append, instructions};

/// The most elements of a local array that naga is left to zero.
const LONGEST_ZEROED: u32 = 16;

pub fn repaired(module: &[u32]) -> Vec<u32> {
    let repairs = [
        without_needless_strides,
        without_long_zeroing,
        with_device_scope,
        with_local_barriers,
        with_products_rolled,
    ];
    repairs.iter().fold(module.to_vec(), |module, repair| repair(&module))
}

/// WGSL's `storageBarrier` orders one workgroup's accesses, but naga makes it order the whole device's. On NVIDIA each then waits
/// for all of its writes to reach the L2 cache.
fn with_local_barriers(module: &[u32]) -> Vec<u32> {
    let mut local = module[..HEADER].to_vec();
    for (op, words) in instructions(module) {
        match (op, &words[1..]) {
            (Some(Op::ControlBarrier), &[threads, _, semantics]) => {
                append(&mut local, Op::ControlBarrier, &[threads, threads, semantics]);
            }
            _ => local.extend(words),
        }
    }
    local
}

/// naga gives every array a stride, which Vulkan forbids in shared memory and in locals. No such array of a
/// kernel's has the type of a uniform's, which needs its stride.
fn without_needless_strides(module: &[u32]) -> Vec<u32> {
    let without_layout = [StorageClass::Workgroup as u32, StorageClass::Function as u32];
    let pointees = Vec::from_iter(instructions(module).filter_map(|(op, words)| match (op, &words[1..]) {
        (Some(Op::TypePointer), &[_, class, pointee]) if without_layout.contains(&class) => Some(pointee),
        _ => None,
    }));
    let mut kept = module[..HEADER].to_vec();
    for (op, words) in instructions(module) {
        let is_stride = op == Some(Op::Decorate) && words[2] == Decoration::ArrayStride as u32;
        if !(is_stride && pointees.contains(&words[1])) {
            kept.extend(words);
        }
    }
    kept
}

/// Cooperative matrices bring Vulkan's memory model, under which atomics on buffers need a capability of
/// their own. wgpu has enabled its feature.
fn with_device_scope(module: &[u32]) -> Vec<u32> {
    let mut module = module.to_vec();
    let is_memory_model = |(op, words): (_, &[u32])| {
        op == Some(Op::Capability) && words[1] == Capability::VulkanMemoryModel as u32
    };
    if instructions(&module).any(is_memory_model) {
        let mut capability = vec![];
        append(&mut capability, Op::Capability, &[Capability::VulkanMemoryModelDeviceScope as u32]);
        module.splice(HEADER..HEADER, capability);
    }
    module
}

/// WGSL zeroes every variable, though a kernel writes its arrays before it reads them. Mesa makes a store of
/// each zero, and then compares every pair of those, which takes minutes for a long array.
fn without_long_zeroing(module: &[u32]) -> Vec<u32> {
    let mut long_lengths = vec![];
    let mut long_types = vec![];
    let mut long_zeros = vec![];
    let mut kept = module[..HEADER].to_vec();
    for (op, words) in instructions(module) {
        match (op, &words[1..]) {
            (Some(Op::Constant), &[_, id, value]) if value > LONGEST_ZEROED => long_lengths.push(id),
            (Some(Op::TypeArray), &[id, _, length]) if long_lengths.contains(&length) => long_types.push(id),
            (Some(Op::ConstantNull), &[ty, id]) if long_types.contains(&ty) => long_zeros.push(id),
            (Some(Op::Variable), &[ty, id, class, initial]) if long_zeros.contains(&initial) => {
                append(&mut kept, Op::Variable, &[ty, id, class]);
                continue;
            }
            _ => {}
        }
        kept.extend(words);
    }
    kept
}

/// NVIDIA's driver unrolls a loop over products of cooperative matrices eight times. That doubles its compile time,
/// and gains nothing.
fn with_products_rolled(module: &[u32]) -> Vec<u32> {
    let mut rolled = module[..HEADER].to_vec();
    // For each enclosing loop, the label at its end and the place of its control.
    let mut loops: Vec<(u32, usize)> = vec![];
    for (op, words) in instructions(module) {
        match op {
            Some(Op::LoopMerge) => loops.push((words[1], rolled.len() + 3)),
            Some(Op::Label) => _ = loops.pop_if(|(end, _)| *end == words[1]),
            Some(Op::CooperativeMatrixMulAddKHR) => {
                loops.iter().for_each(|&(_, control)| rolled[control] = LoopControl::DONT_UNROLL.bits());
            }
            _ => {}
        }
        rolled.extend(words);
    }
    rolled
}
