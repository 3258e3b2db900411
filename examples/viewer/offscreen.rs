//! The scene as a PNG file, with no window.

use std::path::Path;

use ccgpu::wgpu;

use crate::Result;
use crate::scene::Scene;

const SIZE: wgpu::Extent3d = wgpu::Extent3d { width: 768, height: 512, depth_or_array_layers: 1 };
const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8UnormSrgb;

pub fn adapter() -> Result<wgpu::Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    Ok(pollster::block_on(instance.request_adapter(&Default::default()))?)
}

/// Draws the moment at time 0, and returns the caption.
pub fn render(adapter: &wgpu::Adapter, path: &Path) -> Result<String> {
    let mut scene = Scene::new(adapter, FORMAT)?;
    let texture = scene.device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: SIZE,
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: FORMAT,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    // The importances are read back, so they show from the second frame.
    for _ in 0..2 {
        scene.draw(&texture, 0.0)?;
        scene.device.poll(wgpu::PollType::wait_indefinitely())?;
    }
    let (size, usage) =
        (u64::from(4 * SIZE.width * SIZE.height), wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ);
    let pixels =
        scene.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
    let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * SIZE.width), ..Default::default() };
    let mut encoder = scene.device.create_command_encoder(&Default::default());
    encoder.copy_texture_to_buffer(
        texture.as_image_copy(),
        wgpu::TexelCopyBufferInfo { buffer: &pixels, layout },
        SIZE,
    );
    encoder.map_buffer_on_submit(&pixels, wgpu::MapMode::Read, .., drop);
    scene.queue.submit([encoder.finish()]);
    scene.device.poll(wgpu::PollType::wait_indefinitely())?;

    let mut png = png::Encoder::new(std::fs::File::create(path)?, SIZE.width, SIZE.height);
    png.set_color(png::ColorType::Rgba);
    png.write_header()?.write_image_data(&pixels.get_mapped_range(..)?)?;
    Ok(scene.caption())
}

#[test]
fn the_picture_shows_three_clusters_and_their_shares_of_the_variance() {
    let Ok(adapter) = adapter() else { return assert!(std::env::var_os("CCGPU_REQUIRE_GPU").is_none(), "no adapter") };
    let file = tempfile::NamedTempFile::new().unwrap();
    render(&adapter, file.path()).unwrap();
    let mut reader = png::Decoder::new(std::io::BufReader::new(file)).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut bytes).unwrap();
    let rows: Vec<&[[u8; 4]]> = bytes.as_chunks().0.chunks(SIZE.width as usize).collect();

    // What activations.wgsl makes at time 0: a third of the samples reach out along each concept.
    let variances = [0.0, 2.1, 4.2_f64].map(|phase| (1.6 + phase.sin()).powi(2) * 2.0 / 9.0 + 0.25 * 0.25);
    let covered: f64 = variances.iter().sum();
    for (bar, variance) in [covered].iter().chain(&variances).enumerate() {
        let lit =
            rows[15 + 15 * bar].iter().take_while(|pixel| pixel[..3] != [0; 3]).count() as f64 / f64::from(SIZE.width);
        let share = variance / (covered + 29.0 * 0.16 * 0.16);
        assert!((lit - share).abs() < 0.01, "bar {bar} spans {lit}, not {share}");
    }
    for channel in 0..3 {
        let leads = |pixel: &&[u8; 4]| (0..3).all(|other| other == channel || pixel[channel] > pixel[other]);
        assert!(rows[80..].iter().copied().flatten().filter(leads).count() > 1000, "no cluster in channel {channel}");
    }
}
