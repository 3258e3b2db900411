//! Pipelines, compiled on first use and cached on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Access, Context, Shader};
use crate::Result;

/// A shader, identified by its name, with values for its `override` declarations.
#[derive(Clone, Copy)]
pub(super) struct PipelineKey<'a> {
    shader: &'static Shader,
    constants: &'a [(&'static str, u32)],
}

#[derive(Clone)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    /// Of group 0.
    pub layout: wgpu::BindGroupLayout,
}

type Variants = Vec<(Vec<(&'static str, u32)>, Pipeline)>;

pub(super) struct Pipelines {
    compiled: Mutex<HashMap<&'static str, Variants>>,
    disk_cache: Option<DiskCache>,
}

struct DiskCache {
    cache: wgpu::PipelineCache,
    path: PathBuf,
    saved_bytes: AtomicUsize,
    unsaved_count: AtomicUsize,
}

impl<'a> PipelineKey<'a> {
    pub fn new(shader: &'static Shader, constants: &'a [(&'static str, u32)]) -> Self {
        Self { shader, constants }
    }

    fn matches(&self, other: &Self) -> bool {
        self.shader.name == other.shader.name && self.constants == other.constants
    }
}

impl Pipelines {
    /// Keeps the driver's compiled code in `cache_directory`, if the driver can export it.
    pub fn new(device: &wgpu::Device, cache_directory: Option<&Path>) -> Self {
        let is_supported = device.features().contains(wgpu::Features::PIPELINE_CACHE);
        let file_name = wgpu::util::pipeline_cache_key(&device.adapter_info()).filter(|_| is_supported);
        let disk_cache = cache_directory.zip(file_name).map(|(directory, file_name)| {
            let path = directory.join(file_name);
            let data = read_verified(&path);
            let descriptor = wgpu::PipelineCacheDescriptor { label: None, data: data.as_deref(), fallback: true };
            // SAFETY: the checksum shows that `save` wrote this data, and wgpu checks its header against the driver.
            let cache = unsafe { device.create_pipeline_cache(&descriptor) };
            DiskCache { cache, path, saved_bytes: data.map_or(0, |data| data.len()).into(), unsaved_count: 0.into() }
        });
        Self { compiled: Mutex::default(), disk_cache }
    }

    /// Those that are missing are compiled in parallel.
    pub fn get_all(&self, context: &Context, keys: &[PipelineKey<'_>]) -> Result<Vec<Pipeline>> {
        let mut missing = Vec::<PipelineKey<'_>>::new();
        let found: Vec<_> = keys.iter().map(|key| self.find(key)).collect();
        for (key, _) in keys.iter().zip(&found).filter(|(_, pipeline)| pipeline.is_none()) {
            if !missing.iter().any(|other| other.matches(key)) {
                missing.push(*key);
            }
        }
        if missing.is_empty() {
            return Ok(found.into_iter().flatten().collect());
        }
        // Not on rayon's pool: the caller holds its stream's lock, which a stolen task might wait for.
        std::thread::scope(|scope| {
            let threads: Vec<_> = missing.iter().map(|key| scope.spawn(|| self.compile(context, key))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        Ok(keys.iter().filter_map(|key| self.find(key)).collect())
    }

    /// Writes the cache file, if the driver has compiled anything new.
    pub fn save(&self) {
        if let Some(DiskCache { cache, path, saved_bytes, unsaved_count }) = &self.disk_cache
            && unsaved_count.swap(0, Relaxed) > 0
            && let Some(data) = cache.get_data()
            && saved_bytes.swap(data.len(), Relaxed) != data.len()
        {
            let checksum = crc32fast::hash(&data).to_le_bytes();
            // A cache that cannot be written only costs the next run some time.
            let _ = crate::output::write_atomically(path, |file| file.write_all(&[&data[..], &checksum].concat()));
        }
    }

    fn find(&self, key: &PipelineKey<'_>) -> Option<Pipeline> {
        let compiled = self.compiled.lock();
        let (_, pipeline) = compiled.get(key.shader.name)?.iter().find(|(constants, _)| constants == key.constants)?;
        Some(pipeline.clone())
    }

    fn compile(&self, context: &Context, key: &PipelineKey<'_>) -> Result<()> {
        let pipeline = context.run_with_error_scopes(|| self.create_pipeline(context, key))?;
        self.compiled.lock().entry(key.shader.name).or_default().push((key.constants.into(), pipeline));
        self.disk_cache.iter().for_each(|cache| _ = cache.unsaved_count.fetch_add(1, Relaxed));
        Ok(())
    }

    fn create_pipeline(&self, context: &Context, &PipelineKey { shader, constants }: &PipelineKey<'_>) -> Pipeline {
        let (device, label, has_immediates) = (&context.device, Some(shader.name), context.capabilities.has_immediates);
        let source = wgpu::ShaderSource::Wgsl(shader.compose_source(has_immediates).into());
        // Loop counters keep drivers from unrolling, and index clamps from folding offsets into addresses.
        let checks = wgpu::ShaderRuntimeChecks::unchecked();
        // SAFETY: every loop counts up to a bound, and every index is clamped to a shape that the host has validated.
        let module =
            unsafe { device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
        let entries: Vec<_> = (0..)
            .zip(shader.bindings)
            .map(|(binding, &access)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty: wgpu::BufferBindingType::Storage { read_only: access == Access::Read },
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            })
            .collect();
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts = [Some(&layout), Some(&context.parameters.layout)];
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &layouts[..if has_immediates { 1 } else { 2 }],
            immediate_size: if has_immediates { shader.params_size as u32 } else { 0 },
        });
        let constants: Vec<_> = constants.iter().map(|&(name, value)| (name, f64::from(value))).collect();
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &constants,
                zero_initialize_workgroup_memory: false,
            },
            cache: self.disk_cache.as_ref().map(|disk_cache| &disk_cache.cache),
        });
        Pipeline { pipeline, layout }
    }
}

/// The contents of a file that ends in their CRC-32. Drivers may crash on damaged cache data.
fn read_verified(path: &Path) -> Option<Vec<u8>> {
    let mut data = std::fs::read(path).ok()?;
    let checksum = data.split_off(data.len().checked_sub(4)?);
    (checksum == crc32fast::hash(&data).to_le_bytes()).then_some(data)
}
