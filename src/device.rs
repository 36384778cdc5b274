use std::{convert::Infallible, fmt, str::FromStr};

use crate::{
    Error, Result,
    gpu::{Adapter, Class, Gpu, Profile},
    graph::Tensor,
};

/// Where a graph runs.
#[derive(Debug, Clone)]
pub enum Device {
    /// On the processor's cores, with SIMD.
    Cpu,
    /// On the shaders.
    Gpu(Box<Gpu>),
}

impl Device {
    /// Its name, and for an adapter its driver.
    pub fn identity(&self) -> String {
        if let Self::Gpu(gpu) = self { gpu.identity() } else { self.to_string() }
    }

    /// Whether it keeps [`Halves`](crate::graph::Contents::Halves) as f16.
    pub(crate) fn keeps_halves(&self) -> bool {
        if let Self::Gpu(gpu) = self { gpu.target.keeps_halves() } else { true }
    }

    /// The memory that a tensor takes on it.
    pub(crate) fn bytes(&self, tensor: &Tensor) -> u64 {
        tensor.kept_bytes(self.keeps_halves())
    }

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
    /// Finds and opens the device. After an adapter that fails to open, the next that fits is tried.
    pub async fn open(&self) -> Result<Device> {
        self.open_as(Profile::Native).await
    }

    /// The same as [`open`](Self::open), with only so much of an adapter.
    pub async fn open_as(&self, profile: Profile) -> Result<Device> {
        if let Self::Given(device) = self {
            return Ok(device.clone());
        }
        let adapters = Adapter::all().await;
        let is_wanted = |&(index, adapter): &(usize, &Adapter)| match self {
            Self::Auto => adapter.class() != Class::Software,
            Self::Named(name) => match name.parse::<usize>() {
                Ok(wanted) => index == wanted,
                Err(_) => adapter.to_string().to_lowercase().contains(&name.to_lowercase()),
            },
            _ => true,
        };
        let wanted: Vec<&Adapter> = adapters.iter().enumerate().filter(is_wanted).map(|(_, adapter)| adapter).collect();
        let may_use_cpu = matches!(self, Self::Auto | Self::GpuOrCpu);
        match (first_that_opens(wanted.iter().map(|adapter| adapter.open(profile)).collect(), may_use_cpu).await?, self)
        {
            (Some(gpu), _) => Ok(gpu.into()),
            (None, _) if may_use_cpu => Ok(Device::Cpu),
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

/// A failure is a warning while there is something else to try.
async fn first_that_opens<T>(attempts: Vec<impl Future<Output = Result<T>>>, may_use_cpu: bool) -> Result<Option<T>> {
    let mut attempts = attempts.into_iter();
    while let Some(attempt) = attempts.next() {
        match attempt.await {
            Ok(opened) => return Ok(Some(opened)),
            Err(error) if attempts.len() > 0 => log::warn!("{error}; trying the next adapter"),
            Err(error) if may_use_cpu => log::warn!("{error}; using the CPU"),
            Err(error) => return Err(error),
        }
    }
    Ok(None)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_adapter_that_fails_to_open_gives_way() {
        let open = |adapters: &[Result<&'static str, &str>], may_use_cpu| {
            let attempt =
                |adapter: &Result<_, &str>| std::future::ready(adapter.map_err(|it| Error::NoDevice(it.into())));
            pollster::block_on(first_that_opens(adapters.iter().map(attempt).collect(), may_use_cpu))
        };
        assert_eq!(open(&[Err("busy"), Ok("second"), Ok("third")], false).unwrap(), Some("second"));
        assert_eq!(open(&[Err("busy"), Err("lost")], true).unwrap(), None);
        assert_eq!(open(&[Err("busy"), Err("lost")], false).unwrap_err().to_string(), "lost");
    }
}
