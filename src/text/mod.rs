//! Texts: sentence embeddings, and concepts and state descriptions from a language model.
//!
//! Nothing here uses the network but a [`Client`], which reaches only the URL that it is given, and
//! the first use of a model from the Hugging Face hub.

mod cache;
mod chat;
mod client;
mod embedder;
mod encoder;
mod encoder_cache;
mod endpoint;
mod hub;
mod model;
mod proposal;
mod remote;
mod template;

pub use client::{Client, Plan};
pub use embedder::Embedder;
pub(crate) use encoder_cache::EncoderJob;
pub use endpoint::Endpoint;
#[cfg(feature = "cli")]
pub(crate) use proposal::concept_name;
pub use proposal::{Dropped, Survey, drop_duplicates};
pub use template::render;

/// Cuts a text at spaces into even pieces of about `most` characters or fewer. No text is lost.
fn split_evenly(text: &str, most: usize) -> Vec<&str> {
    let (mut pieces, mut rest, mut length) = (Vec::new(), text, text.chars().count());
    while length > most {
        let even = length.div_ceil(length.div_ceil(most));
        let limit = rest.char_indices().nth(even).map_or(rest.len(), |(at, _)| at);
        let (piece, after) =
            rest.split_at(rest[..limit].rfind(char::is_whitespace).filter(|&at| at > limit / 2).unwrap_or(limit));
        pieces.push(piece);
        (rest, length) = (after, length - piece.chars().count());
    }
    pieces.push(rest);
    pieces
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pieces_are_short_and_lose_nothing(text in "[aé中 \n]{0,200}", most in 1_usize..60) {
            let pieces = super::split_evenly(&text, most);
            assert_eq!(pieces.concat(), text);
            assert!(pieces.iter().all(|piece| piece.chars().count() <= most));
        }
    }
}
