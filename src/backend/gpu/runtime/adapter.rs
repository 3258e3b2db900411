//! Finding adapters and opening one.

use serde::Serialize;
use wgpu::DeviceType;

use crate::{Error, Result};

/// A GPU, or a driver that imitates one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Adapter {
    /// The name that its driver gives it.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub api: String,
    /// `discrete`, `integrated`, `virtual`, `software` or `other`.
    pub kind: &'static str,
    /// The driver and its version.
    pub driver: String,
}

impl Adapter {
    pub(crate) const DISCRETE_MAX_EXACT_PLAYERS: usize = 31;
    pub(crate) const INTEGRATED_MAX_EXACT_PLAYERS: usize = 28;

    /// Every adapter on this machine, fastest kind first.
    pub fn list() -> Vec<Self> {
        pollster::block_on(enumerate_adapters()).iter().map(|adapter| Self::describe(&adapter.get_info())).collect()
    }

    /// Whether it runs on the CPU, so that its times say nothing about a GPU.
    pub fn is_software(&self) -> bool {
        self.kind == "software"
    }

    /// The most concepts whose coalitions can be enumerated in about a second.
    pub(crate) fn get_max_exact_players(&self) -> usize {
        match self.kind {
            "discrete" => Self::DISCRETE_MAX_EXACT_PLAYERS,
            "software" => 24,
            _ => Self::INTEGRATED_MAX_EXACT_PLAYERS,
        }
    }

    /// The largest matrix that tridiagonalize.wgsl reduces faster than the route through a band.
    pub(crate) fn get_max_tridiagonalize_order(&self) -> usize {
        match self.kind {
            "discrete" => 4096,
            "software" => 256,
            _ => 1024,
        }
    }

    pub(crate) fn describe(info: &wgpu::AdapterInfo) -> Self {
        let driver = format!("{} {}", info.driver, info.driver_info).trim().into();
        Self { name: info.name.clone(), api: info.backend.to_string(), kind: get_kind(info.device_type).1, driver }
    }
}

/// A rank for sorting, and a name.
fn get_kind(device: DeviceType) -> (u8, &'static str) {
    match device {
        DeviceType::DiscreteGpu => (0, "discrete"),
        DeviceType::IntegratedGpu => (1, "integrated"),
        DeviceType::VirtualGpu => (2, "virtual"),
        DeviceType::Other => (3, "other"),
        DeviceType::Cpu => (4, "software"),
    }
}

async fn enumerate_adapters() -> Vec<wgpu::Adapter> {
    let defaults = wgpu::InstanceDescriptor::new_without_display_handle();
    let descriptor =
        wgpu::InstanceDescriptor { backends: wgpu::Backends::PRIMARY, flags: wgpu::InstanceFlags::empty(), ..defaults };
    let mut adapters = wgpu::Instance::new(descriptor.with_env()).enumerate_adapters(wgpu::Backends::PRIMARY).await;
    adapters.sort_by_key(|adapter| get_kind(adapter.get_info().device_type));
    adapters
}

/// The adapter with this index in [`Adapter::list`] or this text in its name, or else the first.
pub(crate) async fn select_adapter(requested: Option<&str>) -> Result<wgpu::Adapter> {
    let mut adapters = enumerate_adapters().await;
    if adapters.is_empty() {
        return Err(Error::NoAdapter);
    }
    let Some(requested) = requested else { return Ok(adapters.remove(0)) };
    let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    let by_index = requested.parse().ok().filter(|&index| index < names.len());
    let by_name =
        || names.iter().position(|name| requested.len() > 1 && name.to_lowercase().contains(&requested.to_lowercase()));
    match by_index.or_else(by_name) {
        Some(index) => Ok(adapters.remove(index)),
        None => {
            let found = names.iter().enumerate().map(|(index, name)| format!("{index} ({name})")).collect();
            Err(Error::UnknownAdapter { wanted: requested.into(), found })
        }
    }
}
