//! Which adapters' cooperative matrices can be used. An adapter's list of them is not enough to go by.

use ash::vk;
use wgpu::hal::api::Vulkan;
use wgpu::{CooperativeScalarType, Features};

/// The side of the cooperative matrices that tiles of `f16` can use. They are loaded from pairs, which
/// only SPIR-V allows, and a subgroup must lie within the 32 threads that share a band of rows.
pub fn side(adapter: &wgpu::Adapter) -> Option<u8> {
    let about = adapter.get_info();
    let needed = Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
    if !adapter.features().contains(needed) || about.subgroup_max_size > 32 || !is_switched_on(adapter) {
        return None;
    }
    let kinds = adapter.cooperative_matrix_properties();
    let is_listed = |side: &u8| {
        kinds.iter().any(|kind| {
            [kind.m_size, kind.n_size, kind.k_size] == [u32::from(*side); 3]
                && (kind.ab_type, kind.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
                && !kind.saturating_accumulation
        })
    };
    // lavapipe gives each lane one column whatever its vectors' width, and with more lanes than columns its
    // compiler reads beyond an array and crashes.
    let is_sound = |side: &u8| about.driver != "llvmpipe" || about.subgroup_max_size == u32::from(*side);
    [16, 8].into_iter().filter(is_sound).find(is_listed)
}

/// wgpu goes by the list alone, and panics when the driver then refuses the feature.
fn is_switched_on(adapter: &wgpu::Adapter) -> bool {
    let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
    // SAFETY: it only asks about an extension that the adapter has.
    unsafe {
        let Some(raw) = adapter.as_hal::<Vulkan>() else { return false };
        if raw.shared_instance().instance_api_version() < vk::API_VERSION_1_1 {
            return false;
        }
        let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut matrices);
        raw.shared_instance()
            .raw_instance()
            .get_physical_device_features2(raw.raw_physical_device(), &mut features);
    }
    matrices.cooperative_matrix == vk::TRUE
}
