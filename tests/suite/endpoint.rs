//! `ccgpu text` against a mock API on loopback.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cli::{Folder, KEY};

struct Seen {
    body: Value,
    authorization: Option<String>,
    time: Instant,
}

/// A status, a header and a body.
type Reply = (u16, &'static str, Value);

struct Mock {
    server: Arc<tiny_http::Server>,
    seen: Arc<Mutex<Vec<Seen>>>,
    folder: Folder,
}

impl Mock {
    /// `answer` gets the number of earlier requests, and this one's body.
    fn new(keys: &str, answer: impl Fn(usize, &Value) -> Reply + Send + Sync + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let mock = Self { server: server.clone(), seen: Arc::default(), folder: Folder::new() };
        let (seen, answer) = (mock.seen.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
                let authorization = request
                    .headers()
                    .iter()
                    .find(|header| header.field.equiv("Authorization"))
                    .map(|header| header.value.to_string());
                let (number, answer) = (seen.lock().unwrap().len(), answer.clone());
                seen.lock().unwrap().push(Seen { body: body.clone(), authorization, time: Instant::now() });
                std::thread::spawn(move || {
                    let (status, header, body) = answer(number, &body);
                    let header = if header.is_empty() { "Content-Type: application/json" } else { header };
                    let response = tiny_http::Response::from_string(body.to_string()).with_status_code(status);
                    drop(request.respond(response.with_header(header.parse::<tiny_http::Header>().unwrap())));
                });
            }
        });
        let api =
            format!("url = \"http://{}/v1\"\nmodel = \"mock\"\ncache = \"cache\"\n{keys}\n", mock.server.server_addr());
        mock.folder.write("config.toml", format!("[describe]\nstates = \"states.csv\"\nprompt = \"prompt.j2\"\n[concepts]\nsurvey = \"survey.txt\"\nown = [\"aaa\"]\n[chat]\n{api}[embedding]\n{api}"));
        mock.folder.write("prompt.j2", "Buffer {{ buffer }}");
        mock.write_states(4);
        mock
    }

    fn write_states(&self, count: usize) {
        self.folder.write(
            "states.csv",
            (0..count).fold("note,buffer\n".into(), |text: String, row| text + &format!("x,{row}\n")),
        );
    }

    fn requests(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    #[track_caller]
    fn failure(&self, arguments: &str) -> String {
        let (status, output, errors) = self.folder.run(arguments);
        assert!(status == 1 && output.is_empty() && !self.folder.path().join("out.txt").exists(), "{status}: {errors}");
        errors
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

const DESCRIBE: &str = "text describe config.toml --out out.txt";

fn prompt(body: &Value) -> &str {
    body["messages"][0]["content"].as_str().unwrap()
}

fn said(content: &str, finish_reason: &str) -> Reply {
    (200, "", json!({ "choices": [{ "message": { "content": content }, "finish_reason": finish_reason }] }))
}

fn echo(body: &Value) -> Reply {
    said(&format!("About\n{}", prompt(body)), "stop")
}

/// Counts of the first four letters, in reverse order of the texts.
fn letter_counts(body: &Value) -> Reply {
    let entry = |(index, text): (usize, &Value)| json!({ "index": index, "embedding": (['a', 'b', 'c', 'd'].map(|letter| text.as_str().unwrap().matches(letter).count())) });
    (
        200,
        "",
        json!({ "data": body["input"].as_array().unwrap().iter().enumerate().rev().map(entry).collect::<Vec<_>>() }),
    )
}

#[test]
fn replies_are_paid_for_once_and_a_dry_run_counts_them() {
    let mock = Mock::new("parameters = { temperature = 0 }", |_, body| echo(body));
    mock.folder.write("states.csv", "note,buffer\nx,0.1\nx,2\nx,0.1\n");
    assert_eq!(
        mock.folder.json(&format!("{DESCRIBE} --dry-run")),
        json!({ "requests": 2, "characters": 18, "cached": 0 })
    );
    assert!(mock.requests() == 0 && !mock.folder.path().join("cache").exists());
    for _ in 0..2 {
        mock.folder.text(DESCRIBE);
        assert_eq!(
            (mock.folder.read("out.txt").as_str(), mock.requests()),
            ("About Buffer 0.1\nAbout Buffer 2\nAbout Buffer 0.1\n", 2)
        );
    }
    let first = &mock.seen.lock().unwrap()[0];
    assert_eq!(
        (&first.body["model"], &first.body["temperature"], &first.authorization),
        (&json!("mock"), &json!(0), &None)
    );
}

#[test]
fn requests_in_flight_reach_the_bound_and_stay_within_it() {
    let (now, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let highest = most.clone();
    let mock = Mock::new("concurrency = 3", move |_, body| {
        highest.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(60));
        now.fetch_sub(1, SeqCst);
        echo(body)
    });
    mock.write_states(15);
    mock.folder.text(DESCRIBE);
    assert!((2..=3).contains(&most.load(SeqCst)));
}

#[test]
fn passing_faults_are_retried_after_the_wait_that_the_server_asks_for() {
    let mock = Mock::new("concurrency = 1", |number, body| match number {
        0 => (429, "Retry-After: 1", json!({})),
        1 => (503, "", json!("overloaded")),
        _ => echo(body),
    });
    mock.folder.text(DESCRIBE);
    let seen = mock.seen.lock().unwrap();
    assert!(seen.len() == 6 && seen[1].time - seen[0].time >= Duration::from_secs(1));
    assert!(seen[2].time - seen[1].time >= Duration::from_millis(500));
}

#[test]
fn an_interrupted_run_resumes() {
    let mock = Mock::new("concurrency = 1\nretries = 1", |number, body| {
        if (2..4).contains(&number) { (500, "", json!({})) } else { echo(body) }
    });
    assert!(mock.failure(DESCRIBE).contains("a rerun resumes"));
    assert_eq!(mock.folder.json(&format!("{DESCRIBE} --dry-run"))["requests"], 2);
    mock.folder.text(DESCRIBE);
    assert_eq!((mock.folder.read("out.txt").lines().count(), mock.requests()), (4, 6));
}

#[test]
fn unusable_replies_are_reported_and_not_kept() {
    let mock = Mock::new("concurrency = 1", |number, body| match number {
        0 => said(" \n", "stop"),
        1 => said("The buffer is", "length"),
        2 => (200, "", json!({ "choices": [{ "message": { "content": null, "refusal": "No." } }] })),
        3 => said("I’m sorry, but I can’t help with that.", "stop"),
        _ => echo(body),
    });
    mock.write_states(5);
    let errors = mock.failure(DESCRIBE);
    for cause in [
        "row 0: the reply was empty",
        "row 1: the reply was cut off",
        "row 2: the model refused: No.",
        "row 3: the model refused",
    ] {
        assert!(errors.contains(cause), "{errors}");
    }
    mock.folder.text(DESCRIBE);
    assert_eq!(mock.requests(), 9);
}

#[test]
fn hopeless_runs_stop_early() {
    for (reply, most, message) in [
        (said("cut", "length"), 8, "cut off"),
        ((404, "", json!({ "error": { "message": "no such model" } })), 1, "no such model"),
        ((429, "Retry-After: 86400", json!({})), 1, "asks to wait 86400 s"),
        ((307, "Location: /elsewhere", json!({})), 1, "307"),
    ] {
        let mock = Mock::new("concurrency = 1", move |_, _| reply.clone());
        mock.write_states(100);
        assert!(mock.failure(DESCRIBE).contains(message) && mock.requests() == most, "{message}");
    }
}

#[test]
fn the_key_is_sent_but_never_shown_or_saved() {
    let mock = Mock::new("key_env = \"TEST_KEY\"\nconcurrency = 1", |number, _| match number {
        0 => said(&format!("Your key is {KEY}"), "stop"),
        _ => (401, "", json!({ "error": { "message": format!("Incorrect key {KEY}") } })),
    });
    assert!(mock.failure(DESCRIBE).contains("Incorrect key [key]"));
    assert_eq!(mock.seen.lock().unwrap()[0].authorization, Some(format!("Bearer {KEY}")));
    let entries: Vec<_> = glob::glob(mock.folder.path().join("cache/**/*.json").to_str().unwrap()).unwrap().collect();
    assert_eq!(std::fs::read_to_string(entries[0].as_ref().unwrap()).unwrap(), "\"Your key is [key]\"");

    // A dry run, so that a failing guard could send nothing.
    for (keys, message) in [
        (format!("api_key = \"{KEY}\""), "belongs in an environment variable"),
        (format!("key_env = \"{KEY}\""), "line 5: key_env is not a name"),
        (format!("url = \"http://user:{KEY}@127.0.0.1/v1\""), "a login or a query"),
        ("url = \"http://api.invalid/v1\"\nkey_env = \"TEST_KEY\"".into(), "must be https"),
        (String::new(), "there is no default host"),
    ] {
        mock.folder
            .write("bad.toml", format!("[describe]\nstates = \"states.csv\"\nprompt = \"prompt.j2\"\n[chat]\n{keys}"));
        let (status, _, errors) = mock.folder.run("text describe bad.toml --dry-run");
        assert!(status == 2 && errors.contains(message) && !errors.contains(KEY), "{errors}");
    }
}

#[test]
fn a_template_alone_describes_states_and_leaves_their_text_as_it_is() {
    let folder = Folder::new();
    folder.write("config.toml", "[describe]\nstates = \"states.csv\"\ntemplate = \"t.j2\"\n");
    folder.write("states.csv", "note;buffer (s);history\n{{ 7 * 7 }} <b>;0,1;[1, 2.5]\nok;12;[3, 4]\n");
    folder.write("t.j2", "\u{feff}{{ note }}: {{ row['buffer (s)'] }} s,\r\n{{ 'low' if row['buffer (s)'] < 5 else 'fine' }} {{ history | max }}\r\n");
    folder.text("text describe config.toml --out out.jsonl");
    assert_eq!(
        folder.read("out.jsonl"),
        "{\"text\":\"{{ 7 * 7 }} <b>: 0.1 s,\\nlow 2.5\"}\n{\"text\":\"ok: 12 s,\\nfine 4\"}\n"
    );
    folder.write("t.j2", "{{ link }} {{ rate }}");
    folder.write("states.csv", "link,rate\nwifi,low\n");
    folder.text(DESCRIBE);
    assert_eq!(folder.read("out.txt"), "wifi low\n");
    folder.write("states.csv", "link;rate\nwifi;0,5\ncable;7,5\nfibre;1.853\n");
    folder.assert_refused(DESCRIBE, "line 4, column \"rate\"");
    folder.write("t.j2", "{{ flow }} {{ 'up' if up else 'down' }} {{ 'lossy' if loss > 5 }}");
    folder.write("states.csv", "flow,up,loss\n007,True,6\n1e3,FALSE,0.1\n");
    folder.text(DESCRIBE);
    assert_eq!(folder.read("out.txt"), "007 up lossy\n1e3 down\n");
    folder.write("states.csv", "flow,up,loss\na,True,6\nb,True,NaN\n");
    folder.assert_refused(DESCRIBE, "for row 1 (counting from 0), which has a value in flow, up");
    folder.write("states.csv", "flow,up,loss\na,True,0.1%\n");
    folder.assert_refused(DESCRIBE, "compares `loss` with a number, but row 0 (counting from 0) has the text \"0.1%\"");
    folder.write("states.csv", "buffer\n1.5\n");
    folder.write("t.j2", "Fine.\n{{ bufer }}");
    folder.assert_refused(DESCRIBE, "t.j2: line 2: undefined value");
}

#[test]
fn concepts_are_proposed_merged_and_cleared_of_duplicates() {
    let mock = Mock::new("max_characters = 40", |_, body| match body.get("input") {
        Some(_) => letter_counts(body),
        None if prompt(body).contains("summarise") => said("A summary.", "stop"),
        None => said("Here you go:\n1. **B**: bb\n2. A: aaaa b\n3. C: cc b", "stop"),
    });
    mock.folder.write("survey.txt", "Streaming is hard. ".repeat(3));
    assert_eq!(mock.folder.json("text concepts config.toml --dry-run")["requests"], 3);
    let found = mock.folder.json("text concepts config.toml --out out.txt --backend cpu");
    assert_eq!((mock.folder.read("out.txt").as_str(), mock.requests()), ("aaa\nB: bb\nC: cc b\n", 4));
    assert_eq!(found["dropped"][0]["like"], "aaa");
}

#[test]
fn run_and_train_take_texts_through_an_endpoint() {
    let mock = Mock::new("max_characters = 16", |_, body| letter_counts(body));
    let (folder, text) = (&mock.folder, |row: usize| {
        format!("{} {} {}", "a".repeat(1 + row % 5), "b".repeat(row % 3), "c".repeat(row % 4))
    });
    folder.write("texts.txt", (0..60).map(|row| text(row) + "\n").collect::<String>());
    folder.write("own.csv", "name,description\nA,a\nB,b\n");
    // The three counts are independent, with variances of 2, 2/3 and 5/4.
    let report = folder.json("run config.toml --texts texts.txt --concept-texts own.csv --backend cpu");
    assert!((report["kappa"].as_f64().unwrap() - (8.0 / 3.0) / (8.0 / 3.0 + 1.25)).abs() < 1e-6, "{report}");
    assert!(report["concept_names"] == json!(["A", "B"]) && report["missing"][0]["high"][0]["text"].is_string());

    folder.text("text embed texts.txt --config config.toml --out h.npy --backend cpu");
    folder.write("y.txt", (0..60).map(|row| if row % 3 > 0 { "some b\n" } else { "no b\n" }).collect::<String>());
    let keys = "[explainer]\nembeddings = \"h.npy\"\nactions = \"y.txt\"\ndescriptions = \"texts.txt\"\nconcept_texts = \"own.csv\"";
    folder.write("config.toml", folder.read("config.toml") + keys);
    assert!(folder.json("explainer train config.toml --out model --backend cpu")["fidelity"].as_f64() > Some(0.75));
    assert_eq!(mock.requests(), 3);

    folder.write("long.txt", "aaaaaaaaaaaa aaaaaaaaaaaa aaaaaaaaaaaa dddddddddddd");
    folder.text("text embed long.txt --config config.toml --out long.npy --backend cpu");
    let bytes = std::fs::read(folder.path().join("long.npy")).unwrap();
    assert!(f32::from_le_bytes(*bytes.last_chunk().unwrap()) > 2.0, "the end of a long text counts");
}
