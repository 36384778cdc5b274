//! Bringing results back, without blocking.

use futures_intrusive::channel::shared::{OneshotReceiver, oneshot_channel};

use super::{Gpu, buffers::buffer};
use crate::{Error, Result};

/// A buffer on its way back from the device.
pub struct Readback {
    pub buffer: wgpu::Buffer,
    bytes: u64,
    submission: Option<wgpu::SubmissionIndex>,
    mapped: OneshotReceiver<bool>,
}

impl Readback {
    /// Submits `encoder`, ending with a copy of the start of `source` to `buffer`.
    pub fn start(
        gpu: &Gpu,
        mut encoder: wgpu::CommandEncoder,
        source: &wgpu::Buffer,
        buffer: wgpu::Buffer,
        bytes: u64,
    ) -> Self {
        encoder.copy_buffer_to_buffer(source, 0, &buffer, 0, bytes);
        let submission = gpu.queue.submit([encoder.finish()]);
        let (sender, mapped) = oneshot_channel();
        // Sending fails only if the executor is gone, and then nobody is waiting.
        buffer.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result.is_ok()));
        Self { buffer, bytes, submission, mapped }
    }

    pub fn buffer(gpu: &Gpu, bytes: u64) -> wgpu::Buffer {
        buffer(gpu, "readback", bytes, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)
    }

    pub fn wait(&self, gpu: &Gpu) {
        gpu.wait(self.submission.clone());
    }

    pub async fn words(&self, gpu: &Gpu) -> Result<Vec<u32>> {
        let mapped = !gpu.is_lost() && self.mapped.receive().await == Some(true);
        let view = mapped.then(|| self.buffer.get_mapped_range(..).ok()).flatten();
        let view = view.ok_or_else(|| Error::DeviceLost(format!("{gpu} returned no result")))?;
        let words = bytemuck::pod_collect_to_vec(&view[..self.bytes as usize]);
        drop(view);
        self.buffer.unmap();
        Ok(words)
    }
}
