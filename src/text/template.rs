//! Jinja templates over the rows of a table.

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use rayon::prelude::*;
use serde_json::{Map, Value};

use crate::error::listed;
use crate::{Error, Result};

/// Fills in a template for each record. A field goes by its name, or as `row["any name"]`, and is
/// never read as a template itself. `name` is what error messages call the template.
pub fn render(name: &str, template: &str, records: &[Map<String, Value>]) -> Result<Vec<String>> {
    let mut environment = Environment::new();
    // A misspelt column would otherwise leave a hole in every text, after all were paid for.
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let fault = |error: minijinja::Error, context: String| {
        let line = error.line().map(|line| format!("line {line}: ")).unwrap_or_default();
        let code =
            error.range().and_then(|range| template.get(range)).map(|code| format!(" at `{code}`")).unwrap_or_default();
        let detail = error.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
        Error::unreadable(name, format!("{line}{}{detail}{code}{context}", error.kind()))
    };
    let compiled = environment.template_from_str(template).map_err(|error| fault(error, String::new()))?;
    let text = |(row, record): (usize, &Map<String, Value>)| {
        let mut fields = record.clone();
        fields.entry("row").or_insert_with(|| record.clone().into());
        let context = || {
            let filled = if record.is_empty() { "no column".into() } else { listed(record.keys().cloned()) };
            format!(", for row {row} (counting from 0), which has a value in {filled}")
        };
        let is_misread = |(field, value): &(&String, &Value)| value.is_string() && is_ranked(template, field);
        if let Some((field, value)) = record.iter().find(is_misread) {
            let cause =
                format!("compares `{field}` with a number, but row {row} (counting from 0) has the text {value}");
            return Err(Error::unreadable(name, cause));
        }
        match compiled.render(Serde(fields)).map_err(|error| fault(error, context()))?.trim() {
            "" => Err(Error::unreadable(name, format!("gives no text{}", context()))),
            text => Ok(text.to_owned()),
        }
    };
    records.par_iter().enumerate().map(text).collect::<Vec<_>>().into_iter().collect()
}

/// Whether the template tests a field as in `loss > 5`. Jinja ranks any text above any number.
fn is_ranked(template: &str, field: &str) -> bool {
    let is_test = |(at, _)| {
        let (before, after): (&str, &str) = (&template[..at], &template[at + field.len()..]);
        let bound = after.trim_start_matches(['"', '\'', ']', ' ']).strip_prefix(['<', '>']);
        !before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_')
            && bound.is_some_and(|bound| bound.trim_start_matches(['=', ' ', '-']).starts_with(char::is_numeric))
    };
    !field.is_empty() && template.match_indices(field).any(is_test)
}
