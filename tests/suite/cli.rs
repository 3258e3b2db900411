//! The binary, as a script would use it.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{assert_close, floats, npy};

/// Every command runs with this in `TEST_KEY`.
pub const KEY: &str = "sk-test-0123456789";
pub const CONFIG: &str = "[data]\nrepresentations = \"z.npy\"\nconcepts = \"c.npy\"\n";

/// A folder to run in, with samples whose three axes hold 4, 1 and 1 sixths of the variance.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("z.npy", floats("4, 3", &[2., 1., 1., 2., -1., -1., -2., 1., -1., -2., -1., 1.]));
        folder.write("c.npy", floats("2, 3", &[1., 0., 0., 0., 1., 0.]));
        folder.write("config.toml", CONFIG);
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// The exit status, standard output and standard error.
    pub fn run(&self, arguments: &str) -> (i32, String, String) {
        let output = Command::new(env!("CARGO_BIN_EXE_ccgpu"))
            .args(arguments.split(' '))
            .env("TEST_KEY", KEY)
            .current_dir(self.path())
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    #[track_caller]
    pub fn text(&self, arguments: &str) -> String {
        let (status, output, errors) = self.run(arguments);
        assert_eq!(status, 0, "{errors}");
        output
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, arguments: &str, message: &str) {
        let (status, output, errors) = self.run(arguments);
        assert!(status == 2 && output.is_empty() && errors.contains(message), "exit {status}: {errors}");
    }
}

pub fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().map_or_else(|| vec![value.as_f64().unwrap()], |list| list.iter().flat_map(numbers).collect())
}

#[test]
fn run_prints_the_contract_keys_and_writes_only_where_told() {
    let folder = Folder::new();
    let report = folder.json("run config.toml --backend cpu");
    assert_close(
        "values",
        &numbers(&json!([report["rank"], report["kappa"], report["shapley_global"]])),
        &[2.0, 5.0 / 6.0, 4.0 / 6.0, 1.0 / 6.0],
        1e-6,
    );
    for key in ["ceiling", "k_star", "tau_star", "class", "curve", "shapley_significant", "baseline"] {
        assert!(!report[key].is_null(), "{key}");
    }
    assert_eq!(report["shapley_global_method"], "exact");
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);

    let partial = folder.json("run config.toml --only kappa,shapley_global --out out/deep");
    assert!(
        partial.get("shapley_global").is_some() && partial.get("tau_star").is_none() && partial.get("curve").is_none()
    );
    assert_eq!(serde_json::from_str::<Value>(&folder.read("out/deep/report.json")).unwrap(), partial);
}

#[test]
fn init_writes_an_example_that_runs_and_overwrites_nothing() {
    let folder = Folder::new();
    folder.text("init example");
    let summary = folder.text("run example/config.toml --backend cpu");
    for part in ["1,200 samples × 384 dimensions", "chance", "Stable Buffer", "over 5 folds", "cpu: "] {
        assert!(summary.contains(part), "{part} is missing from {summary}");
    }
    folder.assert_refused("init .", "config.toml: exists already");
    assert_eq!(folder.read("config.toml"), CONFIG);
}

#[test]
fn config_errors_point_at_their_line() {
    let folder = Folder::new();
    let faults = [
        ("[analysis]\nepsilom = 0.1", "line 5"),
        ("labels = { path = \"y.npy\", kee = 1 }", "line 4"),
        ("[analysis]\nepsilon = 2", "config.toml, line 5: epsilon is 2"),
        ("concept_names = [\"one\"]", "config.toml, line 4: c.npy holds 2 concepts, but 1 names"),
    ];
    for (addition, message) in faults {
        folder.write("config.toml", format!("{CONFIG}{addition}"));
        folder.assert_refused("run config.toml", message);
    }
    folder.assert_refused("run missing.toml", "missing.toml");
    folder.assert_refused("run config.toml --only kapa", "kappa");
}

#[test]
fn names_are_read_as_editors_save_them() {
    let folder = Folder::new();
    folder.write("config.toml", format!("\u{feff}{CONFIG}concept_names = \"names.txt\"").replace('\n', "\r\n"));
    folder.write("names.txt", "\u{feff}Buffer, nearly full \r\n\r\n缓冲区\r\n\r\n");
    assert_eq!(folder.json("run config.toml")["concept_names"], json!(["Buffer, nearly full", "缓冲区"]));
}

