//! Texts in, a vector for each out, from a local model or an API.

use rayon::prelude::*;
use tokenizers::{EncodeOptions, Tokenizer};

use super::encoder_cache::{EncoderCache, JobRunner};
use super::model::Model;
use super::{Client, Endpoint, Plan, hub};
use crate::backend::ComputeBackend;
use crate::backend::cpu::Cpu;
use crate::files::Weights;
use crate::{Array, Error, Result};

/// A sentence embedding model, from [`Engine::embedder`](crate::Engine::embedder).
pub struct Embedder<'a>(Source<'a>);

enum Source<'a> {
    Local(Box<Local<'a>>),
    Remote(Box<Client>),
}

struct Local<'a> {
    model: Model,
    tokenizer: Tokenizer,
    /// The tokens that open and close a window.
    brackets: [u32; 2],
    encoders: EncoderCache<'a>,
}

impl<'a> Embedder<'a> {
    pub(crate) fn new(cpu: &'a Cpu, run_job: JobRunner<'a>, endpoint: &Endpoint) -> Result<Self> {
        if endpoint.url.is_some() {
            let mut client = Client::new(endpoint)?;
            client.reporter = cpu.reporter().clone();
            return Ok(Self(Source::Remote(client.into())));
        }
        let directory = hub::locate(endpoint, cpu.reporter(), |directory| Model::read(directory).map(drop))?;
        let (model, path) = (Model::read(&directory)?, directory.join("tokenizer.json"));
        let encoders = EncoderCache::new(Weights::open(&directory.join(hub::WEIGHTS))?, cpu, run_job);
        // Encoding no window builds an encoder, which checks the weights.
        let (tokenizer, weight_check) =
            rayon::join(|| tokenizers::from_file(&path), || encoders.encode(&model, &[]).map(drop));
        let tokenizer = tokenizer.map_err(|error| Error::unreadable(path.display(), error))?;
        let brackets = tokens(&tokenizer, "", true).ok().and_then(|tokens| tokens.try_into().ok());
        let brackets = brackets
            .ok_or_else(|| Error::unreadable(path.display(), "does not put one token before a text and one after"))?;
        weight_check.map(|()| Self(Source::Local(Local { model, tokenizer, brackets, encoders }.into())))
    }

    /// A row for each text. A text that is too long for the model is read in even pieces, which are
    /// pooled. `input` is what error messages call the texts.
    pub fn embed(&self, input: &str, texts: &[impl AsRef<str>]) -> Result<Array<'static>> {
        let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
        let values = match &self.0 {
            _ if texts.is_empty() => Err(Error::Empty { input: input.into() }),
            Source::Local(local) => local.embed(input, &texts),
            Source::Remote(client) => client.embeddings(input, &texts),
        }?;
        let width = values.len() / texts.len();
        Ok(Array::from_vec(values, width)?.named(input))
    }

    /// What [`embed`](Self::embed) would send. A local model sends nothing.
    pub fn plan(&self, input: &str, texts: &[impl AsRef<str>]) -> Result<Plan> {
        let Source::Remote(client) = &self.0 else { return Ok(Plan::default()) };
        client.plan_embeddings(input, &texts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }
}

fn tokens(tokenizer: &Tokenizer, text: &str, with_brackets: bool) -> tokenizers::Result<Vec<u32>> {
    let options =
        EncodeOptions::no_specials().with_add_special_tokens(with_brackets).without_padding().without_truncation();
    Ok(tokenizer.encode(text, &options).wait()?.iter().flat_map(|encoding| encoding.ids()).copied().collect())
}

impl Local<'_> {
    fn windows(&self, text: &str) -> tokenizers::Result<Vec<Vec<u32>>> {
        let text = if self.model.is_lowercased { &text.trim().to_lowercase() } else { text.trim() };
        let (tokens, [open, close]) = (tokens(&self.tokenizer, text, false)?, self.brackets);
        let count = tokens.len().div_ceil(self.model.window - 2).max(1);
        let start = |window: usize| window * tokens.len() / count;
        Ok((0..count).map(|window| [&[open], &tokens[start(window)..start(window + 1)], &[close]].concat()).collect())
    }

    fn embed(&self, input: &str, texts: &[&str]) -> Result<Vec<f32>> {
        let split = |(row, text): (usize, &&str)| {
            self.windows(text).map_err(|error| Error::unreadable(input, format!("row {row}: {error}")))
        };
        let windows = texts.par_iter().enumerate().map(split).collect::<Result<Vec<_>>>()?;
        // Templates repeat themselves, so each distinct window is encoded once.
        let mut distinct = windows.concat();
        distinct.sort_unstable();
        distinct.dedup();
        let (vectors, width) = (self.encoders.encode(&self.model, &distinct)?, self.model.width);
        let mut pooled = vec![0.0; texts.len() * width];
        for (windows, pooled) in windows.iter().zip(pooled.chunks_mut(width)) {
            let total = windows.iter().map(Vec::len).sum::<usize>() as f32;
            for window in windows {
                let vector = &vectors[distinct.partition_point(|other| other < window) * width..][..width];
                pooled.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value * window.len() as f32 / total);
            }
            if self.model.is_normalized {
                let length = faer::ColRef::from_slice(pooled).norm_l2().max(1e-12);
                pooled.iter_mut().for_each(|value| *value /= length);
            }
        }
        Ok(pooled)
    }
}
