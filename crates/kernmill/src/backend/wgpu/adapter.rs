//! Finding adapters, and opening one with all that it offers.

use std::sync::LazyLock;

use kernmill_compiler::passes::atomic_floats::AtomicFloats;
use kernmill_compiler::passes::lanes::LaneOrder;
use kernmill_compiler::sorting::sort_by_key;
use kernmill_compiler::target::TargetSpec;
use kernmill_lang::tile::Units;
use wgpu::{DeviceType, Features};

use super::pipeline::{converts_f16, keeps_subnormals, lane_order};
use crate::backend::info::{AddressSpace, Feature, Info, Limits, NativeOperations};
use crate::backend::no_such_device;
use crate::{Error, ErrorKind, Result};

/// The most that one launch's arguments may take, with their header.
pub const ARGUMENT_BLOCK: usize = 4096;

/// The library's own `f64` code works on bits, so it needs 64-bit integers too.
const OPTIONAL: [(Feature, Features); 4] = [
    (Feature::F64, Features::SHADER_F64.union(Features::SHADER_INT64)),
    (Feature::Int64, Features::SHADER_INT64),
    (Feature::Atomic64, Features::SHADER_INT64.union(Features::SHADER_INT64_ATOMIC_ALL_OPS)),
    (Feature::Subgroups, Features::SUBGROUP),
];
/// What timers, sums of floats and users' own WGSL may need.
const FOR_OTHERS: Features =
    Features::TIMESTAMP_QUERY.union(Features::SHADER_F16).union(Features::SHADER_FLOAT32_ATOMIC);
/// These let a Vulkan device take our own SPIR-V, and its arguments without a copy.
const FOR_VULKAN: Features = Features::PASSTHROUGH_SHADERS.union(Features::IMMEDIATES);

pub async fn count(with_emulated: bool) -> usize {
    adapters()
        .await
        .iter()
        .filter(|adapter| with_emulated || adapter.get_info().device_type != DeviceType::Cpu)
        .count()
}

/// An empty variable counts as unset, as ours do.
fn chosen_backend() -> Option<String> {
    std::env::var("WGPU_BACKEND").ok().filter(|name| !name.is_empty())
}

/// The fastest kind first, and software last.
async fn adapters() -> Vec<wgpu::Adapter> {
    static INSTANCE: LazyLock<Option<wgpu::Instance>> = LazyLock::new(|| {
        let flags = wgpu::InstanceFlags::empty();
        let descriptor =
            wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
        let mut descriptor = descriptor.with_env();
        if chosen_backend().is_none() {
            descriptor.backends = wgpu::Backends::default();
        }
        (!wgpu::Instance::enabled_backend_features().is_empty()).then(|| wgpu::Instance::new(descriptor))
    });
    let Some(instance) = &*INSTANCE else { return vec![] };
    if cfg!(target_family = "wasm") {
        let options = wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        };
        return instance.request_adapter(&options).await.into_iter().collect();
    }
    // Another crate may turn on OpenGL, whose adapters need have no compute shaders.
    let mut adapters = instance.enumerate_adapters(wgpu::Backends::PRIMARY).await;
    let kinds = [
        DeviceType::DiscreteGpu,
        DeviceType::IntegratedGpu,
        DeviceType::VirtualGpu,
        DeviceType::Other,
        DeviceType::Cpu,
    ];
    sort_by_key(&mut adapters, |adapter| {
        kinds.iter().position(|kind| *kind == adapter.get_info().device_type)
    });
    adapters
}

