//! Embeddings from an API.

use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, Plan, Service};
use super::split_evenly;
use crate::{Error, Result};

/// About what a model with a context of 512 tokens reads. Some servers would drop the rest unasked.
const MOST_CHARACTERS: usize = 1500;

struct Embeddings;

#[derive(Deserialize)]
struct Entry {
    index: Option<usize>,
    embedding: Vec<f32>,
}

impl Service for Embeddings {
    type Reply = Vec<f32>;
    const PATH: &'static str = "embeddings";
    const STAGE: &'static str = "embedding texts";
    const TEXTS_PER_REQUEST: usize = 32;

    fn fields(texts: &[&str]) -> Value {
        json!({ "input": texts })
    }

    fn replies(mut answer: Value, texts: usize) -> Result<Vec<Vec<f32>>, String> {
        let mut entries =
            Vec::<Entry>::deserialize(answer["data"].take()).map_err(|_| "the reply holds no list of embeddings")?;
        entries.sort_by_key(|entry| entry.index);
        let is_usable = |(position, Entry { index, embedding }): (usize, &Entry)| {
            index.is_none_or(|index| index == position)
                && embedding.len() == entries[0].embedding.len()
                && embedding.iter().all(|value| value.is_finite())
                && embedding.iter().any(|&value| value != 0.0)
        };
        if entries.len() != texts {
            Err(format!("the reply holds {} embeddings for {texts} texts", entries.len()))
        } else if !entries.iter().enumerate().all(is_usable) {
            Err("the reply's embeddings are misnumbered, uneven, empty or not finite".into())
        } else {
            Ok(entries.into_iter().map(|entry| entry.embedding).collect())
        }
    }
}

impl Client {
    /// Each piece of text, and the row that it belongs to.
    fn pieces<'t>(&self, input: &str, texts: &[&'t str]) -> Result<(Vec<&'t str>, Vec<usize>)> {
        if let Some(row) = texts.iter().position(|text| text.trim().is_empty()) {
            return Err(Error::unreadable(
                input,
                format!("row {row} (counting from 0) is empty, and an API embeds no empty text"),
            ));
        }
        let most = self.endpoint.max_characters.unwrap_or(MOST_CHARACTERS);
        let pieces = texts
            .iter()
            .zip(0..)
            .flat_map(|(text, row)| split_evenly(text, most).into_iter().map(move |piece| (piece, row)));
        Ok(pieces.filter(|(piece, _)| !piece.trim().is_empty()).unzip())
    }

    pub(super) fn plan_embeddings(&self, input: &str, texts: &[&str]) -> Result<Plan> {
        Ok(self.plan_for::<Embeddings>(&self.pieces(input, texts)?.0)?.0)
    }

    /// The vectors, one after another. A long text's is the mean over its pieces, as long as theirs are.
    pub(super) fn embeddings(&self, input: &str, texts: &[&str]) -> Result<Vec<f32>> {
        let (pieces, rows) = self.pieces(input, texts)?;
        let vectors = self.ask::<Embeddings>(&pieces, |piece| format!("{input}, from row {}", rows[piece]))?;
        let width = vectors[0].len();
        if vectors.iter().any(|vector| vector.len() != width) {
            let cause = "its embeddings differ in width; if the model has changed, name it in `model`".into();
            return Err(Error::Request { url: self.base.clone(), cause });
        }
        let (mut pooled, mut lengths) = (faer::Mat::<f32>::zeros(width, texts.len()), vec![0.0; texts.len()]);
        for ((piece, vector), &row) in pieces.iter().zip(&vectors).zip(&rows) {
            let (weight, vector) = (piece.len() as f32 / texts[row].len() as f32, faer::ColRef::from_slice(vector));
            pooled.col_as_slice_mut(row).iter_mut().zip(vector.iter()).for_each(|(sum, value)| *sum += weight * value);
            lengths[row] += weight * vector.norm_l2();
        }
        let restored = pooled.col_iter().zip(lengths).flat_map(|(column, length)| {
            let factor = length / column.norm_l2().max(f32::MIN_POSITIVE);
            column.iter().map(move |value| value * factor)
        });
        Ok(restored.collect())
    }
}
