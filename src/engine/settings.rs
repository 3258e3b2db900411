//! How an engine is set up.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::backend::gpu::GpuOptions;
use crate::{Error, Result};

/// Where the heavy work runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// For each job, `cpu` or a hardware GPU, whichever is estimated to finish first.
    #[default]
    Auto,
    /// WGSL kernels on any adapter, even a software one. Never falls back.
    Gpu,
    /// Float32 on all cores.
    Cpu,
    /// The direct float64 method, for checking the others.
    Reference,
}

impl std::fmt::Display for Backend {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// How an [`Engine`] is set up. These are the keys of a config's `[compute]` table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Where the heavy work runs.
    pub backend: Backend,
    /// An index into [`Adapter::list`](crate::Adapter::list), or part of a name. It makes `Auto` mean `Gpu`.
    pub adapter: Option<String>,
    /// Working memory, on the host or the GPU. Samples that do not fit are streamed.
    pub memory_budget: ByteSize,
    /// Stay within wgpu's default limits, and use no optional feature, even if the adapter offers more.
    pub default_limits: bool,
    /// Where compiled GPU pipelines are kept between runs: by default, in the user's cache directory, unless
    /// `CCGPU_NO_PIPELINE_CACHE` is set. In a config, `false` means nowhere.
    #[serde(deserialize_with = "deserialize_cache_directory")]
    pub pipeline_cache: Option<PathBuf>,
    /// Time each GPU kernel, which slows the run.
    pub profile: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Backend::Auto.into()
    }
}

impl From<Backend> for Settings {
    fn from(backend: Backend) -> Self {
        let memory_budget = ByteSize::gib(8);
        Self {
            backend,
            adapter: None,
            memory_budget,
            default_limits: false,
            pipeline_cache: get_default_cache_directory(),
            profile: false,
        }
    }
}

impl Settings {
    /// Checks the settings, and resolves `Auto` where an adapter is named.
    pub(super) fn validate(self) -> Result<Self> {
        if self.memory_budget < ByteSize::mb(1) {
            return Err(Error::bad_option("memory_budget", self.memory_budget, "at least 1 MB, written like \"4 GB\""));
        }
        let is_named = self.backend == Backend::Auto && self.adapter.is_some();
        Ok(Self { backend: if is_named { Backend::Gpu } else { self.backend }, ..self })
    }

    pub(super) fn get_gpu_options(&self) -> GpuOptions<'_> {
        GpuOptions {
            default_limits: self.default_limits,
            profile: self.profile,
            pipeline_cache: self.pipeline_cache.as_deref(),
        }
    }
}

fn get_default_cache_directory() -> Option<PathBuf> {
    let is_disabled = std::env::var_os("CCGPU_NO_PIPELINE_CACHE").is_some_and(|value| !value.is_empty());
    crate::output::get_cache_directory().filter(|_| !is_disabled).map(|directory| directory.join("pipelines"))
}

fn deserialize_cache_directory<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a directory, true or false")]
    enum Setting {
        IsEnabled(bool),
        Directory(Option<PathBuf>),
    }
    Ok(match Setting::deserialize(deserializer)? {
        Setting::IsEnabled(is_enabled) => get_default_cache_directory().filter(|_| is_enabled),
        Setting::Directory(directory) => directory,
    })
}
