//! A renderer that already owns a wgpu device: a kernel writes its vertex buffer, and it draws that off
//! screen, with no copy between. It writes `flower.png`.
//!
//!     cargo run --example render --features wgpu-31

use std::error::Error;
use std::f32::consts::TAU;

use kernmill::prelude::*;
use kernmill::wgpu_31 as wgpu;
use wgpu::{BufferUsages, TextureUsages};

const SIDE: u32 = 512;
const TRIANGLES: usize = 720;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Vertex {
    position: [f32; 2],
    colour: [f32; 3],
}

#[device]
fn radius(angle: f32) -> f32 {
    0.6 + 0.3 * (7.0 * angle).cos()
}

/// A fan of triangles round the centre.
#[kernel]
fn flower(vertices: &mut [Vertex]) {
    let i = thread::index();
    let (triangle, corner) = (i / 3, i % 3);
    let angle = (triangle + corner / 2) as f32 * TAU / TRIANGLES as f32;
    let reach = if corner == 0 { 0.0 } else { radius(angle) };
    vertices[i] =
        Vertex { position: [reach * angle.cos(), reach * angle.sin()], colour: [1.0, 0.9 - reach, reach] };
}

const SHADER: &str = "
    struct Corner { @builtin(position) at: vec4f, @location(0) colour: vec3f }
    @vertex fn place(@location(0) at: vec2f, @location(1) colour: vec3f) -> Corner { return Corner(vec4f(at, 0, 1), colour); }
    @fragment fn paint(corner: Corner) -> @location(0) vec4f { return vec4f(corner.colour, 1); }";

fn main() -> Result<(), Box<dyn Error>> {
    let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (gpu, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let usage =
        BufferUsages::VERTEX | BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    let vertices = buffer(&gpu, 3 * TRIANGLES * size_of::<Vertex>(), usage);

    let device = Device::from_wgpu(&gpu, &queue)?;
    flower(&mut device.import_wgpu(&vertices)?).launch_each()?;
    device.flush()?;

    let picture = draw(&gpu, &queue, &vertices)?;
    for (x, y, pixel) in picture.enumerate_pixels() {
        let [x, y] = [x, SIDE - 1 - y].map(|k| (2 * k + 1) as f32 / SIDE as f32 - 1.0);
        let depth = radius(y.atan2(x)) - x.hypot(y);
        if depth.abs() > 0.01 && (pixel[0] == 255) != (depth > 0.0) {
            return Err(format!("the picture differs from the host's outline at ({x}, {y})").into());
        }
    }
    picture.save("flower.png")?;
    println!("wrote flower.png on {device}; it matches the host's outline");
    Ok(())
}

fn buffer(gpu: &wgpu::Device, bytes: usize, usage: BufferUsages) -> wgpu::Buffer {
    gpu.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: bytes as u64,
        usage,
        mapped_at_creation: false,
    })
}

/// The renderer, which knows nothing of kernmill.
fn draw(
    gpu: &wgpu::Device,
    queue: &wgpu::Queue,
    vertices: &wgpu::Buffer,
) -> Result<image::RgbaImage, Box<dyn Error>> {
    let (format, size) = (
        wgpu::TextureFormat::Rgba8Unorm,
        wgpu::Extent3d { width: SIDE, height: SIDE, depth_or_array_layers: 1 },
    );
    let module = &gpu.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(SHADER.into()),
    });
    let layout = wgpu::VertexBufferLayout {
        array_stride: size_of::<Vertex>() as u64,
        step_mode: wgpu::VertexStepMode::Vertex,
        attributes: &wgpu::vertex_attr_array![0 => Float32x2, 1 => Float32x3],
    };
    let pipeline = gpu.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: None,
        layout: None,
        vertex: wgpu::VertexState {
            module,
            entry_point: None,
            compilation_options: Default::default(),
            buffers: &[Some(layout)],
        },
        fragment: Some(wgpu::FragmentState {
            module,
            entry_point: None,
            compilation_options: Default::default(),
            targets: &[Some(format.into())],
        }),
        primitive: Default::default(),
        depth_stencil: None,
        multisample: Default::default(),
        multiview_mask: None,
        cache: None,
    });
    let target = gpu.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size,
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage: TextureUsages::RENDER_ATTACHMENT | TextureUsages::COPY_SRC,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });

    let mut encoder = gpu.create_command_encoder(&Default::default());
    let ops = wgpu::Operations { load: wgpu::LoadOp::Clear(wgpu::Color::BLACK), store: wgpu::StoreOp::Store };
    let view = &target.create_view(&Default::default());
    let color_attachments =
        &[Some(wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops })];
    let mut pass =
        encoder.begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() });
    pass.set_pipeline(&pipeline);
    pass.set_vertex_buffer(0, vertices.slice(..));
    pass.draw(0..3 * TRIANGLES as u32, 0..1);
    drop(pass);

    let pixels = &buffer(gpu, (4 * SIDE * SIDE) as usize, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * SIDE), ..Default::default() };
    encoder.copy_texture_to_buffer(
        target.as_image_copy(),
        wgpu::TexelCopyBufferInfo { buffer: pixels, layout },
        size,
    );
    queue.submit([encoder.finish()]);
    pixels.map_async(wgpu::MapMode::Read, .., drop);
    gpu.poll(wgpu::PollType::wait_indefinitely())?;
    Ok(image::RgbaImage::from_raw(SIDE, SIDE, pixels.get_mapped_range(..)?.to_vec())
        .ok_or("the picture has the wrong size")?)
}
