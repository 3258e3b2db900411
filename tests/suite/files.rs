//! Files as tools and people save them.

use std::path::{Path, PathBuf};

use ccgpu::Scratch;
use ccgpu::files::{Input, Pooling};
use ccgpu::{Moments, Options, Rows};
use tempfile::TempDir;

use crate::support::*;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

/// Each row's values, as the mean of that row alone.
fn values(rows: &dyn Rows) -> Vec<Vec<f64>> {
    let row = |row: usize| {
        let mut moments = Moments::new();
        ENGINES[1].update(&mut moments, &ccgpu::Selection::new(rows, |&other| other == row)).unwrap();
        moments.mean().to_vec()
    };
    (0..rows.count()).map(row).collect()
}

fn saved(name: &str, contents: impl AsRef<[u8]>) -> (TempDir, Input) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    let input = Input::new(folder.path().join(name));
    (folder, input)
}

fn read(name: &str, contents: impl AsRef<[u8]>) -> Result<Vec<Vec<f64>>, String> {
    saved(name, contents).1.rows().map(|rows| values(&*rows)).map_err(|error| error.to_string())
}

#[test]
fn every_format_gives_the_same_rows_in_the_same_order() {
    let (expected, concepts) = (
        values(&*Input::new(sample("plain.npy")).rows().unwrap()),
        Input::new(sample("concepts.npy")).concepts().unwrap(),
    );
    let paths = sample("").read_dir().unwrap().map(|entry| entry.unwrap().path()).chain([sample("shards/part-*.npy")]);
    for path in paths.filter(|path| !path.ends_with("concepts.npy")) {
        let rows = Input::new(&path).rows().unwrap();
        assert_eq!(values(&*rows), expected, "{path:?}");
        for engine in ENGINES.iter() {
            let kappa = engine.analyze(&*rows, &concepts, &Options::only(&[])).unwrap().completeness.kappa;
            assert_close(&path.to_string_lossy(), &[kappa], &[0.229_024_1], 2e-7);
        }
    }
}

#[test]
fn a_cut_or_damaged_file_never_panics() {
    for name in [
        "plain.npy",
        "compressed.npz",
        "dict.pt",
        "strided.pt",
        "bfloat16.safetensors",
        "list-column.parquet",
        "list-cell.csv",
        "embeddings.jsonl",
    ] {
        let whole = std::fs::read(sample(name)).unwrap();
        for at in (0..whole.len()).step_by(7) {
            let is_text = name.ends_with("csv") || name.ends_with("jsonl");
            assert!(saved(name, &whole[..at]).1.rows().is_err() || is_text, "{name} cut at {at}");
            let mut damaged = whole.clone();
            damaged[at] ^= 0xa5;
            match saved(name, damaged).1.rows() {
                Ok(rows) => assert!(rows.read(0..rows.count(), &mut Scratch::default()).is_ok()),
                Err(error) => assert!(error.to_string().contains(name), "{error}"),
            }
        }
    }
}

#[test]
fn text_as_people_save_it() {
    let forms = [
        "1.5,2\n-3,0.25\n5,6\n",
        "\u{feff}a,b\r\n1.5,2\r\n\r\n-3,0.25\r\n5,6\r\n,\r\n",
        "a;b;\r1,5;2;\r-3;0,25;\r5;6;",
        "sep=;\na;b\n1.5;2\n-3;0.25\n5;6",
        "\"a\", \"b\"\n\"1.5\", \"2\"\n−3, 2.5e-1\n+5 , 6",
        "# x y\n 1.5   2\n-3    0.25\n 5     6\n",
        "0,1\n1.5,2\n-3,0.25\n5,6",
        "d10,d2\n2,1.5\n0.25,-3\n6,5",
        "1,0\n2,1.5\n0.25,-3\n6,5",
        "0,1.5,2\n1,-3,0.25\n2,5,6",
        "id,text,0,1,label\n70,\"a, \"\"b\"\"\nc\",1.5,2,1\n12,5\" disk,-3,0.25,0\n9,x,5,6,1",
        "the 1.5 2\nof -3 0.25\nand 5 6",
        "V1\tV2\nr1\t1.5\t2\nr2\t-3\t0.25\nr3\t5\t6",
        "n,v\n8,[ 1.5  2. ]\n3,\"[-3.\n 0.25]\"\n4,[5 6]",
    ];
    for text in forms {
        assert_eq!(read("z.csv", text), Ok(vec![vec![1.5, 2.0], vec![-3.0, 0.25], vec![5.0, 6.0]]), "{text:?}");
    }
}

