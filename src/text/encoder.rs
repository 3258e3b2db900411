//! A transformer encoder on a back end. Windows of tokens lie one below the other, so none is padded.

use std::ops::Range;

use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::model::{Family, Model};
use crate::backend::{Activation, Attention, DeviceMatrix, Layers, Update};
use crate::data::read_finite;
use crate::files::Weights;
use crate::{Array, Error, Result, Rows};

/// A weight and a bias, or a gain and a shift.
type Pair<M> = [M; 2];

struct Layer<M> {
    projections: Pair<M>,
    mixing: Pair<M>,
    first_norm: Pair<M>,
    expansion: Pair<M>,
    contraction: Pair<M>,
    second_norm: Pair<M>,
}

pub(super) struct Encoder<B: Layers> {
    backend: B,
    /// Stays in the mapped file, of which a text reads little.
    words: Array<'static>,
    /// A column per position, with the first token type added.
    positions: Mat<f64>,
    norm: Pair<B::Matrix>,
    layers: Vec<Layer<B::Matrix>>,
    distance_bias: B::Matrix,
    epsilon: f32,
    pools_first: bool,
    batch_tokens: usize,
}

impl<B: Layers> Encoder<B> {
    pub fn new(backend: &B, model: &Model, weights: &Weights) -> Result<Self> {
        let &Model { width, inner_width, window, .. } = model;
        let max_width = inner_width.max(3 * width);
        let upload = |pair: Pair<Mat<f64>>| pair.map(|part| backend.upload(part.as_ref()));
        let dense = |name: &str, inputs, outputs| -> Result<_> {
            Ok([
                weights.matrix(&format!("{name}.weight"), [outputs, inputs])?,
                weights.column(&format!("{name}.bias"), outputs)?,
            ])
        };
        let norm = |name: &str| -> Result<_> {
            let part = |new, old| {
                weights
                    .column(&format!("{name}.{old}"), width)
                    .or_else(|_| weights.column(&format!("{name}.{new}"), width))
            };
            Ok(upload([part("weight", "gamma")?, part("bias", "beta")?]))
        };
        let layer = |number: usize| {
            let (prefix, names) = model.family.names();
            let [query, key, value, mixing, first_norm, expansion, contraction, second_norm] =
                names.map(|name| format!("{prefix}.{number}.{name}"));
            let query = dense(&query, width, width)?.map(|part| part / ((width / model.heads) as f64).sqrt());
            let (key, value) = (dense(&key, width, width)?, dense(&value, width, width)?);
            Ok(Layer {
                projections: upload([
                    faer::concat![[query[0], key[0], value[0]]],
                    faer::concat![[query[1]], [key[1]], [value[1]]],
                ]),
                mixing: upload(dense(&mixing, width, width)?),
                first_norm: norm(&first_norm)?,
                expansion: upload(dense(&expansion, width, inner_width)?),
                contraction: upload(dense(&contraction, inner_width, width)?),
                second_norm: norm(&second_norm)?,
            })
        };
        let table =
            |name: &str, rows: Range<usize>| match weights.array(&format!("embeddings.{name}_embeddings.weight"))? {
                table if table.width() == width && table.count() >= rows.end => {
                    Ok((table.clone(), read_finite(table, rows)?))
                }
                table => Err(Error::unreadable(table.name(), "does not fit config.json")),
            };
        let (_, mut positions) = table("position", model.first_position()..model.first_position() + window)?;
        if matches!(model.family, Family::Bert | Family::Roberta) {
            positions += table("token_type", 0..1)?.1 * Mat::<f64>::ones(1, window);
        }
        Ok(Self {
            backend: backend.clone(),
            words: table("word", 0..1)?.0,
            positions,
            norm: norm("embeddings.LayerNorm")?,
            layers: (0..model.layers).into_par_iter().map(layer).collect::<Result<_>>()?,
            distance_bias: backend.upload(distance_bias(model, weights)?.as_ref()),
            epsilon: model.epsilon(),
            pools_first: model.pools_first,
            batch_tokens: backend.batch_rows().min(backend.get_max_rows(max_width).min((1 << 25) / max_width)),
        })
    }

