// Draws the samples at their concept scores, and then four bars: κ* and each concept's importance.
//
// Buffers:  `scores` and `summary` are ccgpu's, and never leave the GPU.
// Draw:     a strip of four vertices for each sample and each bar.

const COLOURS = array(vec3f(0.0, 0.35, 0.9), vec3f(0.9, 0.35, 0.0), vec3f(0.0, 0.6, 0.2));

struct Frame {
    camera: mat4x4f,
    importances: vec3f,
    time: f32,
}

@group(0) @binding(0) var<uniform> frame: Frame;
@group(0) @binding(1) var<storage, read> scores: array<f32>;
@group(0) @binding(2) var<storage, read> summary: array<f32>;

struct Vertex {
    @builtin(position) position: vec4f,
    @location(0) colour: vec3f,
}

@vertex
fn place(@builtin(vertex_index) vertex: u32, @builtin(instance_index) instance: u32) -> Vertex {
    let corner = vec2f(f32(vertex % 2u), f32(vertex / 2u));
    let samples = arrayLength(&scores) / 3u;
    var colours = COLOURS;
    if instance < samples {
        let point = vec3f(scores[3u * instance], scores[3u * instance + 1u], scores[3u * instance + 2u]);
        let strongest = select(select(0u, 1u, point.y > point.x), 2u, point.z > max(point.x, point.y));
        return Vertex(frame.camera * vec4f(point, 1.0) + vec4f(0.03 * corner, 0.0, 0.0), colours[strongest]);
    }
    // A bar across the whole picture would stand for all the variance.
    let bar = instance - samples;
    let concept_index = max(bar, 1u) - 1u;
    let share = select(frame.importances[concept_index], summary[0], bar == 0u);
    let position = vec2f(2.0 * share * corner.x - 1.0, 0.96 - 0.06 * f32(bar) - 0.04 * corner.y);
    return Vertex(vec4f(position, 0.0, 1.0), select(colours[concept_index], vec3f(1.0), bar == 0u));
}

@fragment
fn paint(vertex: Vertex) -> @location(0) vec4f {
    return vec4f(vertex.colour, 1.0);
}
