//! Compiling a shader, with a layout read from its source.

use std::{borrow::Cow, error::Error as _};

use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::{Gpu, files::Files, source::Shader};
use crate::{Error, Result};

/// A compiled shader.
pub struct Pipeline {
    pub shader: Shader,
    pub inner: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    pub bindings: Vec<Binding>,
}

pub struct Binding {
    pub number: u32,
    pub name: String,
    pub writable: bool,
}

/// Parses and validates a shader. wgpu would too, but does not say where a fault is.
fn parse(shader: &Shader, files: &Files, unrolled: bool) -> Result<naga::Module> {
    let joined = shader.join(files, unrolled)?;
    let fault = |message: String, spans: Vec<naga::Span>| {
        let mut places: Vec<String> = spans.into_iter().filter_map(|span| joined.locate(span, files)).collect();
        places.extend(places.is_empty().then(|| files.path(&shader.file)));
        Error::Shader(format!("{message}\n  {}", places.join("\n  ")))
    };
    let module = naga::front::wgsl::parse_str(&joined.wgsl)
        .map_err(|error| fault(error.message().into(), error.labels().map(|(span, _)| span).collect()))?;
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(|error| {
        let causes = std::iter::successors(error.source(), |&cause| cause.source()).map(|cause| format!(": {cause}"));
        fault(error.to_string() + &causes.collect::<String>(), error.spans().map(|(span, _)| *span).collect())
    })?;
    Ok(module)
}

impl Pipeline {
    pub fn compile(gpu: &Gpu, shader: &Shader) -> Result<Self> {
        // An unrolled loop is one line, so the source as written shows better where a fault is.
        let module =
            parse(shader, &gpu.files, true).map_err(|error| parse(shader, &gpu.files, false).err().unwrap_or(error))?;

        let binding = |(_, variable): (_, &naga::GlobalVariable)| {
            let naga::AddressSpace::Storage { access } = variable.space else { return None };
            let (number, name) = (variable.binding.as_ref()?.binding, variable.name.clone()?);
            Some(Binding { number, name, writable: access.contains(naga::StorageAccess::STORE) })
        };
        let bindings: Vec<Binding> = module.global_variables.iter().filter_map(binding).collect();
        let entry = |binding: &Binding| wgpu::BindGroupLayoutEntry {
            binding: binding.number,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: !binding.writable },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = bindings.iter().map(entry).collect();

        let (device, label) = (&gpu.device, Some(shader.file.as_str()));
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: gpu.runtime_checks,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Naga(Cow::Owned(module)) };
        // SAFETY: only loop bounding is waived, for our own shaders, whose loops all count to a bound.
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
        Ok(Self { shader: shader.clone(), inner, layout, bindings })
    }

    /// Takes a buffer for each of its bindings.
    pub fn bind(&self, gpu: &Gpu, buffers: &[wgpu::Buffer]) -> wgpu::BindGroup {
        let entries: Vec<_> = (self.bindings.iter().zip(buffers))
            .map(|(binding, buffer)| wgpu::BindGroupEntry {
                binding: binding.number,
                resource: buffer.as_entire_binding(),
            })
            .collect();
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &entries,
        })
    }
}
