//! Base concepts: proposed from a survey, and cleared of near duplicates.

use serde::Serialize;

use super::chat::Chat;
use super::{Client, Embedder, Plan, split_evenly};
use crate::{Concepts, Error, Result};

const MOST_CHARACTERS: usize = 12_000;

/// A text about a controller's field, to draw concepts from.
#[derive(Debug, Clone, Copy)]
pub struct Survey<'a> {
    /// The text.
    pub text: &'a str,
    /// What the controller is, such as "an adaptive bitrate controller".
    pub subject: &'a str,
    /// How many concepts to ask for.
    pub count: usize,
}

/// A concept that says what an earlier one does.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Dropped {
    /// Its text.
    pub concept: String,
    /// The one that was kept.
    pub like: String,
    /// The cosine between their embeddings.
    pub cosine: f64,
}

/// The name in a concept's text, which is a name alone or `Name: description`.
pub(crate) fn concept_name(text: &str) -> &str {
    let colon = text.match_indices(':').find(|(at, _)| text[at + 1..].starts_with(char::is_whitespace));
    colon.map_or(text, |(at, _)| &text[..at]).trim()
}

impl Survey<'_> {
    fn summary_prompts(&self, client: &Client) -> Vec<String> {
        let prompt = |part| {
            format!(
                "{part}\n\nThe text above is background on {}. In one paragraph, summarise the conditions that such a system can observe and that should change its decision.",
                self.subject
            )
        };
        split_evenly(self.text.trim(), client.endpoint.max_characters.unwrap_or(MOST_CHARACTERS))
            .into_iter()
            .map(prompt)
            .collect()
    }

    fn listing_prompt(&self, summaries: &[String]) -> String {
        let Self { subject, count, .. } = self;
        format!(
            "{}\n\nFrom the notes above, list {count} distinct concepts that an operator would use to explain one decision of {subject}. Each is a condition that holds in some situations and not in others. Write a numbered list and nothing else, with each line as \"Name: one sentence that describes the condition\".",
            summaries.join("\n\n")
        )
    }
}

impl Client {
    /// Has the model summarise a survey, and then propose concepts, each as `Name: description`.
    pub fn propose(&self, survey: Survey<'_>) -> Result<Vec<String>> {
        let prompts = survey.summary_prompts(self);
        let summaries = self.ask::<Chat>(&prompts.iter().map(String::as_str).collect::<Vec<_>>(), |part| {
            format!("the summary of part {}", part + 1)
        })?;
        let prompt = survey.listing_prompt(&summaries);
        let reply = self.ask::<Chat>(&[&prompt], |_| "the list of concepts".into())?.remove(0);
        let concepts = list_items(&reply);
        if concepts.is_empty() {
            self.cache::<Chat>()?.remove(&prompt);
            let start: String = reply.chars().take(200).collect();
            return Err(Error::Request {
                url: self.base.clone(),
                cause: format!("the reply lists no concepts; it starts {start:?}"),
            });
        }
        Ok(concepts)
    }

    /// What [`propose`](Self::propose) would send. Summaries that are still to come have no length yet.
    pub fn plan_proposal(&self, survey: Survey<'_>) -> Result<Plan> {
        let (prompts, cache) = (survey.summary_prompts(self), self.cache::<Chat>()?);
        let summaries: Option<Vec<String>> = prompts.iter().map(|prompt| cache.get(prompt)).collect();
        self.plan(&[prompts, vec![survey.listing_prompt(&summaries.unwrap_or_default())]].concat())
    }
}

/// The items of a list as models write one: numbered or bulleted, in Markdown, with chatter around it.
fn list_items(reply: &str) -> Vec<String> {
    let unmarked = |line: &str| {
        let after_number = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let numbered = after_number.strip_prefix(['.', ')']).filter(|_| after_number.len() < line.len());
        numbered
            .or(line.strip_prefix(['-', '*', '•']))
            .filter(|rest| rest.starts_with(' '))
            .map(|rest| rest.trim().to_owned())
    };
    let (mut items, mut plain, mut depth) = (Vec::<String>::new(), Vec::new(), None);
    for line in reply.replace("**", "").lines().filter(|line| !line.trim().is_empty()) {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim().trim_start_matches(['#', ' ']));
        let item = unmarked(line);
        match (items.last_mut(), item) {
            // An indented line describes the item above it.
            (Some(last), item) if depth.is_some_and(|depth| indent > depth) => {
                let separator = if last.contains(':') { " " } else { ": " };
                *last = format!("{last}{separator}{}", item.as_deref().unwrap_or(line));
            }
            (_, Some(item)) => {
                depth.get_or_insert(indent);
                items.push(item);
            }
            (_, None) => plain.extend(line.contains(": ").then(|| line.to_owned())),
        }
    }
    let tidy = |item: String| item.trim_start_matches("Name: ").trim_end_matches(':').trim().to_owned();
    if items.is_empty() { plain } else { items }.into_iter().map(tidy).filter(|item| !item.is_empty()).collect()
}

/// Keeps each concept unless an earlier one that was kept has its name, or a cosine of `threshold` or more with it.
pub fn drop_duplicates(
    embedder: &Embedder<'_>,
    concepts: &[String],
    threshold: f64,
) -> Result<(Vec<String>, Vec<Dropped>)> {
    if !(threshold > 0.0 && threshold <= 1.0) {
        return Err(Error::bad_option("threshold", threshold, "above 0 and at most 1"));
    }
    let embedded = Concepts::new(&embedder.embed("the concepts", concepts)?)?;
    let (directions, mut kept, mut dropped) = (embedded.directions(), Vec::<usize>::new(), Vec::new());
    for (index, concept) in concepts.iter().enumerate() {
        let cosines =
            kept.iter().map(|&other| (&concepts[other], directions.col(other).transpose() * directions.col(index)));
        let repeats = |(other, cosine): &(&String, f64)| {
            *cosine >= threshold || concept_name(other).eq_ignore_ascii_case(concept_name(concept))
        };
        match cosines.filter(repeats).max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((like, cosine)) => dropped.push(Dropped { concept: concept.clone(), like: like.clone(), cosine }),
            None => kept.push(index),
        }
    }
    Ok((kept.into_iter().map(|index| concepts[index].clone()).collect(), dropped))
}

#[cfg(test)]
mod tests {
    use super::list_items;

    #[test]
    fn lists_are_read_as_models_write_them() {
        for reply in [
            "Sure! Here they are:\n\n1. **Low buffer**: Little is left.\n2) **5G link:** Fast.\n\nNote: ask for more.",
            "- Low buffer: Little is left.\r\n* 5G link: Fast.",
            "### 1. Low buffer\n   Little is left.\n### 2. 5G link:\n   - Fast.",
            "Concepts:\nLow buffer: Little is left.\n5G link: Fast.",
        ] {
            assert_eq!(list_items(reply), ["Low buffer: Little is left.", "5G link: Fast."], "{reply}");
        }
        assert!(list_items("Streaming is an interesting field.").is_empty());
    }
}
