//! A config's `[embedding]` model, loaded only if some text needs it.

use std::cell::OnceCell;

use super::names::Names;
use crate::text::{Embedder, Endpoint, concept_name};
use crate::{Array, Concepts, Engine, Error, Result};

pub(super) struct Embedding<'a> {
    engine: &'a Engine,
    endpoint: &'a Endpoint,
    embedder: OnceCell<Result<Embedder<'a>>>,
}

impl<'a> Embedding<'a> {
    pub fn new(engine: &'a Engine, endpoint: &'a Endpoint) -> Self {
        Self { engine, endpoint, embedder: OnceCell::new() }
    }

    /// An empty text would stand for a state or a concept that says nothing.
    pub fn embed(&self, input: &str, texts: &[String]) -> Result<Array<'static>> {
        if let Some(row) = texts.iter().position(|text| text.trim().is_empty()) {
            return Err(Error::unreadable(input, format!("row {row} (counting from 0) has no text")));
        }
        self.embedder
            .get_or_init(|| self.engine.embedder(self.endpoint))
            .as_ref()
            .map_err(Clone::clone)?
            .embed(input, texts)
    }

    /// Without `names`, each text gives its own.
    pub fn concepts(&self, texts: &Names, names: Option<&Names>) -> Result<Concepts> {
        let input =
            if let Names::File(input) = texts { input.path.display().to_string() } else { "concept_texts".into() };
        let texts = texts.concept_texts()?;
        let own = || Ok(texts.iter().map(|text| concept_name(text).to_owned()).collect());
        let names: Vec<String> = names.map_or_else(own, |names| names.read(Some(texts.len())))?;
        Concepts::named(&self.embed(&input, &texts)?, names)
    }
}
