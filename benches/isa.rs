//! Compiles the hot kernels for an AMD RDNA 2 card with Mesa's RADV, which needs no card, and checks the machine code.
//!
//!     cargo bench --profile dev --bench isa
//!
//! Counts are static, so a loop that is not unrolled counts once. They are a diagnosis, not a timing.

use std::error::Error;
use std::process::{Command, ExitCode};

use ash::vk;
use naga::back::{pipeline_constants, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

const DRIVER_DIRECTORY: &str = "/usr/share/vulkan/icd.d";
/// Set in the child process that compiles one kernel, since the driver prints its listing to standard error.
const KERNEL_INDEX_VARIABLE: &str = "CCGPU_ISA_KERNEL";

/// The most waits for all loads, and the most branches. They are those of single-purpose kernels for the same jobs.
fn get_limits(name: &str) -> [usize; 2] {
    match name {
        "moments" => [2, 2],
        "project" => [1, 5],
        "back_project" => [2, 4],
        _ => [1, 2],
    }
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let kernels = ccgpu::list_hot_kernels();
    if let Ok(index) = std::env::var(KERNEL_INDEX_VARIABLE) {
        let kernel = &kernels[index.parse::<usize>()?];
        compile_kernel(&kernel.source, &kernel.constants)?;
        return Ok(ExitCode::SUCCESS);
    }
    let drivers = std::fs::read_dir(DRIVER_DIRECTORY)?.flatten().map(|entry| entry.path());
    let driver = drivers
        .into_iter()
        .find(|path| path.to_string_lossy().contains("radeon_icd"))
        .ok_or("RADV is not installed")?;
    println!("| Kernel | Type | Registers | Scratch | Narrow loads | 16-byte loads | Waits | Branches | FMA of all |");
    println!("{}|", "|---".repeat(9));
    let mut exit_code = ExitCode::SUCCESS;
    for (index, kernel) in kernels.iter().enumerate() {
        let output = Command::new(std::env::current_exe()?)
            .env(KERNEL_INDEX_VARIABLE, index.to_string())
            .env("VK_ICD_FILENAMES", &driver)
            .envs([("RADV_FORCE_FAMILY", "navi21"), ("RADV_DEBUG", "shaderstats,shaders,nocache")])
            .output()?;
        let errors = String::from_utf8(output.stderr)?;
        let listing =
            errors.rsplit_once("disasm:").ok_or(errors.as_str())?.1.to_owned() + str::from_utf8(&output.stdout)?;
        let get_statistic = |key: &str| {
            listing.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": ")?.parse::<usize>().ok())
        };
        let [Some(registers), Some(scratch), Some(total)] =
            ["VGPRs", "Scratch size", "Instructions"].map(get_statistic)
        else {
            return Err("the driver's listing has no statistics".into());
        };
        let [loads, wide_loads, waits, branches, fmas] =
            ["buffer_load_", "buffer_load_dwordx4", "s_waitcnt vmcnt(0)", "s_cbranch", "v_fma"]
                .map(|instruction| listing.matches(&format!("\t{instruction}")).count());
        let (name, format, narrow_loads) = (kernel.name, kernel.format, loads - wide_loads);
        println!(
            "| {name} | {format} | {registers} | {scratch} | {narrow_loads} | {wide_loads} | {waits} | {branches} | {fmas} of {total} |"
        );
        let [max_waits, max_branches] = get_limits(name);
        if scratch > 0 || narrow_loads > 0 || wide_loads == 0 || waits > max_waits || branches > max_branches {
            eprintln!(
                "{name} on {format}: expected no scratch, no narrow load, at most {max_waits} waits and at most {max_branches} branches"
            );
            exit_code = ExitCode::FAILURE;
        }
    }
    Ok(exit_code)
}

/// Creates the pipeline directly in Vulkan, since the driver's placeholder device has no queue for wgpu to open.
fn compile_kernel(source: &str, constants: &[(&str, u32)]) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    let constants = constants.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let (module, info) = pipeline_constants::process_overrides(&module, &info, None, &constants)?;
    let zero_initialize_workgroup_memory = spv::ZeroInitializeWorkgroupMemoryMode::None;
    let options = spv::Options { force_loop_bounding: false, zero_initialize_workgroup_memory, ..Default::default() };
    let (words, stage) = (spv::write_vec(&module, &info, &options, None)?, vk::ShaderStageFlags::COMPUTE);
    let describe_binding = |binding| {
        let layout = vk::DescriptorSetLayoutBinding::default().binding(binding).stage_flags(stage);
        layout.descriptor_type(vk::DescriptorType::STORAGE_BUFFER).descriptor_count(1)
    };
    let (bindings, ranges) =
        ([0, 1, 2, 3].map(describe_binding), [vk::PushConstantRange::default().stage_flags(stage).size(128)]);
    // SAFETY: each handle is used only with the device that created it, and the process exits afterwards.
    unsafe {
        let (entry, application) =
            (ash::Entry::load()?, vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2));
        let instance =
            entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
        let device = instance.create_device(instance.enumerate_physical_devices()?[0], &Default::default(), None)?;
        let sets = [device
            .create_descriptor_set_layout(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings), None)?];
        let layout = device.create_pipeline_layout(
            &vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&ranges),
            None,
        )?;
        let shader = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&words), None)?;
        let stage = vk::PipelineShaderStageCreateInfo::default().stage(stage).module(shader).name(c"main");
        let pipelines = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)];
        device.create_compute_pipelines(vk::PipelineCache::null(), &pipelines, None).map_err(|(_, error)| error)?;
        std::process::exit(0)
    }
}
