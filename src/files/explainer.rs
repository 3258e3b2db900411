//! Saved explainers, and those that Agua publishes. Weights are laid out as PyTorch lays them out.

use std::path::Path;

use faer::{Mat, MatRef};
use serde_json::json;

use super::Weights;
use super::stored::{self, Format, Stored, Tensor};
use crate::explainer::{Explainer, Head, Network, Scaling, check_distinct};
use crate::{Error, Result};

/// The parts of a concept mapping. A linear one has only the last two.
const PARTS: [&str; 6] = ["hidden.weight", "hidden.bias", "norm.weight", "norm.bias", "levels.weight", "levels.bias"];

impl Explainer {
    pub(crate) const FORMAT: Format =
        Format { name: "ccgpu-explainer", version: 1, noun: "explainer", command: "explainer train" };

    /// Writes the explainer to one safetensors file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        stored::save(path.as_ref(), &self.encode())
    }

    /// Reads what [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        stored::open(path.as_ref(), Self::decode)
    }

    /// Reads Agua's `embed_projection.pt` and `final_projection.pt`. Without names, things are numbered.
    pub fn import(
        mapping: impl AsRef<Path>,
        output: impl AsRef<Path>,
        concepts: Option<Vec<String>>,
        actions: Option<Vec<String>>,
    ) -> Result<Self> {
        let (first, second) = (Weights::open(mapping.as_ref())?, Weights::open(output.as_ref())?);
        let ([hidden, width], [outputs, levels]) = (first.shape("0.weight")?, second.shape("weight")?);
        if !levels.is_multiple_of(3) {
            return Err(Error::unreadable(
                output.as_ref().display(),
                format!("has {levels} inputs, and each concept needs 3"),
            ));
        }
        let parts = [
            first.matrix("0.weight", [hidden, width])?,
            first.column("0.bias", hidden)?,
            first.column("2.weight", hidden)?,
            first.column("2.bias", hidden)?,
            first.matrix("3.weight", [levels, hidden])?,
            first.column("3.bias", levels)?,
        ];
        let names = |key, given: Option<Vec<String>>, count: usize, prefix: &str| {
            let names = given.unwrap_or_else(|| (0..count).map(|number| format!("{prefix}{number}")).collect());
            if names.len() != count {
                return Err(Error::bad_option(
                    key,
                    format!("{} long", names.len()),
                    format!("{count} long, to fit these weights"),
                ));
            }
            check_distinct(key, &names).map(|()| names)
        };
        let head = Head {
            concepts: names("concept_names", concepts, levels / 3, "concept ")?,
            outputs: names("action_names", actions, outputs, "")?,
            is_continuous: false,
            weight: second.matrix("weight", [outputs, levels])?,
            bias: second.column("bias", outputs)?.col_as_slice(0).into(),
            // Its top level starts at the 60th percentile.
            usual: vec![0.4; levels / 3],
        };
        Ok(Self { scaling: Scaling::none(width), mapping: Network(parts.into()), edges: None, head, columns: None })
    }

    fn tensors(&self) -> Vec<Tensor> {
        let list = |name: &str, values: &[f64]| (name.into(), vec![values.len()], values.into());
        let matrix = |name: &str, matrix: &Mat<f64>| {
            (
                name.into(),
                vec![matrix.ncols(), matrix.nrows()],
                matrix.col_iter().flat_map(|column| column.iter().copied()).collect(),
            )
        };
        let Self { scaling, mapping, edges, head, .. } = self;
        let part = |(name, part): (&&str, &Mat<f64>)| {
            if part.ncols() > 1 { matrix(name, part) } else { list(name, part.col_as_slice(0)) }
        };
        let mut tensors = vec![list("input.shift", &scaling.shift), list("input.factor", &scaling.factor)];
        tensors.extend(PARTS[PARTS.len() - mapping.0.len()..].iter().zip(&mapping.0).map(part));
        tensors.extend([
            matrix("output.weight", &head.weight),
            list("output.bias", &head.bias),
            list("dominant_shares", &head.usual),
        ]);
        tensors.extend(edges.iter().map(|edges| matrix("edges", edges)));
        tensors
    }

    fn labels(&self) -> Vec<(&'static str, String)> {
        let Head { concepts, outputs, is_continuous, .. } = &self.head;
        let mut labels = vec![
            ("concepts", json!(concepts).to_string()),
            ("outputs", json!(outputs).to_string()),
            ("continuous", is_continuous.to_string()),
        ];
        labels.extend(self.columns.iter().map(|columns| ("columns", json!(columns).to_string())));
        labels
    }

    /// A flipped bit in a weight would otherwise change every answer unseen.
    fn checksum(&self) -> usize {
        let mut hasher = crc32fast::Hasher::new();
        self.labels().iter().for_each(|(_, text)| hasher.update(text.as_bytes()));
        self.tensors().iter().flat_map(|tensor| &tensor.2).for_each(|value| hasher.update(&value.to_le_bytes()));
        hasher.finalize() as usize
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        Self::FORMAT.encode(&self.tensors(), [self.labels(), vec![("crc32", self.checksum().to_string())]].concat())
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let stored = Self::FORMAT.decode(bytes)?;
        let names = |key| {
            serde_json::from_str::<Vec<String>>(stored.text(key)?)
                .map_err(|_| format!("is damaged: its {key} are not a list"))
        };
        let (concepts, outputs, shift) = (names("concepts")?, names("outputs")?, stored.values("input.shift")?);
        let (width, levels) = (shift.len(), 3 * concepts.len());
        let hidden = stored.has(PARTS[0]).then(|| stored.values(PARTS[1])).transpose()?.map(|bias| bias.len());
        let first = hidden.map_or(vec![], |hidden| vec![[width, hidden], [hidden, 1], [hidden, 1], [hidden, 1]]);
        let shapes = [first, vec![[hidden.unwrap_or(width), levels], [levels, 1]]].concat();
        let parts =
            PARTS[PARTS.len() - shapes.len()..].iter().zip(shapes).map(|(key, shape)| matrix(&stored, key, shape));
        let list = |key, length| matrix(&stored, key, [length, 1]).map(|column| column.col_as_slice(0).to_vec());
        let explainer = Self {
            scaling: Scaling { shift, factor: list("input.factor", width)? },
            mapping: Network(parts.collect::<Result<_, _>>()?),
            edges: stored.has("edges").then(|| matrix(&stored, "edges", [2, concepts.len()])).transpose()?,
            head: Head {
                is_continuous: stored.text("continuous")? == "true",
                weight: matrix(&stored, "output.weight", [levels, outputs.len()])?,
                bias: list("output.bias", outputs.len())?,
                usual: list("dominant_shares", concepts.len())?,
                concepts,
                outputs,
            },
            columns: stored.text("columns").is_ok().then(|| names("columns")).transpose()?,
        };
        if stored.number("crc32")? != explainer.checksum() {
            return Err("is damaged: its contents do not match their checksum".into());
        }
        Ok(explainer)
    }
}

fn matrix(stored: &Stored<'_>, key: &str, [rows, columns]: [usize; 2]) -> Result<Mat<f64>, String> {
    let values = stored.values(key)?;
    if values.is_empty() || Some(values.len()) != rows.checked_mul(columns) {
        return Err(format!("is damaged: `{key}` has {} values, where {columns} × {rows} belong", values.len()));
    }
    Ok(MatRef::from_column_major_slice(&values, rows, columns).to_owned())
}
