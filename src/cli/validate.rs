//! `ccgpu validate`: the synthetic experiments of the completeness paper, where the truth is known.
//!
//! A sample is Σ wₙ cₙ plus N(0, σ² I) noise, over d orthogonal concepts of which only some are known.
//! The weights wₙ are independent standard normals, so the known ones carry their share of the count.

use serde::Serialize;

use super::compute::ComputeFlags;
use super::synthetic::normal_rows;
use super::table::Table;
use super::{print, print_json};
use crate::{Analysis, Array, Concepts, Engine, Options, Result, Settings};

/// Rerun the paper's synthetic experiments, and print measured against true values
#[derive(clap::Args)]
pub(super) struct Validate {
    /// Samples in each experiment
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(2..=100_000))]
    rows: u32,
    /// The largest dimension; the paper goes to 4096, which takes minutes on a CPU
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(16..=4096))]
    max_dims: u32,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeFlags,
}

#[derive(Serialize)]
struct Outcome {
    figure: u8,
    dims: usize,
    noise: f64,
    known: usize,
    truth: f64,
    kappa: f64,
    tau_star: Option<f64>,
}

impl Validate {
    pub fn execute(self) -> Result<()> {
        let largest = self.max_dims as usize;
        let ratios = [0.1, 0.25, 0.5, 0.75, 1.0];
        let by_ratio =
            [0.0, 0.1, 1.0].into_iter().flat_map(|noise| ratios.map(|ratio| (2, largest.min(256), noise, ratio)));
        let sizes = [16, 64, 256, 1024, 4096].into_iter().filter(|&dims| dims <= largest);
        let by_size = sizes.flat_map(|dims| [0.33, 0.66, 1.0].map(|ratio| (3, dims, 0.01, ratio)));
        let by_noise = [0.0, 0.25, 0.5, 0.75, 1.0].map(|noise| (4, largest.min(2048), noise, 0.5));

        let engine = self.compute.engine(Settings::default())?;
        let experiments = (0..).zip(by_ratio.chain(by_size).chain(by_noise));
        let outcomes =
            experiments.map(|(seed, setting)| self.measure(&engine, setting, seed)).collect::<Result<Vec<_>>>()?;
        let device = engine.device().clone();
        drop(engine);
        if self.json {
            return print_json(&serde_json::json!({ "rows": self.rows, "device": device, "experiments": outcomes }));
        }
        let mut table = Table::new(["figure", "d", "σ", "known", "true", "κ*", "off by", "τ*", "off by"]);
        for Outcome { figure, dims, noise, known, truth, kappa, tau_star } in outcomes {
            let setting = [
                figure.to_string(),
                dims.to_string(),
                noise.to_string(),
                known.to_string(),
                format!("{:6.2}%", 100.0 * truth),
            ];
            let against =
                |value: f64| [format!("{:6.2}%", 100.0 * value), format!("{:+6.2} pp", 100.0 * (value - truth))];
            table.push(setting.into_iter().chain([kappa].into_iter().chain(tau_star).flat_map(against)));
        }
        print(format_args!(
            "{table}\nWeights are independent standard normals; {} samples each; {device}.\n\
             All directions have equal variance here, so the leading axes are sampling noise, and τ*\n\
             lies above the truth by more as d nears the number of samples.",
            self.rows
        ))
    }

    fn measure(
        &self,
        engine: &Engine,
        (figure, dims, noise, ratio): (u8, usize, f64, f64),
        seed: u64,
    ) -> Result<Outcome> {
        let known = (ratio * dims as f64).round() as usize;
        // A normal weight plus normal noise is one normal value.
        let samples = normal_rows(self.rows as usize, &vec![noise.hypot(1.0); dims], 0.0, seed)?;
        let axes = (0..known * dims).map(|index| f32::from(index / dims == index % dims)).collect();
        let concepts = Concepts::new(&Array::from_vec(axes, dims)?)?;
        let found = engine.analyze(&samples, &concepts, &Options::only(&[Analysis::TauStar]))?.completeness;
        let tau_star = found.significance.and_then(|significance| significance.tau_star);
        Ok(Outcome { figure, dims, noise, known, truth: known as f64 / dims as f64, kappa: found.kappa, tau_star })
    }
}