pub async fn open(number: usize) -> Result<(wgpu::Device, wgpu::Queue, Units)> {
    let adapters = adapters().await;
    if adapters.is_empty() {
        let message = if cfg!(target_family = "wasm") {
            "this browser offers no WebGPU here. \
             It needs a GPU that the browser accepts, and a page from https or this computer"
        } else {
            "`wgpu` is unavailable: no adapter was found. It needs Vulkan, Metal or Direct3D 12; \
             on Linux, install the Vulkan loader (libvulkan1) and your GPU's Vulkan driver"
        };
        let chosen = chosen_backend().map(|name| format!(". WGPU_BACKEND allows only `{name}`"));
        return Err(Error::new(ErrorKind::Unavailable, format!("{message}{}", chosen.unwrap_or_default())));
    }
    let adapter = adapters.get(number).ok_or_else(|| no_such_device("wgpu", number, adapters.len()))?;
    let mut wanted = OPTIONAL
        .into_iter()
        .fold(FOR_OTHERS | FOR_VULKAN | Features::SHADER_I16, |all, (_, flags)| all | flags);
    #[cfg(any(windows, target_os = "linux"))]
    let side = super::cooperative::side(adapter);
    #[cfg(not(any(windows, target_os = "linux")))]
    let side = None;
    wanted.set(Features::EXPERIMENTAL_COOPERATIVE_MATRIX, side.is_some());
    if crashes_on_wide_integers(&adapter.get_info()) {
        wanted.remove(Features::SHADER_INT64 | Features::SHADER_INT64_ATOMIC_ALL_OPS);
    }
    // SAFETY: the one experimental feature is cooperative matrices, whose loads and stores we keep in range.
    let experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    let descriptor = wgpu::DeviceDescriptor {
        required_features: adapter.features() & wanted,
        required_limits: adapter.limits(),
        experimental_features,
        ..Default::default()
    };
    let (device, queue) = adapter.request_device(&descriptor).await.map_err(|error| {
        let message = format!("`wgpu:{number}`, {}, could not be opened: {error}", adapter.get_info().name);
        Error::new(ErrorKind::Unavailable, message)
    })?;
    // Vulkan allows cooperative matrices only in full subgroups.
    let cooperative = side.filter(|_| lane_order(&device) != LaneOrder::Unknown).unwrap_or(0);
    Ok((device, queue, Units { cooperative, ..Units::default() }))
}

/// With 16 lanes, lavapipe's compiler overruns its stack on some operations of 64 bits, such as
/// `x >> n << n`.
fn crashes_on_wide_integers(about: &wgpu::AdapterInfo) -> bool {
    about.driver == "llvmpipe" && about.subgroup_max_size > 8
}

/// The most buffers of all kinds that a shader may have. Only Metal counts uniforms among them.
pub fn buffer_slots(device: &wgpu::Device) -> usize {
    match device.adapter_info().backend {
        wgpu::Backend::Metal => {
            device.limits().max_buffers_and_acceleration_structures_per_shader_stage as usize
        }
        _ => usize::MAX,
    }
}

/// The most storage buffers that a shader may have beside the uniform of its arguments.
pub fn storage_bindings(device: &wgpu::Device) -> usize {
    (device.limits().max_storage_buffers_per_shader_stage as usize)
        .min(buffer_slots(device).saturating_sub(1))
}

/// The most bytes of one uniform, rounded so that another may follow it in the same buffer.
pub fn uniform_bytes(device: &wgpu::Device) -> usize {
    device.limits().max_uniform_buffer_binding_size.min(64 << 10) as usize & !255
}

pub fn describe(device: &wgpu::Device, name: String, units: Units) -> Info {
    let limits = device.limits();
    let about = device.adapter_info();
    let present = OPTIONAL.into_iter().filter(|(_, flags)| device.features().contains(*flags));
    let driver = [about.backend.to_string(), about.driver, about.driver_info]
        .into_iter()
        .filter(|part| !part.is_empty());
    let title = if about.name.is_empty() { "an unnamed adapter" } else { &about.name };
    Info {
        name,
        description: format!("{title} ({})", driver.collect::<Vec<_>>().join(", ")),
        emulated: about.device_type == DeviceType::Cpu,
        features: present
            .map(|(feature, _)| feature)
            .chain((units.cooperative > 0).then_some(Feature::MatrixUnits))
            .chain(keeps_subnormals(device).then_some(Feature::Subnormals))
            .collect(),
        limits: Limits {
            // A range's offset is 32 bits.
            buffer_bytes: limits
                .max_storage_buffer_binding_size
                .min(limits.max_buffer_size)
                .min(u32::MAX.into())
                & !15,
            // One binding is kept for the page of reports.
            buffers: storage_bindings(device).clamp(1, 129) - 1,
            workgroup_threads: limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x) as usize,
            shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            local_bytes: if cfg!(target_family = "wasm") { 8 << 10 } else { 64 << 10 },
            argument_bytes: 4000,
            multiprocessors: None,
        },
        units,
        converts_f16: converts_f16(device),
        atomic_floats: Some(match device.features().contains(Features::SHADER_FLOAT32_ATOMIC) {
            true => AtomicFloats::InOwnBuffers,
            false => AtomicFloats::Missing,
        }),
        lane_order: lane_order(device),
        ptx: None,
        target: TargetSpec::Wgsl,
        checks: false,
        copy_alignment: wgpu::COPY_BUFFER_ALIGNMENT as usize,
        grid: [limits.max_compute_workgroups_per_dimension; 3],
        // A browser would refuse more too late, and lose the device.
        nesting: if cfg!(target_family = "wasm") { 120 } else { 240 },
        starts_workgroups_in_order: false,
        native: NativeOperations::default(),
        address_space: AddressSpace::Opaque,
    }
}
