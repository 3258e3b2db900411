//! `ccgpu moments`.

use std::path::PathBuf;

use super::compute::ComputeFlags;
use super::print;
use crate::files::Input;
use crate::report::counted;
use crate::{Moments, Result, Settings};

/// Summarise samples once, so that `run` can try new concepts without reading them again
#[derive(clap::Args)]
pub(super) struct Summarize {
    /// Files of samples, or earlier moments to merge
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The file to write, which a config can then name as its `representations`
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    compute: ComputeFlags,
}

impl Summarize {
    pub fn execute(self) -> Result<()> {
        Moments::FORMAT.check_replaceable(&self.out)?;
        let engine = self.compute.engine(Settings::default())?;
        let mut moments = Moments::new().named(self.inputs[0].display().to_string());
        for input in &self.inputs {
            if Moments::FORMAT.is_in(input) {
                moments.merge(&Moments::open(input)?)?;
            } else {
                engine.update(&mut moments, &*Input::new(input).rows()?)?;
            }
        }
        drop(engine);
        moments.save(&self.out)?;
        let (rows, columns) = (counted(moments.count(), "row"), counted(moments.width(), "column"));
        print(format_args!("Wrote the moments of {rows} × {columns} to {}", self.out.display()))
    }
}
