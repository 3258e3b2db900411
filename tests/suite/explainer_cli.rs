//! `ccgpu explainer`, as a script would use it.

use faer::Mat;

use crate::cli::{Folder, numbers};
use crate::explainer::World;
use crate::support::{assert_close, normal, npy};

const CONFIG: &str = "[explainer]\nembeddings = \"h.csv\"\nactions = \"y.txt\"\n";
const ASK: &str = "model h.csv --backend cpu";

fn csv(header: &str, matrix: &Mat<f64>) -> String {
    let line = |row: faer::RowRef<'_, f64>| row.iter().map(f64::to_string).collect::<Vec<_>>().join(",") + "\n";
    header.to_owned() + &matrix.row_iter().map(line).collect::<String>()
}

fn folder() -> (Folder, World) {
    let (folder, world) = (Folder::new(), World::new(400, 1));
    folder.write("h.csv", csv("", &world.embeddings));
    folder.write("y.txt", world.actions.join("\n"));
    folder.write("s.csv", csv("load,<b>loss</b>,=delay(),jitter\n", &world.scores));
    folder.write("config.toml", format!("{CONFIG}concept_scores = \"s.csv\"\n"));
    (folder, world)
}

fn train(folder: &Folder) -> serde_json::Value {
    folder.json("explainer train config.toml --out model --backend cpu")
}

#[test]
fn a_trained_model_answers_every_question() {
    let (folder, _) = folder();
    let training = train(&folder);
    assert!(
        training["fidelity"].as_f64() > Some(0.75) && training["level_accuracy"].as_f64() > Some(0.6),
        "{training}"
    );
    assert!(folder.json(&format!("explainer test {ASK} --actions y.txt"))["fidelity"].as_f64() > Some(0.8));

    let each = folder.json(&format!("explainer predict {ASK} --states 3-5,9"));
    let why = folder.json(&format!("explainer why {ASK} --state 9 --out why"));
    assert_eq!(why["action"], each["actions"][3]);
    let sum = numbers(&each["contributions"][3]).iter().sum::<f64>() + numbers(&each["bias"])[3];
    assert_close("the output", &numbers(&why["output"]), &[sum], 1e-4);
    let (page, table) = (folder.read("why/report.html"), folder.read("why/tables/contributions.csv"));
    assert!(page.contains("&lt;b&gt;loss") && !page.contains("<b>loss") && table.contains("\n'=delay()"));
    let best = why["contributions"].as_array().unwrap().iter().find(|part| part["total"].as_f64() > Some(0.0)).unwrap();
    let likely = (0..3).find(|&level| best["probabilities"][level].as_f64() > Some(0.5)).unwrap();
    assert!(page.contains(&format!("is {} speaks most for it", ccgpu::explainer::LEVELS[likely])));
    let chart = folder.text(&format!("explainer why {ASK} --state 9 --against 2 --action shed --instead-of wait"));
    assert!(
        chart.starts_with("What sets state 9 apart from state 2, for \"shed\" and not \"wait\"?")
            && chart.contains('█')
    );
    folder.text(&format!("explainer predict {ASK} --out all"));
    assert_eq!(folder.json("inspect all/outputs.npy")["matrix"], serde_json::json!([400, 3, "f64"]));

    folder.write(
        "t.csv",
        (0..400).fold("step,trace\n".into(), |text: String, row| text + &format!("{row},run {}\n", row / 100)),
    );
    folder.write("qoe.csv", ",trace,old,new\n0,run 0,1,2\n1,run 1,1,3\n2,run 2,1,4\n3,run 3,1,5\n");
    assert_eq!(folder.json(&format!("explainer tag {ASK} --traces t.csv"))["traces"][2]["states"], 100);
    let compared = folder.json(&format!("explainer compare {ASK} --traces t.csv --metric qoe.csv"));
    assert_eq!((&compared["controllers"][1], &compared["comparison"][0]["difference"]), (&"new".into(), &2.5.into()));
    folder.write("qoe.csv", "old,new,note,Trace\n1,2,a,run 0\n1,3,b,run 1\n1,4,c,run 2\n1,5,d,run 3\n");
    assert_eq!(folder.json(&format!("explainer compare {ASK} --traces t.csv --metric qoe.csv")), compared);
    assert!(folder.text(&format!("explainer gaps {ASK}")).contains("exercise every concept"));

    folder.assert_refused(&format!("explainer why {ASK} --state 400"), "below 400, the number of rows in h.csv");
    folder.assert_refused(&format!("explainer why {ASK} --action fly"), "seen in training");
    folder.assert_refused(&format!("explainer tag {ASK} --traces t.csv --concept speed"), "one of \"load\"");
    folder.assert_refused("explainer why model z.npy", "z.npy has 3 columns, but the explainer's input has 13");
    folder.assert_refused("explainer why z.npy h.csv", "z.npy: is damaged, or not a whole explainer file");
    folder.assert_refused("explainer train config.toml --out h.csv", "not overwritten");
}

#[test]
fn scores_come_from_embedded_descriptions_and_concepts() {
    let (folder, world) = folder();
    let (concepts, rest) = (Mat::from_fn(4, 9, |row, column| 3.0 * f64::from(row == column)), normal(400, 5, 3));
    let descriptions = faer::concat![[world.scores, rest]];
    let cosines = Mat::from_fn(400, 4, |row, column| {
        f64::from((descriptions[(row, column)] / descriptions.row(row).norm_l2()) as f32)
    });
    folder.write("s.csv", csv("", &cosines));
    let direct = train(&folder);
    folder.write("d.csv", csv("", &descriptions));
    folder.write("c.csv", csv("", &concepts));
    folder
        .write("config.toml", format!("{CONFIG}description_embeddings = \"d.csv\"\nconcept_embeddings = \"c.csv\"\n"));
    assert_eq!(train(&folder)["concept_level_accuracy"], direct["concept_level_accuracy"]);
}

