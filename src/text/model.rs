//! What a sentence-transformers folder says about its model.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// Longer windows would not fit the loop that a GPU invocation is allowed.
const LONGEST_WINDOW: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Family {
    Bert,
    #[serde(alias = "xlm-roberta", alias = "camembert")]
    Roberta,
    Mpnet,
    Distilbert,
}

impl Family {
    /// A layer's prefix, and then its query, key, value, mixing, first norm, expansion, contraction and second norm.
    pub fn names(self) -> (&'static str, [&'static str; 8]) {
        match self {
            Self::Bert | Self::Roberta => (
                "encoder.layer",
                [
                    "attention.self.query",
                    "attention.self.key",
                    "attention.self.value",
                    "attention.output.dense",
                    "attention.output.LayerNorm",
                    "intermediate.dense",
                    "output.dense",
                    "output.LayerNorm",
                ],
            ),
            Self::Mpnet => (
                "encoder.layer",
                [
                    "attention.attn.q",
                    "attention.attn.k",
                    "attention.attn.v",
                    "attention.attn.o",
                    "attention.LayerNorm",
                    "intermediate.dense",
                    "output.dense",
                    "output.LayerNorm",
                ],
            ),
            Self::Distilbert => (
                "transformer.layer",
                [
                    "attention.q_lin",
                    "attention.k_lin",
                    "attention.v_lin",
                    "attention.out_lin",
                    "sa_layer_norm",
                    "ffn.lin1",
                    "ffn.lin2",
                    "output_layer_norm",
                ],
            ),
        }
    }
}

/// The keys of `config.json`, and what the other files add.
#[derive(Deserialize)]
pub(super) struct Model {
    #[serde(rename = "model_type")]
    pub family: Family,
    #[serde(rename = "hidden_size", alias = "dim")]
    pub width: usize,
    #[serde(rename = "intermediate_size", alias = "hidden_dim")]
    pub inner_width: usize,
    #[serde(rename = "num_hidden_layers", alias = "n_layers")]
    pub layers: usize,
    #[serde(rename = "num_attention_heads", alias = "n_heads")]
    pub heads: usize,
    #[serde(rename = "hidden_act", alias = "activation")]
    activation: String,
    #[serde(rename = "layer_norm_eps")]
    epsilon: Option<f32>,
    max_position_embeddings: usize,
    position_embedding_type: Option<String>,
    /// The most tokens that are read at once, with the special ones.
    #[serde(skip)]
    pub window: usize,
    /// Whether a window's vector is its first token's, rather than the mean.
    #[serde(skip)]
    pub pools_first: bool,
    #[serde(skip)]
    pub is_normalized: bool,
    #[serde(skip)]
    pub is_lowercased: bool,
}

/// A missing file reads as null.
fn read<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    let path = folder.join(name);
    let bytes = if path.exists() || name == "config.json" { std::fs::read(&path) } else { Ok(b"null".into()) };
    let bytes = bytes.map_err(|error| Error::unreadable(path.display(), error))?;
    serde_json::from_slice(&bytes).map_err(|error| {
        Error::unreadable(path.display(), format!("{error}; BERT, RoBERTa, MPNet and DistilBERT models run locally"))
    })
}

impl Model {
    pub fn read(folder: &Path) -> Result<Self> {
        let model: Self = read(folder, "config.json")?;
        let settings = |name| read::<Value>(folder, name);
        let (modules, pooling) = (settings("modules.json")?, settings("1_Pooling/config.json")?);
        let (sentence, tokenizer) = (settings("sentence_bert_config.json")?, settings("tokenizer_config.json")?);
        let prompts = settings("config_sentence_transformers.json")?;
        let prompt = prompts["default_prompt_name"].as_str().and_then(|name| prompts["prompts"][name].as_str());
        let modules: Vec<&str> = modules
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|module| module["type"].as_str()?.rsplit('.').next())
            .collect();
        let flags = pooling.as_object().into_iter().flatten().filter(|(_, value)| **value == true);
        let modes: Vec<&str> = flags
            .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"))
            .chain(pooling["pooling_mode"].as_str())
            .collect();
        let positions = model.max_position_embeddings.saturating_sub(model.first_position());
        let window = sentence["max_seq_length"]
            .as_u64()
            .or(tokenizer["model_max_length"].as_u64())
            .map_or(positions, |length| positions.min(length as usize))
            .min(LONGEST_WINDOW);
        let head_width = model.width.checked_div(model.heads).filter(|size| size * model.heads == model.width);

        let unsupported = if let Some(module) =
            modules.iter().find(|module| !["Transformer", "Pooling", "Normalize"].contains(module))
        {
            format!("a {module} module")
        } else if !matches!(modes[..], [] | ["mean" | "mean_tokens" | "cls" | "cls_token"]) {
            format!("pooling by {}", modes.join(" and "))
        } else if let Some(prompt) = prompt.filter(|prompt| !prompt.is_empty()) {
            format!("the default prompt {prompt:?}")
        } else if model.activation != "gelu" {
            format!("the activation {:?}", model.activation)
        } else if let Some(kind) = model.position_embedding_type.as_ref().filter(|kind| *kind != "absolute") {
            format!("{kind} positions")
        } else if window < 8 || !head_width.is_some_and(|size| (4..=128).contains(&size) && size.is_multiple_of(4)) {
            format!("{} heads on {} features and {window} tokens", model.heads, model.width)
        } else {
            return Ok(Self {
                window,
                pools_first: modes.first().is_some_and(|mode| mode.starts_with("cls")),
                is_normalized: modules.contains(&"Normalize"),
                is_lowercased: sentence["do_lower_case"] == true,
                ..model
            });
        };
        Err(Error::unreadable(
            folder.display(),
            format!("has {unsupported}, which does not run locally; serve the model, and set `url`"),
        ))
    }

    pub fn epsilon(&self) -> f32 {
        self.epsilon.unwrap_or(1e-12)
    }

    /// These families keep the first two positions for padding.
    pub fn first_position(&self) -> usize {
        if matches!(self.family, Family::Roberta | Family::Mpnet) { 2 } else { 0 }
    }
}
