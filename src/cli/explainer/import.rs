//! `ccgpu explainer import`.

use std::path::PathBuf;

use crate::Result;
use crate::cli::print;
use crate::explainer::Explainer;
use crate::files::Input;
use crate::report::counted;

/// Make a model file from the two .pt files that Agua publishes
#[derive(clap::Args)]
pub(in crate::cli) struct Import {
    /// The concept mapping, embed_projection.pt
    mapping: PathBuf,
    /// The output mapping, final_projection.pt
    output: PathBuf,
    /// The model file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// One name per concept
    #[arg(long, value_name = "FILE")]
    concept_names: Option<PathBuf>,
    /// Names for the actions 0, 1, 2 and so on
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    action_names: Option<Vec<String>>,
}

impl Import {
    pub fn execute(self) -> Result<()> {
        Explainer::FORMAT.check_replaceable(&self.out)?;
        let concepts = self.concept_names.map(|path| Input::new(path).texts(None)).transpose()?;
        let explainer = Explainer::import(self.mapping, self.output, concepts, self.action_names)?;
        explainer.save(&self.out)?;
        let (concepts, actions) =
            (counted(explainer.concepts().len(), "concept"), counted(explainer.outputs().len(), "action"));
        print(format_args!("Wrote an explainer with {concepts} and {actions} to {}", self.out.display()))
    }
}
