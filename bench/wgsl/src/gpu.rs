//! The calls to wgpu that every peer makes.

use bytemuck::Pod;
use wgpu::BufferUsages;
use wgpu::util::DeviceExt;

pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
}

/// A compiled shader with its buffers and its grid of workgroups.
pub struct Kernel {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    grid: [u32; 2],
}

impl Kernel {
    /// Each launch binds afresh, as it must in a program that has more than one kernel.
    pub fn launch(&self, pass: &mut wgpu::ComputePass) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(self.grid[0], self.grid[1], 1);
    }
}

impl Gpu {
    /// Opens the fastest adapter.
    pub fn open() -> Self {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let options = wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        };
        let adapter = pollster::block_on(instance.request_adapter(&options)).expect("wgpu found no adapter");
        let descriptor = wgpu::DeviceDescriptor {
            required_features: wgpu::Features::TIMESTAMP_QUERY,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .expect("the adapter did not open with timestamp queries");
        Self { device, queue }
    }

    /// Compiles a shader with wgpu's default checks, and binds `buffers` in order.
    pub fn kernel(&self, source: &str, buffers: &[&wgpu::Buffer], grid: [u32; 2]) -> Kernel {
        let module = self.device.create_shader_module(shader(source));
        self.bind(&module, Default::default(), buffers, grid)
    }

    /// As [`Self::kernel`], with no checks and without zeroing workgroup memory.
    ///
    /// # Safety
    ///
    /// On this grid the shader must stay in bounds, end its loops and never divide by zero.
    pub unsafe fn unchecked_kernel(&self, source: &str, buffers: &[&wgpu::Buffer], grid: [u32; 2]) -> Kernel {
        let checks = wgpu::ShaderRuntimeChecks::unchecked();
        // SAFETY: the caller promises what the checks would enforce.
        let module = unsafe { self.device.create_shader_module_trusted(shader(source), checks) };
        let options = wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        };
        self.bind(&module, options, buffers, grid)
    }

    fn bind(
        &self,
        module: &wgpu::ShaderModule,
        compilation_options: wgpu::PipelineCompilationOptions,
        buffers: &[&wgpu::Buffer],
        grid: [u32; 2],
    ) -> Kernel {
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module,
            entry_point: None,
            compilation_options,
            cache: None,
        });
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            .collect();
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        });
        Kernel { pipeline, bindings, grid }
    }

    /// A buffer for shaders, which starts with `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> wgpu::Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: bytemuck::cast_slice(values),
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        })
    }

    pub fn buffer(&self, bytes: usize, usage: BufferUsages) -> wgpu::Buffer {
        let size = bytes as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// A buffer that the host can map, through which it reads the others.
    pub fn staging(&self, bytes: usize) -> wgpu::Buffer {
        self.buffer(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    /// Records so many launches in one pass, and does not submit them.
    pub fn launches(&self, kernel: &Kernel, count: u32) -> wgpu::CommandEncoder {
        let mut encoder = self.encoder();
        let mut pass = encoder.begin_compute_pass(&Default::default());
        (0..count).for_each(|_| kernel.launch(&mut pass));
        drop(pass);
        encoder
    }

    pub fn wait(&self) {
        self.device.poll(wgpu::PollType::wait_indefinitely()).expect("the device was lost");
    }

    /// Submits `commands`, and then fills `target` from the start of `source`. `staging` has `target`'s size.
    pub fn read_into<T: Pod>(
        &self,
        mut commands: wgpu::CommandEncoder,
        source: &wgpu::Buffer,
        staging: &wgpu::Buffer,
        target: &mut [T],
    ) {
        commands.copy_buffer_to_buffer(source, 0, staging, 0, staging.size());
        self.queue.submit([commands.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., |mapped| mapped.expect("the staging buffer did not map"));
        self.wait();
        let bytes = staging.get_mapped_range(..).expect("the staging buffer was just mapped");
        bytemuck::cast_slice_mut(target).copy_from_slice(&bytes);
        drop(bytes);
        staging.unmap();
    }

    /// Submits `commands`, and then reads the whole of `source`.
    pub fn read<T: Pod>(&self, commands: wgpu::CommandEncoder, source: &wgpu::Buffer) -> Vec<T> {
        let bytes = source.size() as usize;
        let mut values = vec![T::zeroed(); bytes / size_of::<T>()];
        self.read_into(commands, source, &self.staging(bytes), &mut values);
        values
    }
}

fn shader(source: &str) -> wgpu::ShaderModuleDescriptor<'_> {
    wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) }
}