#[test]
fn doubtful_files_are_refused_with_the_place_or_the_key() {
    let faults = [
        ("z.csv", "a,b\n1,2\n3,\n5,6", "line 3, column \"b\": \"\" is not a finite number"),
        ("z.csv", "a,b\n1,2\n3,4,5\n5,6", "line 3: has 3 cells"),
        ("z.csv", "1.5,oops,3\n4,5,6\n7,8,9", "line 1, column 2: \"oops\""),
        ("z.csv", "0,1,2\n4,5,6\n1,8,9", "set `header = true`"),
        ("z.tsv", "1,250\t2\n3,500\t4", "decimals or thousands"),
        ("z.csv", "d0,d1,d2,reward\n1,2,3,4\n5,6,7,8", "set `ignore = [\"reward\"]`"),
        ("z.jsonl", "{\"a\": [null, 2]}", "line 1: \"a\": \"null, 2\" is not a list"),
        ("z.csv", "v\n[1 2 ... 8 9]\n[1 3 ... 8 9]", "cut short"),
        ("z.jsonl", "{\"a\": [1, 2], \"b\": [3, 4]}", "candidates: \"a\", \"b\"; set `key = \"a\"`"),
        ("z.jsonl", "{\"a\": [1, 2]}\n{\"a\": [1]}", "line 2: \"a\": the list has 1 numbers"),
    ];
    for (name, text, message) in faults {
        let error = read(name, text).unwrap_err();
        assert!(error.contains(name) && error.contains(message), "{error}");
    }
    assert!(read("z.pt", b"\x80\x02cos\nsystem\nX\x02\0\0\0ls\x85R.").unwrap_err().contains("never run"));
}

#[test]
fn a_concept_table_names_its_concepts() {
    let (_folder, input) = saved("c.csv", "id,name,x0,x1\n4,Stable buffer,1,0\n9,\"=1+1\",0,2");
    let concepts = input.concepts().unwrap();
    assert_eq!((concepts.names(), concepts.width()), (&["Stable buffer".to_owned(), "=1+1".to_owned()][..], 2));
}

#[test]
fn labels_are_classes_or_scores() {
    let forms: [(&str, &str, &[&str]); 6] = [
        ("y.txt", "b c\na\nb c\n", &["b c", "a"]),
        ("y.txt", "0 1\n1 1\n1 0\n", &["concept 0", "concept 1"]),
        ("y.csv", "topic\nb\na\nb\n", &["b", "a"]),
        ("y.csv", "0\n2\n0\n1\n", &["0", "1", "2"]),
        ("y.csv", "id;load\n7;0,5\n8;1,25\n9;0", &["load"]),
        ("y.csv", "text,busy,idle\na,True,0\nb,False,1\nc,,1", &["busy", "idle"]),
    ];
    for (name, text, names) in forms {
        let labels = saved(name, text).1.labels(3).unwrap();
        assert!(labels.names() == names && labels.count() == 3, "{text:?} gave {labels:?}");
    }
}

#[test]
fn positions_are_pooled_only_as_stated() {
    // Two samples of three positions with two features. The mask drops the first's last and the second's first.
    let (folder, mut input) = saved("z.npy", floats("2, 3, 2", &[1., 8., 3., 4., 9., 9., 7., 7., 2., 1., 0., 5.]));
    std::fs::write(folder.path().join("mask.npy"), npy("|b1", "2, 3", &[1, 1, 0, 0, 1, 1])).unwrap();
    assert!(input.rows().err().unwrap().to_string().contains("set both `feature_axis`"));
    (input.feature_axis, input.mask) = (Some(-1), Some(Box::new(Input::new(folder.path().join("mask.npy")))));
    let expected: [(Pooling, &[f64]); 6] = [
        (Pooling::Positions, &[1., 8., 3., 4., 2., 1., 0., 5.]),
        (Pooling::Mean, &[2., 6., 1., 3.]),
        (Pooling::Max, &[3., 8., 2., 5.]),
        (Pooling::First, &[1., 8., 2., 1.]),
        (Pooling::Last, &[3., 4., 0., 5.]),
        (Pooling::Flatten, &[1., 8., 3., 4., 0., 0., 0., 0., 2., 1., 0., 5.]),
    ];
    for (pooling, expected) in expected {
        input.pooling = Some(pooling);
        assert_eq!(values(&*input.rows().unwrap()).concat(), expected, "{pooling:?}");
    }
    (input.feature_axis, input.mask, input.pooling) = (Some(1), None, Some(Pooling::Positions));
    assert_eq!(values(&*input.rows().unwrap()), [[1., 3., 9.], [8., 4., 9.], [7., 2., 0.], [7., 1., 5.]]);
}

#[test]
fn decoded_values_past_the_memory_go_to_a_file() {
    let text: String = (0..20_000).map(|row| format!("{}.5,{}\n", row % 7, row % 5)).collect();
    let (_folder, mut input) = saved("z.csv", text);
    let mean = |input: &Input| {
        let mut moments = Moments::new();
        ENGINES[0].update(&mut moments, &*input.rows().unwrap()).unwrap();
        moments.mean().to_vec()
    };
    input.memory = Some(1000);
    assert_close("mean", &mean(&input), &[3.49985, 2.0], 1e-9);
}

#[test]
fn a_table_gives_its_texts_and_actions_and_not_a_column_beside_them() {
    let folder = tempfile::tempdir().unwrap();
    let mut input = Input::new(folder.path().join("table.csv"));
    std::fs::write(&input.path, "name,text,action,label\na,One.,up,x\nb,Two.,down,x\n").unwrap();
    assert_eq!(input.passages(None).unwrap(), ["One.", "Two."]);
    let expected = ccgpu::explainer::Outputs::actions(&input.path.display().to_string(), &["up", "down"]).unwrap();
    assert_eq!(format!("{:?}", input.outputs(2, None).unwrap()), format!("{expected:?}"));
    std::fs::write(&input.path, "author,body\na,One.\n").unwrap();
    assert!(input.passages(None).unwrap_err().to_string().contains("several columns of text"));
    input.key = Some("body".into());
    assert_eq!(input.passages(None).unwrap(), ["One."]);
}
