//! Replies on disk, each under the hash of what was asked.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::output::write_atomically;
use crate::{Error, Result};

pub(super) struct Cache {
    pub folder: PathBuf,
    /// What all requests share: the URL, the model and the parameters.
    pub context: String,
}

impl Cache {
    /// Finds out before anything is paid for whether replies can be kept.
    pub fn prepare(&self) -> Result<()> {
        let mut builder = std::fs::DirBuilder::new();
        // Replies describe the user's data.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let probe = builder.recursive(true).create(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
        probe
            .map(drop)
            .map_err(|error| Error::Unwritable { path: self.folder.display().to_string(), cause: error.to_string() })
    }

    /// A damaged entry counts as none.
    pub fn get<T: DeserializeOwned>(&self, question: &str) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.path(question)).ok()?).ok()
    }

    pub fn put(&self, question: &str, reply: &impl Serialize) -> Result<()> {
        write_atomically(&self.path(question), |file| Ok(serde_json::to_writer(file, reply)?))
    }

    /// An entry that stays only makes the next run fail in the same way.
    pub fn remove(&self, question: &str) {
        let _ = std::fs::remove_file(self.path(question));
    }

    fn path(&self, question: &str) -> PathBuf {
        let hash = Sha256::new().chain_update(&self.context).chain_update([0]).chain_update(question).finalize();
        let name: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        self.folder.join(&name[..2]).join(format!("{}.json", &name[2..]))
    }
}