    fn embed_tokens(&self, windows: &[Vec<u32>], spans: &[Range<usize>]) -> Result<B::Matrix> {
        let mut tokens = Mat::<f32>::zeros(self.words.width(), spans.last().map_or(0, |span| span.end));
        for (window, span) in windows.iter().zip(spans) {
            for (position, word) in window.iter().map(|&word| word as usize).enumerate() {
                if word >= self.words.count() {
                    return Err(Error::unreadable(
                        self.words.name(),
                        format!("has no row for token {word}; is tokenizer.json this model's?"),
                    ));
                }
                let (word, target) =
                    (read_finite(&self.words, word..word + 1)?, tokens.col_as_slice_mut(span.start + position));
                let terms = word.col_as_slice(0).iter().zip(self.positions.col_as_slice(position));
                target.iter_mut().zip(terms).for_each(|(sum, (word, position))| *sum = (word + position) as f32);
            }
        }
        Ok(self.backend.upload_f32(tokens.transpose()))
    }

    fn encode_batch(&self, windows: &[Vec<u32>]) -> Result<Mat<f32>> {
        let (backend, mut end) = (&self.backend, 0);
        let span = |window: &Vec<u32>| {
            end += window.len();
            end - window.len()..end
        };
        let spans: Vec<_> = windows.iter().map(span).collect();
        let dense = |inputs: &B::Matrix, pair: &Pair<B::Matrix>, then| backend.dense(inputs, pair.each_ref(), then);
        let normalize = |tokens: &mut B::Matrix, [gain, shift]: &Pair<B::Matrix>| {
            backend.layer_norm(tokens, gain, shift, self.epsilon)
        };
        let add_layer = |tokens: &mut B::Matrix, inputs: &B::Matrix, [weight, bias]: &Pair<B::Matrix>, norm| {
            backend.multiply(tokens.view_mut(), Update::Add(1.0), inputs.view(), weight.view());
            backend.activate(tokens, bias, Activation::None);
            normalize(tokens, norm);
        };
        let mut tokens = self.embed_tokens(windows, &spans)?;
        normalize(&mut tokens, &self.norm);
        for layer in &self.layers {
            let projections = &dense(&tokens, &layer.projections, Activation::None);
            let attended = backend.attend(&Attention { projections, texts: &spans, bias: &self.distance_bias });
            add_layer(&mut tokens, &attended, &layer.mixing, &layer.first_norm);
            let expanded = dense(&tokens, &layer.expansion, Activation::Gelu);
            add_layer(&mut tokens, &expanded, &layer.contraction, &layer.second_norm);
        }
        backend.download_f32(tokens).map(|tokens| self.pool(tokens.as_ref(), &spans))
    }

    /// A column per window.
    fn pool(&self, tokens: MatRef<'_, f32>, spans: &[Range<usize>]) -> Mat<f32> {
        Mat::from_fn(tokens.ncols(), spans.len(), |feature, window| {
            let count = if self.pools_first { 1 } else { spans[window].len() };
            tokens.col(feature).subrows(spans[window].start, count).iter().sum::<f32>() / count as f32
        })
    }

    /// A vector for each window, one after another.
    pub fn encode(&self, windows: &[Vec<u32>]) -> Result<Vec<f32>> {
        let total: usize = windows.iter().map(Vec::len).sum();
        let (most, mut held) = (self.batch_tokens.min(total.div_ceil(rayon::current_num_threads())), 0);
        let fits = |last: &Vec<u32>, next: &Vec<u32>| {
            held += last.len();
            let fits = held + next.len() <= most;
            held *= usize::from(fits);
            fits
        };
        let (batches, stage): (Vec<_>, _) =
            (windows.chunk_by(fits).collect(), self.backend.reporter().stage("embedding texts", windows.len()));
        let encode = |batch: &[Vec<u32>]| {
            self.encode_batch(batch).and_then(|vectors| stage.advance(batch.len()).map(|()| vectors))
        };
        let parts =
            self.backend.run_job(|| batches.into_par_iter().with_max_len(1).map(encode).collect::<Result<Vec<_>>>())?;
        Ok(parts.iter().flat_map(|part| part.col_iter()).flat_map(|vector| vector.iter().copied()).collect())
    }
}

/// What [`Attention`] adds for each distance between two tokens. Only MPNet has any.
fn distance_bias(model: &Model, weights: &Weights) -> Result<Mat<f64>> {
    let (distances, middle) = (2 * model.window - 1, model.window - 1);
    if model.family != Family::Mpnet {
        return Ok(Mat::zeros(distances, model.heads));
    }
    let buckets = weights.matrix("relative_attention_bias.weight", [32, model.heads])?;
    Ok(Mat::from_fn(distances, model.heads, |row, head| {
        // Each direction has a bucket for each distance under 8, and then two for each doubling.
        let distance = row.abs_diff(middle);
        let bucket = if distance < 8 { distance } else { (distance.pow(2).ilog2() as usize + 2).min(15) };
        buckets[(head, bucket + if row < middle { 16 } else { 0 })]
    }))
}
