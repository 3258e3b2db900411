//! A host app with a wgpu device of its own.

use ccgpu::wgpu::util::DeviceExt;
use ccgpu::wgpu::{self, BufferUsages as Usage};
use ccgpu::{BufferMatrix, Concepts, Element, Engine, Live, Settings};
use faer::Mat;
use half::f16;

use crate::support::{Case, ENGINES, array};

/// An app whose device has the lowest limits that the engine takes.
pub struct App {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub engine: Engine,
}

pub fn request_device(required_limits: wgpu::Limits) -> Option<(wgpu::Device, wgpu::Queue)> {
    ENGINES.get(2)?;
    let flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    Some(
        pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor { required_limits, ..Default::default() }))
            .unwrap(),
    )
}

impl App {
    pub fn new() -> Option<Self> {
        let (device, queue) = request_device(wgpu::Limits {
            max_storage_buffer_binding_size: 1 << 20,
            ..wgpu::Limits::downlevel_defaults()
        })?;
        Some(Self { engine: Engine::with_device(&device, &queue, &Settings::default()).unwrap(), device, queue })
    }

    /// The samples at an odd offset and stride, with NaN between them, in a buffer that cannot be copied from.
    pub fn create_matrix(&self, samples: &Mat<f64>, element: Element) -> BufferMatrix {
        let (offset, stride, size) = (131, samples.ncols() + 3, element.size());
        let mut values = vec![f64::NAN; (offset + stride * samples.nrows()).next_multiple_of(2)];
        for (row, sample) in samples.row_iter().enumerate() {
            values[offset + row * stride..].iter_mut().zip(sample.iter()).for_each(|(to, from)| *to = *from);
        }
        let bytes = |&value: &f64| {
            if size == 2 { f16::from_f64(value).to_ne_bytes().to_vec() } else { (value as f32).to_ne_bytes().to_vec() }
        };
        let contents: Vec<u8> = values.iter().flat_map(bytes).collect();
        let buffer = self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: &contents,
            usage: Usage::STORAGE,
        });
        BufferMatrix::new(&buffer, element, samples.nrows(), samples.ncols())
            .strided((offset * size) as u64, (stride * size) as u64)
    }

    pub fn submit_frame<T>(&self, record: impl FnOnce(&mut wgpu::CommandEncoder) -> T) -> T {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let recorded = record(&mut encoder);
        self.queue.submit([encoder.finish()]);
        recorded
    }

    pub fn read_snapshot(&self, live: &Live) -> ccgpu::Result<ccgpu::Snapshot> {
        self.submit_frame(|encoder| live.read(encoder))?.wait()
    }
}

/// Samples that float16 holds exactly.
pub fn create_case(rows: usize, width: usize, seed: u64) -> (Case, Concepts) {
    let mut case = Case::new(rows, width, 5, 0.8, seed);
    case.samples = case.samples.map(|&value| f16::from_f64(value).into());
    let concepts = Concepts::new(&array(&case.concepts)).unwrap();
    (case, concepts)
}