#[test]
fn outputs_are_actions_or_values_by_their_type_unless_the_config_says() {
    let (folder, world) = folder();
    let kinds = |numbers: [&str; 3], keys: &str| {
        let number = |action: &&str| numbers[["shed", "resend", "wait"].iter().position(|own| own == action).unwrap()];
        folder.write("y.txt", world.actions.iter().map(number).collect::<Vec<_>>().join("\r\n"));
        folder.write("config.toml", format!("{CONFIG}concept_scores = \"s.csv\"\n{keys}"));
        let recall = train(&folder)["recall"].as_array().unwrap().clone();
        recall.iter().map(|each| each["action"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(kinds(["2", "0.0", "10"], ""), "0 2 10");
    assert_eq!(kinds(["2", "0", "1"], "action_names = [\"a\", \"b\", \"c\"]"), "a b c");
    assert_eq!(kinds(["0.3", "0.75", "1.2"], ""), "output 0");
    assert_eq!(kinds(["0.3", "0.75", "1.2"], "continuous = false"), "0.3 0.75 1.2");
    assert_eq!(kinds(["1,0,0", "0,2,0", "0,1,3"], "continuous = false"), "0 1 2");
}

#[test]
fn a_failed_training_names_the_line_and_keeps_the_old_model() {
    let (folder, _) = folder();
    train(&folder);
    let model = std::fs::read(folder.path().join("model")).unwrap();
    folder.write(
        "config.toml",
        format!("{CONFIG}concept_scores = \"s.csv\"\n[fit]\nholdout = 0.2\n[train]\nholdout = 0.9\n"),
    );
    folder.assert_refused("explainer train config.toml --out model", "config.toml, line 8: holdout is 0.9");
    assert_eq!(std::fs::read(folder.path().join("model")).unwrap(), model);
}

#[test]
fn columns_go_by_their_names_and_none_is_left_out_on_a_guess() {
    let (folder, world) = folder();
    let names =
        |letters: &mut dyn Iterator<Item = char>| letters.map(String::from).collect::<Vec<_>>().join(",") + "\n";
    folder.write("h.csv", csv(&names(&mut ('a'..='m')), &world.embeddings));
    folder.write("s.csv", csv("w,x,y,z\n", &world.scores));
    folder.write("h2.csv", csv(&names(&mut ('a'..='m').rev()), &world.embeddings.reverse_cols().to_owned()));
    folder.write("s2.csv", csv("z,y,x,w\n", &world.scores.reverse_cols().to_owned()));
    let tested = "[explainer.test]\nembeddings = \"h2.csv\"\nactions = \"y.txt\"\nconcept_scores = \"s2.csv\"";
    folder.write("config.toml", format!("{CONFIG}concept_scores = \"s.csv\"\n{tested}"));
    let training = train(&folder);
    for (embeddings, scores) in [("h.csv", "s.csv"), ("h2.csv", "s2.csv")] {
        let test = format!("explainer test model {embeddings} --backend cpu --actions y.txt --concept-scores {scores}");
        assert_eq!(folder.json(&test)["concept_level_accuracy"], training["concept_level_accuracy"]);
    }

    let refused = |cause| folder.assert_refused("explainer train config.toml --out model", cause);
    folder.write("s.csv", csv("w,x,target,z\n", &world.scores));
    refused("s.csv: \"target\" could hold ids or labels");
    folder.write("s.csv", csv("w,x,x,z\n", &world.scores));
    refused("s.csv: its first row names a column twice");
    folder.write("s.csv", "w,x\n".to_owned() + &"0.5,\n".repeat(400));
    refused("s.csv: line 2, column \"x\"");
    folder.write("s.csv", csv("w,x,y,z\n", &world.scores));
    folder.write("y.csv", csv("rate,window\n", &Mat::from_fn(400, 2, |row, column| row as f64 * [1e3, 0.3][column])));
    folder.write("config.toml", format!("{}concept_scores = \"s.csv\"", CONFIG.replace("y.txt", "y.csv")));
    refused("y.csv: \"rate\" could hold ids or labels");
}

#[test]
fn traces_and_actions_are_read_as_numpy_and_pandas_save_them() {
    let (folder, world) = folder();
    let fidelity = |file| folder.json(&format!("explainer test {ASK} --actions {file}"))["fidelity"].clone();
    let traces = |file| {
        let tags = folder.json(&format!("explainer tag {ASK} --traces {file}"));
        tags["traces"].as_array().unwrap().iter().map(|trace| trace["name"].clone()).collect::<Vec<_>>()
    };
    train(&folder);
    let rows: String = world.actions.iter().enumerate().map(|(row, action)| format!("{row},{action}\n")).collect();
    for header in [",action", ",0"] {
        folder.write("indexed.csv", format!("{header}\n{rows}"));
        assert_eq!((fidelity("indexed.csv"), traces("indexed.csv").len()), (fidelity("y.txt"), 3));
    }
    let ids: Vec<u8> = (0..400).flat_map(|row| ((1_i64 << 60) + row / 200).to_le_bytes()).collect();
    folder.write("t.npy", npy("<i8", "400,", &ids));
    assert_eq!(traces("t.npy"), ["1152921504606846976", "1152921504606846977"]);
    folder.write("t.txt", "0.000e+00\n1.200e+01\n".repeat(200));
    assert_eq!(traces("t.txt"), ["0", "12"]);
}
