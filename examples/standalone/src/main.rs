//! Analyses a buffer on the program's own device.

use ccgpu::wgpu::{self, util::DeviceExt};
use ccgpu::{Array, BufferMatrix, Concepts, Element, Engine, Options, Settings};

async fn run() -> Result<(), Box<dyn std::error::Error>> {
    let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
    let (device, queue) = adapter.request_device(&Default::default()).await?;
    let samples = [2.0_f32, 1.0, 1.0, 2.0, -1.0, -1.0, -2.0, 1.0, -1.0, -2.0, -1.0, 1.0].map(f32::to_ne_bytes);
    let descriptor = wgpu::util::BufferInitDescriptor {
        label: None,
        contents: samples.as_flattened(),
        usage: wgpu::BufferUsages::STORAGE,
    };

    let engine = Engine::with_device(&device, &queue, &Settings::default())?;
    let rows = engine.buffer_rows(BufferMatrix::new(&device.create_buffer_init(&descriptor), Element::F32, 4, 3))?;
    let concepts = Concepts::new(&Array::new(&[1.0_f32, 0.0, 0.0], 3)?)?;
    let report = engine.analyze_async(rows, &concepts, &Options::default()).await?;
    assert!((report.completeness.kappa - 4.0 / 6.0).abs() < 1e-6);
    println!("{}", report.verdict()[0]);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    pollster::block_on(run())
}
