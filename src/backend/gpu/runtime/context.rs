//! A device, opened here or borrowed from the caller, and the state that all jobs on it share.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use wgpu::{Features, PollType};

use super::parameters::ParameterPool;
use super::pipelines::Pipelines;
use crate::{Error, Result};

/// Shaders address values with 32 bits, and drivers are least tested past 1 GiB. The rest is for a matrix's spare quad.
const MAX_BINDING_BYTES: u64 = (1 << 30) + 256;
/// The largest tiles of matmul.wgsl fit in this.
const MAX_WORKGROUP_BYTES: u32 = 36 << 10;
/// The largest `Params` of any kernel fits in this.
pub(crate) const MAX_PARAMS_BYTES: u32 = 128;

/// What the engine has asked of the GPU.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GpuCounters {
    /// Compute dispatches.
    pub dispatches: u64,
    /// Queue submissions.
    pub submissions: u64,
    /// Waits for a result.
    pub readbacks: u64,
    /// Bytes of samples and matrices sent to the device.
    pub bytes_uploaded: u64,
    /// Bytes read back from it.
    pub bytes_downloaded: u64,
    /// Buffers created.
    pub buffers: u64,
    /// Bind groups created.
    pub bind_groups: u64,
    /// Seconds in each kernel, if [`Settings::profile`](crate::Settings::profile) is on and the device has timestamps.
    pub kernel_seconds: BTreeMap<&'static str, f64>,
}

/// How to use a device.
#[derive(Default)]
pub(crate) struct GpuOptions<'a> {
    /// Request no optional feature, and no limit above wgpu's defaults.
    pub default_limits: bool,
    pub profile: bool,
    pub pipeline_cache: Option<&'a Path>,
}

/// What a device offers, as far as the choice of kernels depends on it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capabilities {
    pub max_binding_bytes: u64,
    pub binding_alignment: u64,
    pub workgroup_bytes: usize,
    pub has_immediates: bool,
}

pub(crate) struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub capabilities: Capabilities,
    pub(super) is_profiled: bool,
    pub(super) pipelines: Pipelines,
    pub(super) parameters: ParameterPool,
    counters: Mutex<GpuCounters>,
    /// The last message from the handlers of a device that was opened here. A borrowed device keeps its owner's.
    last_message: Arc<Mutex<Option<String>>>,
}

