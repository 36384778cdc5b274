//! Compiling a shader, with a layout read from its source.

use std::borrow::Cow;

use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::{Gpu, source::Shader};
use crate::{Error, Result};

/// A compiled shader.
pub struct Pipeline {
    pub inner: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    /// Each binding's number and name.
    bindings: Vec<(u32, String)>,
}

impl Pipeline {
    pub fn compile(gpu: &Gpu, shader: &Shader) -> Result<Self> {
        let wgsl = shader.wgsl();
        let module = naga::front::wgsl::parse_str(&wgsl)
            .map_err(|error| Error::Device(error.emit_to_string_with_path(&wgsl, shader.file.as_str())))?;

        // wgpu validates too, but does not say where.
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
        validator
            .validate(&module)
            .map_err(|error| Error::Device(error.emit_to_string_with_path(&wgsl, shader.file.as_str())))?;

        let (mut bindings, mut entries) = (Vec::new(), Vec::new());
        for (_, variable) in module.global_variables.iter() {
            let (Some(place), Some(name), naga::AddressSpace::Storage { access }) =
                (&variable.binding, &variable.name, variable.space)
            else {
                continue;
            };
            bindings.push((place.binding, name.clone()));
            let ty = wgpu::BufferBindingType::Storage { read_only: !access.contains(naga::StorageAccess::STORE) };
            entries.push(wgpu::BindGroupLayoutEntry {
                binding: place.binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
                count: None,
            });
        }

        let (device, label) = (&gpu.device, Some(shader.file.as_str()));
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: gpu.runtime_checks,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Naga(Cow::Owned(module)) };
        // SAFETY: only loop bounding is waived, and every loop of our shaders counts to a bound.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let groups = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let inner = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&groups)),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: gpu.runtime_checks,
            },
            cache: None,
        });
        Ok(Self { inner, layout, bindings })
    }

    /// Binds the buffer that `find` gives for each binding's number and name.
    pub fn bind<'a>(&self, gpu: &Gpu, find: impl Fn(u32, &str) -> &'a wgpu::Buffer) -> wgpu::BindGroup {
        let entry = |(binding, name): &(u32, String)| wgpu::BindGroupEntry {
            binding: *binding,
            resource: find(*binding, name).as_entire_binding(),
        };
        let entries: Vec<_> = self.bindings.iter().map(entry).collect();
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &entries,
        })
    }
}
