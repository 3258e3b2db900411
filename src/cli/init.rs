//! `ccgpu init`.

use std::path::PathBuf;

use super::print;
use crate::output::write_atomically;
use crate::{Error, Result};

const FILES: [(&str, &[u8]); 4] = [
    ("states.txt", include_bytes!("../../assets/bitrate/states.txt")),
    ("representations.npy", include_bytes!("../../assets/bitrate/representations.npy")),
    ("concepts.npy", include_bytes!("../../assets/bitrate/concepts.npy")),
    ("config.toml", include_bytes!("../../assets/bitrate/config.toml")),
];

/// Write a commented config with example data, ready to run
#[derive(clap::Args)]
pub(super) struct Init {
    /// The folder to write to
    #[arg(default_value = "ccgpu-example")]
    folder: PathBuf,
}

impl Init {
    pub fn execute(self) -> Result<()> {
        if let Some(path) = FILES.iter().map(|(name, _)| self.folder.join(name)).find(|path| path.exists()) {
            return Err(Error::unreadable(path.display(), "exists already; choose another folder"));
        }
        for (name, bytes) in FILES {
            write_atomically(&self.folder.join(name), |file| file.write_all(bytes))?;
        }
        print(format_args!(
            "Wrote an example. Run it with:\n\n    ccgpu run {}",
            self.folder.join("config.toml").display()
        ))
    }
}
