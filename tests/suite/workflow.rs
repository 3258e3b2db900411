//! From a user's files to a report, through the binary.

use serde_json::json;

use crate::cli::{CONFIG, Folder, numbers};
use crate::support::{assert_close, floats};

#[test]
fn two_files_need_no_config_and_kappa_can_gate() {
    let folder = Folder::new();
    folder.text("run --representations z.npy --concepts c.npy --fail-under 83%");
    let (status, output, errors) = folder.run("run --representations z.npy --concepts c.npy --fail-under 0.84 --json");
    assert!(
        status == 1 && output.starts_with('{') && errors.contains("κ* is 0.8333, which is under the required 0.84"),
        "{errors}"
    );
    folder.assert_refused("run --representations z.npy", "`concepts`, `concept_texts`, `labels` and `examples`");
}

#[test]
fn inspect_says_how_a_file_would_be_read() {
    let folder = Folder::new();
    folder.write("t.csv", ",text,x0,x1,label\n0,a,1,2,1\n1,b,3,4.5,0");
    let found = folder.json("inspect t.csv");
    let roles: Vec<_> = found["parts"].as_array().unwrap().iter().map(|part| part["role"].as_str().unwrap()).collect();
    assert_eq!((roles, &found["matrix"]), (vec!["id", "names", "vectors", "vectors", "unused"], &json!([2, 2, "f64"])));
    folder.write("deep.npy", floats("2, 2, 2", &[0.0; 8]));
    assert!(folder.text("inspect deep.npy").contains("set both `feature_axis`"));
    assert!(folder.text("inspect deep.npy --feature-axis -1 --pooling positions").contains("4 rows × 2 columns"));
}

#[test]
fn names_stay_text_in_every_output() {
    let folder = Folder::new();
    folder.write(
        "config.toml",
        format!("{CONFIG}concept_names = [\"<script>\\u001b[2J\", \"=1+1\"]\nsample_names = \"s.txt\""),
    );
    folder.write("s.txt", "<img src=x>\n@a\n<b>\n+1");
    assert!(!folder.text("run config.toml --out out").contains('\u{1b}'));
    for file in ["report.html", "figures/importance.svg", "figures/interactions.svg"] {
        let text = folder.read(&format!("out/{file}"));
        assert!(text.contains("&lt;script&gt;") && !text.contains("<script") && !text.contains("<img"), "{file}");
    }
    assert!(
        folder.read("out/tables/importance.csv").contains("\n'=1+1,")
            && folder.read("out/tables/missing.csv").contains(",'@a")
    );
    assert_eq!(folder.read("out/report.html").matches("<svg").count(), 6);
}

#[test]
fn any_part_of_the_analyses_makes_a_page() {
    let folder = Folder::new();
    for only in ["kappa", "tau_star", "curve", "shapley_significant", "baseline", "redundancy", "missing,outliers"] {
        folder.text(&format!("run config.toml --backend cpu --only {only} --out {only}"));
        assert!(folder.read(&format!("{only}/report.html")).contains("The concepts cover 83.3%"));
    }
}

#[test]
fn outliers_are_reported_and_can_be_left_out() {
    let folder = Folder::new();
    let row = |row: usize| {
        (0..8).map(move |column| {
            if (row, column) == (17, 2) {
                1e4
            } else {
                (row >> (column % 4) & 1) as f32 * if column == 6 { 100.0 } else { 1.0 }
            }
        })
    };
    folder.write("z.npy", floats("18, 8", &(0..18).flat_map(row).collect::<Vec<_>>()));
    folder.write("c.npy", floats("1, 8", &[1., 0., 0., 0., 0., 0., 0., 0.]));
    folder.write("keep.txt", format!("0\n{}", "1\n".repeat(17)));
    let run = |keys: &str| {
        folder.write("config.toml", format!("{CONFIG}filter = \"keep.txt\"\n{keys}"));
        folder.json("run config.toml")
    };
    assert_eq!(run("")["dominant_rows"][0]["row"], 17);
    assert_eq!(run("exclude_rows = [17]")["dominant_columns"][0]["index"], 6);
    assert_close("excluded", &numbers(&run("exclude_rows = [17]\nexclude_columns = [6]")["kappa"]), &[1.0 / 7.0], 1e-6);
    assert_close(
        "standardised",
        &numbers(&run("exclude_rows = [17]\nstandardize = true")["kappa"]),
        &[1.0 / 8.0],
        1e-6,
    );
}

#[test]
fn fitted_vectors_can_be_saved_and_used_again() {
    let folder = Folder::new();
    folder.write("y.csv", "id,side\n1,left\n2,left\n3,right\n4,right");
    let fitted = folder.json("run --representations z.npy --labels y.csv --standardize --out out");
    assert_eq!((&fitted["concept_names"], &fitted["rank"]), (&json!(["left", "right"]), &json!(1)));
    assert!(
        folder
            .text("run --representations z.npy --labels y.csv --method ridge --standardize")
            .contains("Chance here is that of mean")
    );
    let again = folder.json("run --representations z.npy --concepts out/fitted-concepts.npy");
    assert_close("kappa", &numbers(&json!([fitted["kappa"], again["kappa"]])), &[1.0 / 3.0, 4.0 / 6.0], 1e-6);
}

#[test]
fn runs_are_compared_in_one_report() {
    let folder = Folder::new();
    folder.write("examples/up/1.csv", "0,1.5,0\n0,2.5,0");
    folder.write("examples/down.csv", "0,-1.5,0\n0,-2.5,0");
    folder.write("pool.csv", "name,x0,x1,x2\nsame,0,1,0\nbest,1,0,0");
    let runs = "[[compare]]\nname = \"given\"\n[[compare]]\nname = \"<fitted>\"\nexamples = \"examples\"";
    folder.write("config.toml", format!("{CONFIG}concept_names = [\"a\", \"b\"]\ncandidates = \"pool.csv\"\n{runs}"));
    let runs = &folder.json("run config.toml --out out")["comparison"];
    assert_close("kappa", &numbers(&json!([runs[0]["kappa"], runs[1]["kappa"]])), &[5.0 / 6.0, 1.0 / 6.0], 1e-6);
    assert_eq!(
        (&runs[1]["concept_names"], &runs[1]["candidates"]["picks"][0]["index"]),
        (&json!(["down", "up"]), &json!(1))
    );
    assert!(
        folder.read("out/report.html").contains("&lt;fitted&gt;")
            && folder.read("out/run-2/tables/candidates.csv").contains("best")
    );
}
