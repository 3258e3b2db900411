//! Chat completions.

use serde_json::{Value, json};

use super::client::{Client, Plan, Service};
use crate::Result;

pub(super) struct Chat;

impl Service for Chat {
    type Reply = String;
    const PATH: &'static str = "chat/completions";
    const STAGE: &'static str = "asking the model";
    const TEXTS_PER_REQUEST: usize = 1;

    fn fields(prompts: &[&str]) -> Value {
        json!({ "messages": [{ "role": "user", "content": prompts[0] }] })
    }

    fn replies(answer: Value, _: usize) -> Result<Vec<String>, String> {
        let choice = &answer["choices"][0];
        let content = choice["message"]["content"].as_str().unwrap_or_default();
        // Some servers leave a model's reasoning in front of its reply.
        let content = content.split_once("</think>").map_or(content, |(_, reply)| reply).trim();
        match (choice["finish_reason"].as_str(), choice["message"]["refusal"].as_str()) {
            (Some("length"), _) => {
                Err("the reply was cut off; ask for less, or raise `max_tokens` in `parameters`".into())
            }
            (Some("content_filter"), _) => Err("the reply was refused by a content filter".into()),
            (_, Some(reason)) if !reason.is_empty() => Err(format!("the model refused: {reason}")),
            _ if content.is_empty() => Err("the reply was empty".into()),
            _ if is_refusal(content) => Err(format!("the model refused: {content}")),
            _ => Ok(vec![content.into()]),
        }
    }
}

/// Most servers have no field for a refusal. It is a short reply that opens by declining.
fn is_refusal(reply: &str) -> bool {
    const APOLOGIES: [&str; 5] = ["i'm sorry", "i am sorry", "sorry", "i apologize", "i'm afraid"];
    const INABILITIES: [&str; 6] = ["i can't", "i cannot", "i won't", "i'm unable", "i am unable", "i'm not able"];
    let reply = reply.to_lowercase().replace('’', "'");
    reply.len() < 400 && APOLOGIES.iter().chain(&INABILITIES).any(|opening| reply.starts_with(opening))
}

impl Client {
    /// The model's reply to each prompt. If any is empty, refused or cut off, the error lists them.
    pub fn complete(&self, prompts: &[impl AsRef<str>]) -> Result<Vec<String>> {
        self.ask::<Chat>(&prompts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), |row| format!("row {row}"))
    }

    /// What [`complete`](Self::complete) would send.
    pub fn plan(&self, prompts: &[impl AsRef<str>]) -> Result<Plan> {
        Ok(self.plan_for::<Chat>(&prompts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?.0)
    }
}
