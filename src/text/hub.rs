//! Finding a model's folder, and fetching it from the Hugging Face hub on first use.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::endpoint::{Endpoint, http};
use crate::progress::ProgressReporter;
use crate::{Error, Result};

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const SETTINGS: [&str; 7] = [
    "config.json",
    "tokenizer.json",
    "modules.json",
    "tokenizer_config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
];
/// The first of those that every model must have.
const REQUIRED: usize = 2;
pub(super) const WEIGHTS: &str = "model.safetensors";

/// `accepts` looks at the settings before the weights are fetched.
pub(super) fn locate(
    endpoint: &Endpoint,
    reporter: &ProgressReporter,
    accepts: impl Fn(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let model = endpoint.model.as_deref().unwrap_or(DEFAULT_MODEL);
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let is_name = |part: &str| {
        part.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    let Some((owner, name)) = model.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name)) else {
        return Err(Error::bad_option(
            "model",
            format!("{model:?}"),
            format!("a folder, or a name on the hub such as {DEFAULT_MODEL:?}"),
        ));
    };
    let parent = endpoint.cache_folder()?.join("models").join(owner);
    let folder = parent.join(name);
    if folder.is_dir() {
        return Ok(folder);
    }
    let unwritable =
        |error: std::io::Error| Error::Unwritable { path: folder.display().to_string(), cause: error.to_string() };
    // The folder appears whole or not at all.
    let partial = std::fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(&parent)).map_err(unwritable)?;
    let download = Download { model, folder: partial.path(), reporter };
    SETTINGS.iter().enumerate().try_for_each(|(position, file)| download.fetch(file, position < REQUIRED))?;
    accepts(partial.path())?;
    download.fetch(WEIGHTS, true)?;
    match std::fs::rename(partial.path(), &folder) {
        // Another run may have been quicker.
        Err(error) if !folder.is_dir() => Err(unwritable(error)),
        _ => Ok(folder),
    }
}

struct Download<'a> {
    model: &'a str,
    folder: &'a Path,
    reporter: &'a ProgressReporter,
}

impl Download<'_> {
    fn fetch(&self, file: &str, is_required: bool) -> Result<()> {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let url = format!("{}/{}/resolve/main/{file}", hub.trim_end_matches('/'), self.model);
        let fault = |cause: String| Error::Request { url: url.clone(), cause };
        let agent: ureq::Agent = http().timeout_recv_response(Some(Duration::from_secs(300))).build().into();
        let mut request = agent.get(&url);
        if let Some(token) =
            std::env::var("HF_TOKEN").ok().filter(|token| !token.is_empty() && url.starts_with("https:"))
        {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        let response =
            request.call().map_err(|error| fault(format!("{error}; without a network, set `model` to a folder")))?;
        match response.status().as_u16() {
            200 => {}
            404 if !is_required => return Ok(()),
            401 | 403 | 404 => {
                let expected =
                    format!("a folder, or a public model with {file}; the hub answered {}", response.status());
                return Err(Error::bad_option("model", format!("{:?}", self.model), expected));
            }
            _ => return Err(fault(response.status().to_string())),
        }
        let stage =
            self.reporter.stage("downloading the model", response.body().content_length().unwrap_or(0) as usize);
        let (mut body, mut block, mut failure) = (response.into_body().into_reader(), vec![0; 1 << 18], None);
        let copy = |target: &mut dyn Write| loop {
            match body
                .read(&mut block)
                .map_err(|error| fault(error.to_string()))
                .and_then(|read| stage.advance(read).map(|()| read))
            {
                Ok(0) => return Ok(()),
                Ok(read) => target.write_all(&block[..read])?,
                Err(error) => return Err(std::io::Error::other(failure.insert(error).clone())),
            }
        };
        crate::output::write_atomically(&self.folder.join(file), copy).map_err(|error| failure.unwrap_or(error))
    }
}
