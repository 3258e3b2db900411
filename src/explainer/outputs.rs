//! What the controller did in each state.

use std::collections::HashMap;

use faer::Mat;

use super::Head;
use crate::data::{distinct_classes, read_finite};
use crate::error::quoted;
use crate::{Error, Result, Rows};

/// A controller's outputs: an action for each state, or a row of values.
#[derive(Debug, Clone)]
pub struct Outputs {
    pub(super) input: String,
    pub(super) names: Vec<String>,
    pub(super) kind: Kind,
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    /// Positions in the names.
    Actions(Vec<usize>),
    /// A column per state.
    Values(Mat<f64>),
}

impl Outputs {
    /// The most actions, or continuous outputs.
    pub const MAX: usize = 4096;

    /// One action per state. `input` is what error messages call them.
    pub fn actions(input: &str, actions: &[impl AsRef<str>]) -> Result<Self> {
        let names = distinct_classes(actions);
        let advice = format!("if {input} holds values, set `continuous = true`");
        Error::check_limit("the number of actions", names.len(), Self::MAX, &advice)?;
        let positions: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let position = |row: usize| {
            let missing = || Error::unreadable(input, format!("row {row} (counting from 0) has no action"));
            positions.get(actions[row].as_ref().trim()).copied().ok_or_else(missing)
        };
        let kind = Kind::Actions((0..actions.len()).map(position).collect::<Result<_>>()?);
        Ok(Self { input: input.into(), names: names.into_iter().map(Into::into).collect(), kind })
    }

    /// One row of continuous outputs per state.
    pub fn values(values: &dyn Rows) -> Result<Self> {
        let advice = format!("{} should hold one state per row", values.name());
        Error::check_limit("the number of outputs", values.width(), Self::MAX, &advice)?;
        let names = (0..values.width()).map(|column| format!("output {column}")).collect();
        Ok(Self { input: values.name().into(), names, kind: Kind::Values(read_finite(values, 0..values.count())?) })
    }

    /// Names the actions 0, 1, 2 and so on, or each continuous output.
    pub fn named(self, names: &[impl AsRef<str>]) -> Result<Self> {
        let given: Vec<String> = names.iter().map(|name| name.as_ref().trim().into()).collect();
        super::examples::check_distinct("action_names", &given)?;
        let fault = |cause| Error::unreadable(&self.input, format!("{cause}, but {} names were given", given.len()));
        let name = |action: &String| {
            let name = action.parse::<usize>().ok().and_then(|number| given.get(number)).cloned();
            name.ok_or_else(|| fault(format!("holds the action {action:?}, where a number from 0 should pick a name")))
        };
        let names = match self.kind {
            Kind::Actions(_) => self.names.iter().map(name).collect::<Result<_>>()?,
            Kind::Values(_) if given.len() == self.names.len() => given,
            Kind::Values(_) => return Err(fault(format!("has {} columns", self.names.len()))),
        };
        Ok(Self { names, ..self })
    }

    /// Turns rows of scores, such as logits, into the action with the largest, numbered from 0.
    #[must_use]
    pub fn largest(self) -> Self {
        let Kind::Values(values) = &self.kind else { return self };
        let actions: Vec<String> =
            (0..self.count()).map(|state| super::reading::largest(values.col_as_slice(state)).to_string()).collect();
        Self::actions(&self.input, &actions).expect("there are no more actions than there were outputs")
    }

    /// The number of states.
    pub fn count(&self) -> usize {
        match &self.kind {
            Kind::Actions(actions) => actions.len(),
            Kind::Values(values) => values.ncols(),
        }
    }

    /// Whether these are values, rather than actions.
    pub fn is_continuous(&self) -> bool {
        matches!(self.kind, Kind::Values(_))
    }

    pub(super) fn select(&self, rows: &[usize]) -> Self {
        let kind = match &self.kind {
            Kind::Actions(actions) => Kind::Actions(rows.iter().map(|&row| actions[row]).collect()),
            Kind::Values(values) => {
                Kind::Values(Mat::from_fn(values.nrows(), rows.len(), |output, index| values[(output, rows[index])]))
            }
        };
        Self { input: self.input.clone(), names: self.names.clone(), kind }
    }

    /// These outputs, numbered as a model with these `names` numbers them.
    pub(super) fn aligned(&self, names: &[String], is_continuous: bool) -> Result<Kind> {
        let fault = |cause: String| Error::unreadable(&self.input, cause);
        match &self.kind {
            Kind::Values(_) if !is_continuous => Err(fault("holds continuous values, but training had actions".into())),
            Kind::Actions(_) if is_continuous => Err(fault("holds actions, but training had continuous values".into())),
            Kind::Values(values) => {
                let position = |name| self.names.iter().position(|own| own == name);
                match names.iter().map(position).collect::<Option<Vec<usize>>>() {
                    _ if values.nrows() != names.len() => {
                        Err(fault(format!("has {} columns, but training had {}", values.nrows(), names.len())))
                    }
                    Some(order) => Ok(Kind::Values(Mat::from_fn(names.len(), self.count(), |row, state| {
                        values[(order[row], state)]
                    }))),
                    None => Ok(self.kind.clone()),
                }
            }
            Kind::Actions(actions) => {
                let known: Vec<_> = self.names.iter().map(|own| names.iter().position(|name| name == own)).collect();
                let unseen = |row: usize| {
                    let (action, seen) = (&self.names[actions[row]], quoted(names));
                    let is_number = |name: &String| name.parse::<usize>().is_ok();
                    let is_unnamed = is_number(action) && !names.iter().any(is_number);
                    let advice = if is_unnamed { "; give the action names for 0, 1, 2, … too" } else { "" };
                    fault(format!(
                        "row {row} (counting from 0) has the action {action:?}, which was never seen in training; that had {seen}{advice}"
                    ))
                };
                let position = |row: usize| known[actions[row]].ok_or_else(|| unseen(row));
                Ok(Kind::Actions((0..actions.len()).map(position).collect::<Result<_>>()?))
            }
        }
    }
}

impl Head {
    /// The position of the output with this name.
    pub(super) fn output(&self, key: &'static str, name: &str) -> Result<usize> {
        let unknown = || {
            Error::bad_option(
                key,
                format!("{name:?}"),
                format!("one that was seen in training: {}", quoted(&self.outputs)),
            )
        };
        self.outputs.iter().position(|own| own == name.trim()).ok_or_else(unknown)
    }
}
