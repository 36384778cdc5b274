//! Compiling a shader, with a layout read from its source.

use std::borrow::Cow;

use super::{
    Gpu,
    compile::{Binding, Compiled},
    source::Shader,
};
use crate::Result;

/// A compiled shader.
pub struct Pipeline {
    pub inner: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    pub bindings: Vec<Binding>,
    pub grid_factors: Vec<usize>,
}

impl Pipeline {
    pub fn compile(gpu: &Gpu, shader: &Shader) -> Result<Self> {
        let sizes = shader.constants.iter().filter(|(name, _)| name.starts_with("TILE_"));
        log::debug!(
            "compiling {} {}",
            shader.file,
            sizes.map(|(_, size)| size.trim_end_matches('u')).collect::<Vec<_>>().join("x")
        );
        let compiled = Compiled::of(shader, &gpu.target.files)?;
        let (bindings, grid_factors) = (compiled.bindings(), compiled.grid_factors);
        let entry_point = compiled.module.entry_points[0].name.clone();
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
        // The checks can take over a third of a matmul's registers.
        let is_own_matmul = !gpu.runtime_checks && shader.file.starts_with("fused/mat");
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: gpu.runtime_checks,
            bounds_checks: !is_own_matmul,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        #[cfg(not(target_family = "wasm"))]
        let source = wgpu::ShaderSource::Naga(Cow::Owned(compiled.module));
        // A browser has a compiler of its own, and gets the text as it was written. Unlike naga, it needs the directive.
        #[cfg(target_family = "wasm")]
        let source = {
            let directive = if gpu.target.has_subgroups() { "enable subgroups; " } else { "" };
            wgpu::ShaderSource::Wgsl(Cow::Owned(format!("{directive}{}", compiled.source.wgsl)))
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label, source };
        // SAFETY: checks are waived only for our own shaders, whose loops all count to a bound. The matmuls
        // clamp all that they take from the row table, and `Graph::check` has covered their tensors' shapes.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let groups = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let inner = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&groups)),
            module: &module,
            entry_point: Some(&entry_point),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: gpu.runtime_checks,
            },
            cache: None,
        });
        Ok(Self { inner, layout, bindings, grid_factors })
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

#[cfg(test)]
impl Gpu {
    /// Has the driver compile a node's shaders, unless they are `known`. It submits nothing.
    pub(crate) fn compile(
        &self,
        graph: &crate::graph::Graph,
        op: &crate::graph::Op,
        rows: usize,
        known: &mut Vec<String>,
    ) {
        for shader in self.target.kernels(graph, op, rows).unwrap().into_iter().map(|kernel| kernel.shader) {
            let name = format!("{shader:?}");
            if !known.contains(&name) {
                Pipeline::compile(self, &shader).unwrap();
                known.push(name);
            }
        }
    }
}
