//! The command line: arguments and config in, report out.

mod bench;
mod compute;
mod config;
mod devices;
mod embedding;
mod explainer;
mod init;
mod inspect;
mod moments;
mod names;
mod run;
mod study;
mod synthetic;
mod table;
mod text;
mod validate;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser, Subcommand};

use crate::{Error, Result};

/// Measures how much of a neural network's representation a set of human concepts covers.
#[derive(Parser)]
#[command(name = "ccgpu", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    #[command(subcommand)]
    Explainer(Box<explainer::Command>),
    #[command(subcommand)]
    Text(Box<text::Command>),
    Inspect(inspect::Inspect),
    Init(init::Init),
    Moments(moments::Summarize),
    Devices(devices::Devices),
    Bench(bench::Bench),
    Validate(validate::Validate),
    /// Print a script that completes commands in a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// Runs the command. Exit status 2 means bad input or usage, and 1 any other failure.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let outcome = match Arguments::parse_from(&arguments).command {
        Command::Run(command) => command.execute(&arguments[1..]),
        Command::Explainer(command) => command.execute(),
        Command::Text(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Init(command) => command.execute(),
        Command::Moments(command) => command.execute(),
        Command::Devices(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Validate(command) => command.execute(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ccgpu", &mut script);
            print(String::from_utf8_lossy(&script))
        }
    };
    let Err(error) = outcome else { return 0 };
    let _ = writeln!(io::stderr(), "{} {error}", console::style("error:").for_stderr().red().bold());
    if error.is_bad_input() { 2 } else { 1 }
}

/// Prints a line. A reader that has left, as `head` does, is not an error.
fn print(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Unwritable { path: "standard output".into(), cause: error.to_string() })
        }
        _ => Ok(()),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(format_args!("{:#}", serde_json::json!(value)))
}
