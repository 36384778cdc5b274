//! Finding and opening adapters.

use std::fmt;

use super::Gpu;
use crate::{Error, Result};

/// What kind of device an adapter is, best first. It decides kernels and default sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A GPU with memory of its own.
    Discrete,
    /// Any other hardware GPU.
    Integrated,
    /// A driver that runs shaders on the CPU, such as lavapipe or WARP.
    Software,
}

impl Class {
    pub(super) fn of(info: &wgpu::AdapterInfo) -> Self {
        match info.device_type {
            wgpu::DeviceType::DiscreteGpu => Self::Discrete,
            wgpu::DeviceType::Cpu => Self::Software,
            _ => Self::Integrated,
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete GPU",
            Self::Integrated => "integrated GPU",
            Self::Software => "software",
        })
    }
}

/// How much of an adapter to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    /// Its own limits, and every feature that a kernel can use. In a browser the limits are WebGPU's defaults.
    Native,
    /// WebGPU's default limits, and no optional feature.
    Portable,
}

/// A GPU, or a software stand-in, that wgpu offers.
#[derive(Debug, Clone)]
pub struct Adapter {
    inner: wgpu::Adapter,
    info: wgpu::AdapterInfo,
}

impl Adapter {
    /// Every adapter that can run compute shaders, best first. `WGPU_BACKEND` narrows the search.
    pub async fn all() -> Vec<Self> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        // Debug builds would otherwise load the driver's validation layers, which are slow.
        descriptor.flags = wgpu::InstanceFlags::empty();
        let found = wgpu::Instance::new(descriptor.with_env()).enumerate_adapters(wgpu::Backends::all()).await;
        let computes = |adapter: &wgpu::Adapter| {
            adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        };
        let mut adapters: Vec<Self> = found.into_iter().filter(computes).map(Self::from).collect();
        // OpenGL has no subgroups, and often cannot tell what kind of device it drives.
        adapters.sort_by_key(|adapter| {
            (adapter.class() == Class::Software, adapter.info.backend == wgpu::Backend::Gl, adapter.class())
        });
        adapters
    }

    /// What kind of device it is.
    pub fn class(&self) -> Class {
        Class::of(&self.info)
    }

    /// Its driver's name and version.
    pub fn driver(&self) -> String {
        format!("{} {}", self.info.driver, self.info.driver_info).trim().to_owned()
    }

    /// Opens a device on it.
    pub async fn open(&self, profile: Profile) -> Result<Gpu> {
        let useful = wgpu::Features::SUBGROUP
            | wgpu::Features::SHADER_F16
            | wgpu::Features::SHADER_INT64
            | wgpu::Features::TIMESTAMP_QUERY
            | wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        let is_native = profile == Profile::Native;
        let required_features = if is_native { self.inner.features() & useful } else { wgpu::Features::empty() };
        let required_limits = match self.inner.limits() {
            own if is_native && self.info.backend != wgpu::Backend::BrowserWebGpu => own,
            own => wgpu::Limits::default().or_worse_values_from(&own),
        };
        let descriptor = wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            // SAFETY: the one experimental feature is used only after its kernel passes a self-test.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = (self.inner.request_device(&descriptor).await)
            .map_err(|error| Error::NoDevice(format!("cannot open {self}: {error}")))?;
        Ok(Gpu::owning(device, queue, &self.inner.cooperative_matrix_properties()))
    }
}

impl From<wgpu::Adapter> for Adapter {
    fn from(inner: wgpu::Adapter) -> Self {
        Self { info: inner.get_info(), inner }
    }
}

pub(super) fn describe(info: &wgpu::AdapterInfo) -> String {
    match info.backend {
        wgpu::Backend::BrowserWebGpu => format!("{} (WebGPU)", info.name),
        backend => format!("{} ({backend:?})", info.name),
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&describe(&self.info))
    }
}
