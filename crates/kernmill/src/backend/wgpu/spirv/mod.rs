//! Strict floats on Vulkan.
//!
//! WGSL cannot forbid a driver to fuse or reorder arithmetic, but SPIR-V can. So a shader is translated here,
//! with the options that wgpu would use, and is handed to wgpu once the prohibition has been added.

mod repairs;

use std::collections::BTreeSet;

use ash::{ext, vk};
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use spirv::{Capability, Decoration, ExecutionMode, GlslStd450Op, Op};
use wgpu::hal::api::Vulkan;

/// The words before a module's first instruction.
const HEADER: usize = 5;
/// The modes under which floats of one width are those of IEEE 754.
const EXACT: [ExecutionMode; 3] =
    [ExecutionMode::DenormPreserve, ExecutionMode::RoundingModeRTE, ExecutionMode::SignedZeroInfNanPreserve];

/// A Vulkan device that takes SPIR-V, and can be told to respect NaN, infinities and the sign of zero.
pub struct Translator {
    version: (u8, u8),
    /// It keeps accesses to buffers in range by itself.
    is_robust: bool,
    controls: vk::PhysicalDeviceFloatControlsProperties<'static>,
}

impl Translator {
    pub fn of(device: &wgpu::Device) -> Option<Self> {
        if !device.features().contains(wgpu::Features::PASSTHROUGH_SHADERS) {
            return None;
        }
        let mut controls = vk::PhysicalDeviceFloatControlsProperties::default();
        let mut robustness = vk::PhysicalDeviceRobustness2FeaturesEXT::default();
        // SAFETY: these only ask about the device, in ways that its version and extensions allow.
        let version = unsafe {
            let raw = device.as_hal::<Vulkan>()?;
            let instance = raw.shared_instance().raw_instance();
            let physical = raw.raw_physical_device();
            let own_version = instance.get_physical_device_properties(physical).api_version;
            let version = match own_version.min(raw.shared_instance().instance_api_version()) {
                vk::API_VERSION_1_3.. => (1, 6),
                vk::API_VERSION_1_2.. => (1, 5),
                _ => return None,
            };
            let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut controls);
            instance.get_physical_device_properties2(physical, &mut properties);
            if raw.enabled_device_extensions().contains(&ext::robustness2::NAME) {
                let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut robustness);
                instance.get_physical_device_features2(physical, &mut features);
            }
            version
        };
        let respects_nan = controls.shader_signed_zero_inf_nan_preserve_float32 == vk::TRUE
            && (controls.shader_signed_zero_inf_nan_preserve_float64 == vk::TRUE
                || !device.features().contains(wgpu::Features::SHADER_F64));
        respects_nan.then_some(Self {
            version,
            is_robust: robustness.robust_buffer_access2 == vk::TRUE,
            controls,
        })
    }

    /// Some devices can keep subnormals only for all widths of float at once.
    pub fn keeps_subnormals(&self) -> bool {
        let controls = &self.controls;
        [
            controls.shader_denorm_preserve_float16,
            controls.shader_denorm_preserve_float32,
            controls.shader_denorm_preserve_float64,
        ] == [vk::TRUE; 3]
    }

    /// Whether it can be told to treat `f16` as IEEE 754 does, whatever it does with wider floats.
    pub fn has_exact_f16(&self) -> bool {
        let controls = &self.controls;
        let modes = [
            controls.shader_denorm_preserve_float16,
            controls.shader_rounding_mode_rte_float16,
            controls.shader_signed_zero_inf_nan_preserve_float16,
        ];
        let independence = [controls.denorm_behavior_independence, controls.rounding_mode_independence];
        modes == [vk::TRUE; 3] && independence == [vk::ShaderFloatControlsIndependence::ALL; 2]
    }

    /// From SPIR-V 1.6 on, all subgroups are full in a workgroup whose size is a multiple of theirs.
    pub fn fills_subgroups(&self) -> bool {
        self.version >= (1, 6)
    }

    /// `None` if naga rejects the source, which wgpu will then explain.
    pub fn translate(&self, source: &str, checks: wgpu::ShaderRuntimeChecks) -> Option<Vec<u32>> {
        let module = naga::front::wgsl::parse_str(source).ok()?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).ok()?;
        let policy =
            |is_checked| if is_checked { BoundsCheckPolicy::Restrict } else { BoundsCheckPolicy::Unchecked };
        let options = spv::Options {
            lang_version: self.version,
            flags: spv::WriterFlags::empty(),
            bounds_check_policies: BoundsCheckPolicies {
                index: policy(checks.bounds_checks),
                buffer: policy(checks.bounds_checks && !self.is_robust),
                ..Default::default()
            },
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            // The bound keeps a compiler from dropping checks near a loop that never ends. A robust device makes its
            // own.
            force_loop_bounding: checks.force_loop_bounding && !self.is_robust,
            emit_int_div_checks: checks.int_div_checks,
            use_storage_input_output_16: false,
            ..Default::default()
        };
        let module = spv::write_vec(&module, &info, &options, None).ok()?;
        Some(repairs::repaired(&self.made_strict(&module)))
    }

    fn made_strict(&self, module: &[u32]) -> Vec<u32> {
        let mut float_types = vec![];
        let mut decorations = vec![];
        let mut modes = BTreeSet::new();
        let mut capabilities = BTreeSet::from([Capability::SignedZeroInfNanPreserve]);
        let mut entry_point = 0;
        for (op, words) in instructions(module) {
            match op {
                Some(Op::EntryPoint) => entry_point = words[2],
                Some(Op::TypeFloat) if words[2] >= 32 => {
                    float_types.push(words[1]);
                    modes.insert((ExecutionMode::SignedZeroInfNanPreserve, words[2]));
                }
                Some(Op::TypeFloat) if self.has_exact_f16() => {
                    capabilities.extend([Capability::DenormPreserve, Capability::RoundingModeRTE]);
                    modes.extend(EXACT.map(|mode| (mode, 16)));
                }
                Some(Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNegate | Op::ExtInst)
                    if float_types.contains(&words[1]) =>
                {
                    append(&mut decorations, Op::Decorate, &[words[2], Decoration::NoContraction as u32]);
                }
                _ => {}
            }
        }
        if self.keeps_subnormals() {
            capabilities.insert(Capability::DenormPreserve);
            modes.extend([16, 32, 64].map(|width| (ExecutionMode::DenormPreserve, width)));
        }
        let mut strict = module[..HEADER].to_vec();
        for capability in capabilities {
            append(&mut strict, Op::Capability, &[capability as u32]);
        }
        // Each kind of instruction has its own section, and naga always writes one of each of these.
        for (op, words) in instructions(module) {
            match op {
                Some(Op::ExecutionMode) => {
                    for (mode, width) in std::mem::take(&mut modes) {
                        append(&mut strict, Op::ExecutionMode, &[entry_point, mode as u32, width]);
                    }
                }
                Some(Op::Decorate) => strict.append(&mut decorations),
                _ => {}
            }
            strict.extend(words);
            if op == Some(Op::ExtInst) {
                let function = strict.len() - words.len() + 4;
                strict[function] = passing_over_nan(strict[function]);
            }
        }
        strict
    }
}

/// `FMin` and `FMax` may give either operand if one is NaN, and Rust's give the other. naga imports only GLSL's
/// functions.
fn passing_over_nan(function: u32) -> u32 {
    match GlslStd450Op::from_u32(function) {
        Some(GlslStd450Op::FMin) => GlslStd450Op::NMin as u32,
        Some(GlslStd450Op::FMax) => GlslStd450Op::NMax as u32,
        _ => function,
    }
}

/// An instruction's first word has its length in the high half, and its opcode in the low one.
fn instructions(module: &[u32]) -> impl Iterator<Item = (Option<Op>, &[u32])> {
    let mut rest = &module[HEADER..];
    std::iter::from_fn(move || {
        let first = *rest.first()?;
        Some((Op::from_u32(first & 0xFFFF), rest.split_off(..(first >> 16) as usize)?))
    })
}

fn append(module: &mut Vec<u32>, op: Op, operands: &[u32]) {
    module.push((operands.len() as u32 + 1) << 16 | op as u32);
    module.extend(operands);
}
