use std::{convert::Infallible, fmt, str::FromStr};

use crate::{
    Error, Result,
    gpu::{Adapter, Class, Gpu, Profile},
};

/// Where a graph runs.
#[derive(Debug, Clone)]
pub enum Device {
    /// On the reference functions.
    Cpu,
    /// On the shaders.
    Gpu(Box<Gpu>),
}

impl Device {
    /// The class of its adapter, if it has one.
    pub fn class(&self) -> Option<Class> {
        match self {
            Self::Cpu => None,
            Self::Gpu(gpu) => Some(gpu.class()),
        }
    }
}

impl From<Gpu> for Device {
    fn from(gpu: Gpu) -> Self {
        Self::Gpu(Box::new(gpu))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("CPU"),
            Self::Gpu(gpu) => gpu.fmt(f),
        }
    }
}

/// How to find a [`Device`].
#[derive(Debug, Clone, Default)]
pub enum DeviceChoice {
    /// A hardware GPU, else the CPU, which is faster than a software adapter.
    #[default]
    Auto,
    /// Any adapter, software included.
    Gpu,
    /// Any adapter, software included, else the CPU.
    GpuOrCpu,
    /// An index into [`Adapter::all`], or a part of an adapter's name.
    Named(String),
    /// This one.
    Given(Device),
}

impl DeviceChoice {
    /// Finds and opens the device.
    pub async fn open(&self) -> Result<Device> {
        self.open_as(Profile::Native).await
    }

    /// The same, with only so much of an adapter.
    pub async fn open_as(&self, profile: Profile) -> Result<Device> {
        if let Self::Given(device) = self {
            return Ok(device.clone());
        }
        let adapters = Adapter::all().await;
        let adapter = match self {
            Self::Auto => adapters.iter().find(|adapter| adapter.class() != Class::Software),
            Self::Named(name) => match name.parse::<usize>() {
                Ok(index) => adapters.get(index),
                Err(_) => {
                    adapters.iter().find(|adapter| adapter.to_string().to_lowercase().contains(&name.to_lowercase()))
                }
            },
            _ => adapters.first(),
        };
        match (adapter, self) {
            (Some(adapter), _) => Ok(adapter.open(profile).await?.into()),
            (None, Self::Auto | Self::GpuOrCpu) => Ok(Device::Cpu),
            (None, Self::Named(name)) if !adapters.is_empty() => {
                let known: Vec<_> =
                    adapters.iter().enumerate().map(|(index, adapter)| format!("{index}: {adapter}")).collect();
                Err(Error::NoDevice(format!("no GPU adapter matches {name:?}; there are {}", known.join(", "))))
            }
            (None, _) => Err(Error::NoDevice(
                "no GPU adapter was found: install a Vulkan, Metal, DirectX 12 or OpenGL driver, or use the CPU".into(),
            )),
        }
    }
}

/// Reads `auto`, `gpu`, `cpu`, or else a name.
impl FromStr for DeviceChoice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.to_lowercase().as_str() {
            "auto" => Self::Auto,
            "gpu" => Self::Gpu,
            "cpu" => Self::Given(Device::Cpu),
            _ => Self::Named(text.to_owned()),
        })
    }
}
