//! Where files are cached, and writing them so that a failure leaves the old one whole.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Lets `write` fill a temporary file beside `path`, and then renames it. Creates missing folders.
pub(crate) fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        // Unlike a plain temporary file, this one gets the usual permissions.
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        let mut buffered = BufWriter::new(file.as_file_mut());
        write(&mut buffered)?;
        buffered.into_inner()?.sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    attempt()
        .map_err(|error: io::Error| Error::Unwritable { path: path.display().to_string(), cause: error.to_string() })
}

/// `$CCGPU_CACHE`, or else `ccgpu` in the user's cache directory.
pub(crate) fn get_cache_directory() -> Option<PathBuf> {
    let configured = std::env::var_os("CCGPU_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    configured.or_else(|| Some(dirs::cache_dir()?.join("ccgpu")))
}
