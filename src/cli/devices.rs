//! `ccgpu devices`.

use super::table::Table;
use super::{print, print_json};
use crate::{Adapter, Result};

/// List the GPU adapters
#[derive(clap::Args)]
pub(super) struct Devices {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn execute(self) -> Result<()> {
        let adapters = Adapter::list();
        if self.json {
            return print_json(&adapters);
        }
        let choice = match adapters.first() {
            None => return print("No GPU adapter was found, so `auto` takes the cpu back end."),
            Some(first) if first.is_software() => {
                "`auto` takes the cpu back end, which is faster than a software adapter."
            }
            Some(_) => "`auto` takes adapter 0 for jobs that repay opening it, and otherwise the cpu back end.",
        };
        let mut table = Table::new(["adapter", "name", "kind", "api", "driver"]);
        for (position, Adapter { name, kind, api, driver }) in adapters.into_iter().enumerate() {
            table.push([position.to_string(), name, kind.into(), api, driver]);
        }
        print(format_args!("{table}\n{choice} Choose with --adapter."))
    }
}
