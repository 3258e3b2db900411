//! The files that a folder or a glob stands for.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

const EXTENSIONS: &[&str] =
    &["npy", "npz", "pt", "pth", "safetensors", "parquet", "csv", "tsv", "jsonl", "ndjson", "txt"];

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// So that part-2 comes before part-10.
fn in_natural_order(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    // A run of digits sorts by its length and then its digits, which is by value at any length.
    let key = |path: &PathBuf| {
        let text = path.to_string_lossy();
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let run_key = |run: &[u8]| match run[0].is_ascii_digit() {
            true => (
                run.iter().skip_while(|&&digit| digit == b'0').count(),
                run.iter().copied().skip_while(|&digit| digit == b'0').collect(),
            ),
            false => (0, run.to_vec()),
        };
        (runs.map(run_key).collect::<Vec<(usize, Vec<u8>)>>(), path.clone())
    };
    paths.sort_by_cached_key(key);
    paths
}

/// A folder's data files and subfolders, without hidden files and notes.
pub(super) fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut paths = entries.map_err(|error| Error::unreadable(folder.display(), error))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        ![".", "_", "readme"].iter().any(|start| name.starts_with(start))
            && (EXTENSIONS.contains(&&*extension(path)) || path.is_dir())
    });
    Ok(in_natural_order(paths))
}

/// At least one file.
pub(super) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let (text, fault) = (path.to_string_lossy(), |cause: String| Error::unreadable(path.display(), cause));
    let mut paths = if path.is_dir() {
        children(path)?
    } else if path.exists() || !text.contains(['*', '?', '[']) {
        return Ok(vec![path.into()]);
    } else {
        // The folders that exist are no pattern, whatever is in their names.
        let base = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
        let pattern =
            Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(path.strip_prefix(base).unwrap_or(path));
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&pattern.to_string_lossy(), options).map_err(|error| fault(error.to_string()))?;
        in_natural_order(matches.collect::<Result<_, _>>().map_err(|error| fault(error.to_string()))?)
    };
    paths.retain(|path| path.is_file());
    let kind = extension(paths.first().ok_or_else(|| fault("no data file is there".into()))?);
    match paths.iter().map(|path| extension(path)).find(|other| *other != kind) {
        Some(other) => {
            Err(fault(format!("holds both .{kind} and .{other} files; choose with a pattern such as *.{kind}")))
        }
        None => Ok(paths),
    }
}