impl Context {
    pub async fn open(adapter: &wgpu::Adapter, options: &GpuOptions<'_>) -> Result<Self> {
        let (offered, mut limits) = (adapter.limits(), wgpu::Limits::downlevel_defaults());
        let mut features = Features::empty();
        features.set(Features::TIMESTAMP_QUERY, options.profile);
        features.set(Features::PIPELINE_CACHE, options.pipeline_cache.is_some());
        if !options.default_limits {
            // A readback of the largest matrix also holds its completion markers.
            limits.max_buffer_size = MAX_BINDING_BYTES + 4 * (super::stream::MAX_MARKER_COUNT + 1);
            limits.max_storage_buffer_binding_size = MAX_BINDING_BYTES;
            limits.max_compute_workgroup_storage_size = MAX_WORKGROUP_BYTES;
            if adapter.features().contains(Features::IMMEDIATES) {
                features |= Features::IMMEDIATES;
                limits.max_immediate_size = MAX_PARAMS_BYTES;
            }
        }
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("ccgpu"),
            required_features: features & adapter.features(),
            required_limits: limits.or_worse_values_from(&offered),
            ..Default::default()
        };
        let (device, queue) =
            adapter.request_device(&descriptor).await.map_err(|error| Error::Gpu(error.to_string()))?;
        let context = Self::borrow(&device, &queue, options)?;
        let [on_loss, on_error] = [(); 2].map(|()| Arc::clone(&context.last_message));
        device.set_device_lost_callback(move |_, message| {
            *on_loss.lock() = Some(message).filter(|text| !text.is_empty())
        });
        device.on_uncaptured_error(Arc::new(move |error| *on_error.lock() = Some(error.to_string())));
        Ok(context)
    }

    /// Changes nothing about the device.
    pub fn borrow(device: &wgpu::Device, queue: &wgpu::Queue, options: &GpuOptions<'_>) -> Result<Self> {
        // `Device::destroy` panics if a buffer of the same handle has a mapped view. It does not see
        // the buffers of a second handle, whose views keep their memory alive until they are dropped.
        let device = device.as_core().map_or_else(|| device.clone(), wgpu::Device::from_core);
        let (limits, features) = (device.limits(), device.features());
        check_limits(&limits)?;
        let capabilities = Capabilities {
            max_binding_bytes: limits
                .max_buffer_size
                .min(limits.max_storage_buffer_binding_size)
                .min(MAX_BINDING_BYTES)
                / 16
                * 16,
            binding_alignment: limits.min_storage_buffer_offset_alignment.max(16).into(),
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
            // Only Vulkan has run the kernels with immediates.
            has_immediates: features.contains(Features::IMMEDIATES)
                && limits.max_immediate_size >= MAX_PARAMS_BYTES
                && device.adapter_info().backend == wgpu::Backend::Vulkan,
        };
        let (pipelines, parameters) =
            run_scoped(&device, || (Pipelines::new(&device, options.pipeline_cache), ParameterPool::new(&device)))?;
        Ok(Self {
            queue: queue.clone(),
            capabilities,
            is_profiled: options.profile && features.contains(Features::TIMESTAMP_QUERY),
            pipelines,
            parameters,
            counters: Mutex::default(),
            last_message: Arc::default(),
            device,
        })
    }

    pub fn lock_counters(&self) -> MutexGuard<'_, GpuCounters> {
        self.counters.lock()
    }

    pub fn create_buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        self.lock_counters().buffers += 1;
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: Some("ccgpu"), size, usage, mapped_at_creation };
        self.run_with_error_scopes(|| self.device.create_buffer(&descriptor))
    }

    /// Runs `work` with its errors caught, so that none reaches the device's handler. It must not poll or
    /// submit: those run the host app's callbacks, whose errors the scopes would swallow.
    pub(super) fn run_with_error_scopes<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let outcome = run_scoped(&self.device, work);
        self.check_device().and(outcome)
    }

    pub(super) fn submit(&self, commands: wgpu::CommandBuffer) -> Result<wgpu::SubmissionIndex> {
        self.lock_counters().submissions += 1;
        let outcome = catch_panic(|| self.queue.submit([commands]));
        self.check_device().and(outcome)?.ok_or_else(|| Error::Gpu(self.take_message("a submission was rejected")))
    }

    /// Runs the callbacks of finished work, after waiting for `submission` if one is given.
    pub(super) fn poll(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let poll_type =
            submission.map_or(PollType::Poll, |index| PollType::Wait { submission_index: Some(index), timeout: None });
        let outcome = catch_panic(|| self.device.poll(poll_type));
        self.check_device().and(outcome)?.map(drop).map_err(|error| Error::Gpu(error.to_string()))
    }

    /// Fails if the device is lost. wgpu reports that to no error scope.
    pub(super) fn check_device(&self) -> Result<()> {
        if self.device.as_core().is_none_or(|device| device.is_valid()) {
            return Ok(());
        }
        // The device-lost callback runs at the next poll.
        let _ = catch_panic(|| self.device.poll(PollType::Poll));
        Err(Error::DeviceLost(self.take_message("it was destroyed or reset")))
    }

    /// The error for a failed mapping, which nearly always means that the device is lost.
    pub(super) fn get_map_error(&self) -> Error {
        self.check_device().err().unwrap_or_else(|| Error::Gpu("a staging buffer could not be mapped".into()))
    }

    fn take_message(&self, default: &str) -> String {
        self.last_message.lock().take().unwrap_or_else(|| default.into())
    }
}

fn check_limits(limits: &wgpu::Limits) -> Result<()> {
    let requirements: [(_, u64, u64); 10] = [
        ("max_storage_buffers_per_shader_stage", limits.max_storage_buffers_per_shader_stage.into(), 4),
        ("max_compute_invocations_per_workgroup", limits.max_compute_invocations_per_workgroup.into(), 256),
        ("max_compute_workgroup_size_x", limits.max_compute_workgroup_size_x.into(), 256),
        ("max_compute_workgroup_size_y", limits.max_compute_workgroup_size_y.into(), 16),
        ("max_compute_workgroup_storage_size", limits.max_compute_workgroup_storage_size.into(), 15 << 10),
        ("max_compute_workgroups_per_dimension", limits.max_compute_workgroups_per_dimension.into(), 65_535),
        ("max_bind_groups", limits.max_bind_groups.into(), 2),
        ("max_uniform_buffer_binding_size", limits.max_uniform_buffer_binding_size, 256),
        ("max_storage_buffer_binding_size", limits.max_storage_buffer_binding_size, 1 << 20),
        ("max_buffer_size", limits.max_buffer_size, 1 << 20),
    ];
    let unmet = requirements.into_iter().find(|(_, found, needed)| found < needed);
    unmet.map_or(Ok(()), |(limit, found, needed)| Err(Error::WeakDevice { limit, found, needed }))
}

/// Error scopes are thread-local, so they catch nothing from other threads.
fn run_scoped<T>(device: &wgpu::Device, work: impl FnOnce() -> T) -> Result<T> {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let [internal, validation, memory] =
        [Internal, Validation, OutOfMemory].map(|filter| device.push_error_scope(filter));
    let outcome = catch_panic(work);
    let [memory, validation, internal] = [memory, validation, internal].map(|scope| pollster::block_on(scope.pop()));
    match (memory, validation.or(internal)) {
        (Some(_), _) => Err(Error::GpuMemory),
        (_, Some(error)) => Err(Error::Gpu(error.to_string())),
        _ => outcome,
    }
}

/// wgpu panics when a driver fails during a poll.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Error::Gpu(format!("wgpu panicked: {}", message.unwrap_or("no message")))
    })
}