#[test]
fn damaged_files_are_refused() {
    let folder = Folder::new();
    let whole = floats("4, 3", &[1.0; 12]);
    let faults = [
        (whole[..150].to_vec(), "only 22 bytes follow"),
        (whole[..40].to_vec(), "not a whole .npy header"),
        (vec![], "z.npy"),
        (floats("4000000000, 4000000000", &[1.0; 12]), "z.npy"),
        (npy("|O", "4, 3", &[0; 96]), "type '|O'"),
    ];
    for (contents, message) in faults {
        folder.write("z.npy", contents);
        folder.assert_refused("run config.toml --backend cpu", message);
    }
}

#[test]
fn saved_moments_stand_in_for_the_samples() {
    let folder = Folder::new();
    folder.text("moments z.npy --out first.safetensors");
    assert!(folder.text("moments first.safetensors z.npy --out both.safetensors").contains("8 rows"));
    folder.assert_refused("moments z.npy --out c.npy", "not overwritten");
    folder.write("config.toml", CONFIG.replace("z.npy", "both.safetensors"));
    assert_close("kappa", &numbers(&folder.json("run config.toml")["kappa"]), &[5.0 / 6.0], 1e-6);
}

#[test]
fn moments_of_version_1_open_and_later_ones_are_refused() {
    let folder = Folder::new();
    folder.write("config.toml", CONFIG.replace("z.npy", "saved"));
    let write = |version: &str| {
        let header = json!({
            "__metadata__": { "format": "ccgpu-moments", "version": version, "count": "4" },
            "mean": { "dtype": "F64", "shape": [3], "data_offsets": [0, 24] },
            "scatter": { "dtype": "F64", "shape": [3, 3], "data_offsets": [24, 96] },
        });
        let (header, values) =
            (header.to_string(), [7., 8., 9., 16., 0., 0., 0., 4., 0., 0., 0., 4.].map(f64::to_le_bytes));
        folder
            .write("saved", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), values.as_flattened()].concat());
    };
    write("1");
    let report = folder.json("run config.toml");
    assert_close("report", &numbers(&json!([report["rows"], report["kappa"]])), &[4.0, 5.0 / 6.0], 1e-9);
    write("2");
    folder.assert_refused("run config.toml", "format version 2");
}

#[test]
fn devices_can_be_listed_and_chosen() {
    let folder = Folder::new();
    let adapters = folder.json("devices");
    let Some(first) = adapters.get(0) else { return assert_eq!(folder.run("run config.toml --backend gpu").0, 1) };
    assert_eq!(&folder.json("run config.toml --adapter 0 --pipeline-cache cache")["device"]["adapter"], first);
    let automatic = &folder.json("run config.toml")["device"];
    assert_eq!(automatic["backend"], if first["kind"] == "software" { "cpu" } else { "gpu" });
    folder.assert_refused("run config.toml --adapter abacus", "no adapter matches \"abacus\"");
}

#[test]
fn bench_reports_each_back_end_beside_the_reference() {
    let timings = &Folder::new().json("bench --rows 200 --dims 20 --concepts 4 --only kappa,curve")["timings"];
    assert_eq!(
        (&timings[0]["device"]["backend"], &timings[1]["device"]["backend"]),
        (&json!("reference"), &json!("cpu"))
    );
    for timing in &timings.as_array().unwrap()[1..] {
        assert!(timing["device"]["backend"] == "reference" || timing["error"].as_f64().unwrap() < 1e-4, "{timing}");
        assert!(timing["gpu"].is_null() || timing["gpu"]["dispatches"].as_u64() > Some(0), "{timing}");
    }
}

#[test]
fn validate_recovers_the_true_share() {
    let report = Folder::new().json("validate --max-dims 32 --backend cpu");
    let experiments = report["experiments"].as_array().unwrap();
    assert_eq!(experiments.len(), 23);
    for experiment in experiments {
        assert_close("kappa", &numbers(&experiment["kappa"]), &numbers(&experiment["truth"]), 0.01);
    }
}
