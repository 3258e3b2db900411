//! `ccgpu explainer`.

mod ask;
mod import;
mod sources;
mod train;

pub(super) use sources::Sources;

use crate::Result;

/// Train a concept explainer for a controller, and ask it why
#[derive(clap::Subcommand)]
pub(super) enum Command {
    Train(train::Train),
    Import(import::Import),
    Test(ask::Test),
    Why(ask::Why),
    Predict(ask::Predict),
    Tag(ask::Tag),
    Compare(ask::Compare),
    Gaps(ask::Gaps),
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Train(command) => command.execute(),
            Self::Import(command) => command.execute(),
            Self::Test(command) => command.execute(),
            Self::Why(command) => command.execute(),
            Self::Predict(command) => command.execute(),
            Self::Tag(command) => command.execute(),
            Self::Compare(command) => command.execute(),
            Self::Gaps(command) => command.execute(),
        }
    }
}
