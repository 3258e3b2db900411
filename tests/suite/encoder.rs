//! Local sentence embeddings, against what sentence-transformers gives.

use ccgpu::text::Endpoint;
use ccgpu::{Engine, Rows};
use serde::Deserialize;

use crate::support::{ENGINES, assert_close};

#[derive(Deserialize)]
struct Expected {
    texts: Vec<String>,
    embeddings: Vec<Vec<f64>>,
}

fn embed(engine: &Engine, model: Option<&str>, texts: &[String]) -> Vec<Vec<f64>> {
    let mut endpoint = Endpoint::default();
    endpoint.model = model.map(Into::into);
    let vectors = engine.embedder(&endpoint).unwrap().embed("texts", texts).unwrap();
    vectors.to_vec().unwrap().chunks(vectors.width()).map(Into::into).collect()
}

fn assert_matches(model: Option<&str>, file: &str) {
    let Expected { texts, embeddings } = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    for engine in &ENGINES[1..] {
        assert_close(file, &embed(engine, model, &texts).concat(), &embeddings.concat(), 5e-6);
    }
}

#[test]
fn tiny_models_of_each_family_match() {
    for family in ["bert", "mpnet"] {
        assert_matches(Some(&format!("tests/models/{family}")), &format!("tests/models/{family}.json"));
    }
}

#[test]
fn a_long_text_is_the_mean_of_its_even_windows() {
    // The model reads 30 tokens between its two brackets, and does not normalise.
    let halves = ["a b c ".repeat(7), "d e f ".repeat(7)];
    let vectors =
        embed(&ENGINES[1], Some("tests/models/mpnet"), &[halves[0].clone(), halves[1].clone(), halves.concat()]);
    let mean: Vec<f64> = vectors[0].iter().zip(&vectors[1]).map(|(a, b)| (a + b) / 2.0).collect();
    assert_close("the pooled vector", &vectors[2], &mean, 1e-6);
}

#[test]
fn a_model_that_would_give_other_vectors_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut endpoint = Endpoint::default();
    endpoint.model = Some(folder.path().display().to_string());
    let refusal = || ENGINES[1].embedder(&endpoint).err().unwrap().to_string();
    assert!(refusal().contains("config.json"));
    std::fs::copy("tests/models/bert/config.json", folder.path().join("config.json")).unwrap();
    std::fs::write(folder.path().join("modules.json"), r#"[{"type": "sentence_transformers.models.Dense"}]"#).unwrap();
    assert!(refusal().contains("has a Dense module"));
}

#[test]
#[ignore = "downloads all-MiniLM-L6-v2"]
fn the_default_model_matches_and_reads_a_long_text_to_its_end() {
    assert_matches(None, "tests/models/minilm.json");
    let long = |ending: &str| "The player downloads one chunk of the video after another. ".repeat(60) + ending;
    let texts = [long("In conclusion, the buffer is empty and playback stalls."), long(""), "Playback stalls.".into()];
    let vectors = embed(&ENGINES[1], None, &texts);
    let cosine = |text: usize| vectors[text].iter().zip(&vectors[2]).map(|(a, b)| a * b).sum::<f64>();
    assert!(cosine(0) > cosine(1) + 0.01, "{} against {}", cosine(0), cosine(1));
}
