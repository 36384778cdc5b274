//! An open device, and its errors.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::{Arc, OnceLock},
    task::Poll,
};

use futures_intrusive::sync::ManualResetEvent;

use super::{Class, Target, Technique, Tuning, adapters::describe};
use crate::{BoxFuture, Error, Result, future::may_block};

/// An open wgpu device, with the choices that suit it. Clones share the device.
#[derive(Debug, Clone)]
pub struct Gpu {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) info: wgpu::AdapterInfo,
    pub(crate) target: Target,
    pub(super) runtime_checks: bool,
    pub(super) lost: Arc<OnceLock<String>>,
}

/// The errors of some wgpu calls, which arrive later.
pub(super) type Errors = Vec<BoxFuture<'static, Option<wgpu::Error>>>;

impl Gpu {
    /// Uses a device that the caller has opened. Its callbacks are left as they are.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let info = device.adapter_info();
        let subgroup_sizes = [info.subgroup_min_size, info.subgroup_max_size].map(|size| size as usize);
        let target = Target::new(Class::of(&info), device.features(), device.limits(), subgroup_sizes);
        Self { device, queue, info, target, runtime_checks: false, lost: Arc::default() }
    }

    pub(super) fn owning(
        device: wgpu::Device,
        queue: wgpu::Queue,
        matrices: &[wgpu::CooperativeMatrixProperties],
    ) -> Self {
        use wgpu::CooperativeScalarType::{F16, F32};
        let mut gpu = Self::from_wgpu(device, queue);
        let lost = Arc::clone(&gpu.lost);
        gpu.device.set_device_lost_callback(move |reason, message| {
            lost.get_or_init(|| format!("{reason:?} {message}").trim().to_lowercase());
        });
        let needed =
            wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX | wgpu::Features::SHADER_F16 | wgpu::Features::SUBGROUP;
        if gpu.device.features().contains(needed) {
            let offered = |&size: &usize| {
                let wanted = ([size as u32; 3], F16, F32);
                matrices.iter().any(|m| ([m.m_size, m.n_size, m.k_size], m.ab_type, m.cr_type) == wanted)
            };
            gpu.target.fragments = [16, 8].into_iter().filter(offered).collect();
        }
        gpu
    }

    /// The wgpu device, to share with other work.
    pub fn device(&self) -> &wgpu::Device {
        &self.device
    }

    /// What kind of device it is.
    pub fn class(&self) -> Class {
        self.target.class
    }

    /// What its kernels are chosen for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The same device, with the kernels of another target.
    pub(crate) fn with_target(&self, target: Target) -> Self {
        Self { target, ..self.clone() }
    }

    pub(crate) fn aimed_at(&self, technique: Technique) -> Self {
        self.with_target(self.target.aimed_at(technique))
    }

    /// Its name and driver, which together say whose measurements apply to it.
    pub fn identity(&self) -> String {
        format!("{self} {} {}", self.info.driver, self.info.driver_info)
    }

    /// Picks kernels and sizes as for another class, so that one adapter can test them all.
    #[must_use]
    pub fn posing_as(self, class: Class) -> Self {
        Self { target: Target { class, ..self.target }, ..self }
    }

    /// Uses this technique for every node that it can run.
    #[must_use]
    pub fn forcing(self, technique: Technique) -> Self {
        let has_fast_dot = self.target.has_fast_dot || technique == Technique::Integer;
        Self { target: Target { forced: Some(technique), has_fast_dot, ..self.target }, ..self }
    }

    /// Prefers measured winners to the built-in table.
    #[must_use]
    pub fn with_tuning(self, tuning: Tuning) -> Self {
        Self { target: Target { tuning: Arc::new(tuning), ..self.target }, ..self }
    }

    /// Keeps all of wgpu's bounds checks and loop bounds, and zeroes workgroup memory, at a cost in speed.
    #[must_use]
    pub fn with_runtime_checks(self) -> Self {
        Self { runtime_checks: true, ..self }
    }

    /// Replaces built-in shaders with the files in a folder that mirrors `shaders/`, and turns the
    /// runtime checks on.
    pub fn with_shaders(self, folder: &Path) -> Result<Self> {
        Ok(Self { target: self.target.with_shaders(folder)?, runtime_checks: true, ..self })
    }

    /// The same with the shaders of a target.
    #[must_use]
    pub fn with_shaders_of(self, other: &Target) -> Self {
        Self { target: self.target.with_shaders_of(other), runtime_checks: true, ..self }
    }

    /// Adds what a browser tells of its adapter, and wgpu does not pass on.
    #[cfg(target_family = "wasm")]
    #[must_use]
    pub fn described(mut self, name: String, browser: String, class: Class, has_subgroups: bool) -> Self {
        (self.info.name, self.info.driver, self.target.class) = (name, browser, class);
        self.info.device_type = if class == Class::Software { wgpu::DeviceType::Cpu } else { wgpu::DeviceType::Other };
        self.target.features.set(wgpu::Features::SUBGROUP, has_subgroups);
        self
    }

    /// Binds no more than this, and so cuts smaller weight matrices into shards.
    #[must_use]
    pub fn with_binding_limit(self, bytes: u64) -> Self {
        Self { target: self.target.with_binding_limit(bytes), ..self }
    }

    /// The most bytes that one tensor, or one shard of a weight matrix, may take.
    pub fn binding_limit(&self) -> u64 {
        self.target.binding_limit()
    }

    /// Whether it is a real GPU, whatever it poses as.
    pub(crate) fn is_hardware(&self) -> bool {
        Class::of(&self.info) != Class::Software
    }

    /// OpenGL has one context, and wgpu panics if a thread has to wait long for it.
    pub(crate) fn takes_threads(&self) -> bool {
        self.info.backend != wgpu::Backend::Gl
    }

    /// Makes wgpu calls, and collects their errors where wgpu would panic.
    pub(super) fn catching<T>(&self, calls: impl FnOnce() -> T) -> (T, Errors) {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let result = calls();
        (result, scopes.into_iter().rev().map(|scope| Box::pin(scope.pop()) as _).collect())
    }

    /// Fails with the first of `errors`. A lost device or a failed allocation comes first, since
    /// every later use of what it spoiled is an error too.
    pub(super) async fn report(&self, errors: Errors) -> Result<()> {
        let mut first = None;
        for error in errors {
            first = first.or(error.await);
        }
        // wgpu tells of a lost device only when it is polled.
        if first.is_some() {
            self.poll(wgpu::PollType::Poll);
        }
        match (self.lost.get(), first) {
            (Some(reason), _) => Err(Error::DeviceLost(format!("{self}: {reason}"))),
            (None, Some(wgpu::Error::OutOfMemory { .. })) => Err(Error::OutOfMemory(format!("{self} is full"))),
            (None, Some(other)) => Err(Error::Device(other.to_string())),
            (None, None) => Ok(()),
        }
    }

    /// Blocks until a submission, or else the latest, is done. In a browser it returns at once.
    pub(super) fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) {
        self.poll(wgpu::PollType::Wait { submission_index, timeout: None });
    }

    fn poll(&self, how: wgpu::PollType) {
        // wgpu panics if the driver loses the device during the wait.
        if catch_unwind(AssertUnwindSafe(|| self.device.poll(how))).is_err() {
            self.lost.get_or_init(|| "the driver reset it".into());
        }
    }

    /// Resolves when a callback of this submission sets `done`, or the device is lost.
    ///
    /// Only a browser runs wgpu's callbacks unasked. Elsewhere this polls the device, and yields in between.
    pub(super) async fn until(&self, submission: Option<wgpu::SubmissionIndex>, done: &ManualResetEvent) {
        if may_block() {
            self.wait(submission);
        } else if !cfg!(target_family = "wasm") {
            return std::future::poll_fn(|context| {
                self.poll(wgpu::PollType::Poll);
                if done.is_set() || self.is_lost() {
                    return Poll::Ready(());
                }
                context.waker().wake_by_ref();
                Poll::Pending
            })
            .await;
        }
        if !self.is_lost() {
            done.wait().await;
        }
    }

    /// Submits what is queued, writes included. The future resolves when that is done.
    pub(super) fn idle(&self) -> impl Future<Output = ()> {
        let (submission, done) = (self.queue.submit([]), Arc::new(ManualResetEvent::new(false)));
        let signal = Arc::clone(&done);
        self.queue.on_submitted_work_done(move || signal.set());
        async move { self.until(submission, &done).await }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&describe(&self.info))
    }
}
