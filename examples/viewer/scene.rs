//! One frame: the app's own compute pass, ccgpu's work, and the drawing, all in one encoder.

use ccgpu::wgpu::{self, BufferUsages as Usage};
use ccgpu::{Array, BufferMatrix, Concepts, Element, Engine, Live, LiveOptions, Readback, Settings, Snapshot};
use glam::Vec3;

use crate::Result;

const SAMPLES: usize = 6144;
const WIDTH: usize = 32;
pub const CONCEPTS: [&str; 3] = ["blue", "orange", "green"];

pub struct Scene {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    live: Live,
    frame: wgpu::Buffer,
    activations: BufferMatrix,
    scores: BufferMatrix,
    network: (wgpu::ComputePipeline, wgpu::BindGroup),
    picture: (wgpu::RenderPipeline, wgpu::BindGroup),
    pending: Option<Readback<Snapshot>>,
    /// As last read back, a frame or two ago.
    pub kappa: f64,
    pub importances: Vec<f64>,
}

impl Scene {
    pub fn new(adapter: &wgpu::Adapter, format: wgpu::TextureFormat) -> Result<Self> {
        let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
        let buffer = |bytes: usize, usage| {
            device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: bytes as u64,
                usage,
                mapped_at_creation: false,
            })
        };
        let matrix =
            |columns| BufferMatrix::new(&buffer(4 * SAMPLES * columns, Usage::STORAGE), Element::F32, SAMPLES, columns);
        let (frame, activations, scores) =
            (buffer(80, Usage::UNIFORM | Usage::COPY_DST), matrix(WIDTH), matrix(CONCEPTS.len()));

        let axes: Vec<f32> = (0..CONCEPTS.len() * WIDTH).map(|at| f32::from(at / WIDTH == at % WIDTH)).collect();
        let concepts = Concepts::named(&Array::new(&axes, WIDTH)?, CONCEPTS)?;
        let engine = Engine::with_device(&device, &queue, &Settings::default())?;
        let live = engine.live(&concepts, LiveOptions { decay: 0.8, ..Default::default() })?;

        let network = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::include_wgsl!("activations.wgsl")),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let module = &device.create_shader_module(wgpu::include_wgsl!("draw.wgsl"));
        let picture = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(format.into())],
            }),
            primitive: wgpu::PrimitiveState { topology: wgpu::PrimitiveTopology::TriangleStrip, ..Default::default() },
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        let bind = |layout, buffers: &[&wgpu::Buffer]| {
            let entries: Vec<_> = (0..)
                .zip(buffers)
                .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
                .collect();
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries })
        };
        let network_bindings = bind(network.get_bind_group_layout(0), &[&frame, &activations.buffer]);
        let picture_bindings = bind(picture.get_bind_group_layout(0), &[&frame, &scores.buffer, live.summary()]);
        let (network, picture) = ((network, network_bindings), (picture, picture_bindings));
        Ok(Self {
            device,
            queue,
            live,
            frame,
            activations,
            scores,
            network,
            picture,
            pending: None,
            kappa: 0.0,
            importances: vec![0.0; 3],
        })
    }

    /// Submits a frame, and waits for nothing.
    pub fn draw(&mut self, target: &wgpu::Texture, time: f32) -> Result<()> {
        if let Some(snapshot) = self.pending.as_mut().and_then(Readback::try_take).transpose()? {
            (self.kappa, self.importances, self.pending) = (snapshot.kappa, snapshot.importances()?, None);
        }
        let eye = 6.0 * Vec3::new((0.2 * time + 0.7).cos(), 0.5, (0.2 * time + 0.7).sin());
        let lens = glam::camera::rh::proj::directx::perspective(
            0.8,
            target.width() as f32 / target.height() as f32,
            0.1,
            50.0,
        );
        let camera = (lens * glam::camera::rh::view::look_at_mat4(eye, 0.6 * Vec3::Y, Vec3::Y)).to_cols_array();
        let frame: Vec<f32> =
            camera.into_iter().chain(self.importances.iter().map(|&share| share as f32)).chain([time]).collect();
        self.queue.write_buffer(&self.frame, 0, bytemuck::cast_slice(&frame));

        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.network.0);
        pass.set_bind_group(0, &self.network.1, &[]);
        pass.dispatch_workgroups(SAMPLES as u32 / 64, 1, 1);
        drop(pass);

        self.live.update(&mut encoder, &self.activations)?;
        self.live.score(&mut encoder, &self.activations, &self.scores)?;
        if self.pending.is_none() {
            self.pending = Some(self.live.read(&mut encoder)?);
        }

        let view = &target.create_view(&Default::default());
        let ops = wgpu::Operations { load: wgpu::LoadOp::Clear(wgpu::Color::BLACK), store: wgpu::StoreOp::Store };
        let color_attachments =
            &[Some(wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops })];
        let mut pass =
            encoder.begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() });
        pass.set_pipeline(&self.picture.0);
        pass.set_bind_group(0, &self.picture.1, &[]);
        pass.draw(0..4, 0..(SAMPLES + 1 + CONCEPTS.len()) as u32);
        drop(pass);
        self.queue.submit([encoder.finish()]);
        Ok(())
    }

    pub fn caption(&self) -> String {
        let parts = CONCEPTS.iter().zip(&self.importances).map(|(name, share)| format!("{name} {:.1}%", 100.0 * share));
        format!("κ* = {:.1}% (white): {}", 100.0 * self.kappa, parts.collect::<Vec<_>>().join(", "))
    }
}
