//! The `ccgpu` command.

fn main() -> std::process::ExitCode {
    ccgpu::cli::main(std::env::args_os()).into()
}
