//! Requests that cost money: few at a time, repeated with care, and never paid for twice.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::cache::Cache;
use super::endpoint::{Endpoint, http};
use crate::progress::{ProgressReporter, Stage};
use crate::report::printable;
use crate::{Error, Progress, Result};

/// A longer Retry-After ends the run, which can be resumed later.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Once this many replies are unusable, and most are, the rest are not paid for.
const HOPELESS: usize = 8;

/// A connection to an OpenAI-compatible API.
pub struct Client {
    pub(super) endpoint: Endpoint,
    pub(super) base: String,
    key: Option<String>,
    agent: ureq::Agent,
    pub(super) reporter: ProgressReporter,
    /// No thread sends before this.
    resume: Mutex<Instant>,
    has_answered: AtomicBool,
}

/// What a job would cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The requests that would be sent.
    pub requests: usize,
    /// The characters of text in them.
    pub characters: usize,
    /// The distinct texts whose replies are in the cache.
    pub cached: usize,
}

/// One kind of request, which carries one or more texts.
pub(super) trait Service: Sync {
    type Reply: Serialize + DeserializeOwned + Send;
    const PATH: &'static str;
    const STAGE: &'static str;
    const TEXTS_PER_REQUEST: usize;

    fn fields(texts: &[&str]) -> Value;

    /// A reply for each text, or what is wrong with the answer.
    fn replies(answer: Value, texts: usize) -> Result<Vec<Self::Reply>, String>;
}

enum Fault {
    /// May pass, after the wait that the server asked for.
    Passing(String, Option<Duration>),
    /// About this request alone.
    Own(String),
    Fatal(Error),
}

/// What the threads of one job share.
struct Job<'a> {
    url: String,
    stage: Stage<'a>,
    fatal: OnceLock<Error>,
}

impl Client {
    /// Checks the settings. Nothing is sent, and a missing key shows only when something is.
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        endpoint.validate()?;
        let (base, is_local) = endpoint.base()?;
        // A redirect would send the user's texts to a host that they did not name.
        let config = http().max_redirects(0).timeout_global(Some(Duration::from_secs_f64(endpoint.timeout)));
        Ok(Self {
            key: endpoint.key().ok().flatten(),
            agent: if is_local { config.proxy(None) } else { config }.build().into(),
            endpoint: endpoint.clone(),
            base,
            reporter: ProgressReporter::default(),
            resume: Mutex::new(Instant::now()),
            has_answered: AtomicBool::new(false),
        })
    }

    /// As [`Engine::on_progress`](crate::Engine::on_progress).
    pub fn on_progress(&mut self, callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static) {
        self.reporter = ProgressReporter(Some(Arc::new(callback)));
    }

    pub(super) fn cache<S: Service>(&self) -> Result<Cache> {
        let mut context = json!([self.base, S::PATH, self.endpoint.model, self.endpoint.parameters]);
        context.sort_all_objects();
        Ok(Cache { folder: self.endpoint.cache_folder()?.join("replies"), context: context.to_string() })
    }

    /// The cost of these texts, and the distinct ones that have no reply yet.
    pub(super) fn plan_for<'t, S: Service>(&self, texts: &[&'t str]) -> Result<(Plan, Vec<&'t str>)> {
        let (cache, mut seen) = (self.cache::<S>()?, HashSet::new());
        let missing: Vec<&str> =
            texts.iter().copied().filter(|text| seen.insert(*text) && cache.get::<S::Reply>(text).is_none()).collect();
        let characters = missing.iter().map(|text| text.chars().count()).sum();
        Ok((
            Plan {
                requests: missing.len().div_ceil(S::TEXTS_PER_REQUEST),
                characters,
                cached: seen.len() - missing.len(),
            },
            missing,
        ))
    }

    /// A reply to each text. `place` says where the text at a position comes from.
    pub(super) fn ask<S: Service>(&self, texts: &[&str], place: impl Fn(usize) -> String) -> Result<Vec<S::Reply>> {
        let (cache, (_, missing)) = (self.cache::<S>()?, self.plan_for::<S>(texts)?);
        let job = Job {
            url: format!("{}/{}", self.base, S::PATH),
            stage: self.reporter.stage(S::STAGE, missing.len()),
            fatal: OnceLock::new(),
        };
        if !missing.is_empty() {
            self.endpoint.key()?;
            cache.prepare()?;
        }
        let mut faults = self.send_all::<S>(&job, &cache, &missing);
        if let Some(error) = job.fatal.into_inner() {
            return Err(error);
        }
        faults.sort();
        let describe = |(missing_at, cause): &(usize, String)| {
            format!("\n  {}: {cause}", place(texts.iter().position(|text| *text == missing[*missing_at]).unwrap_or(0)))
        };
        let listed: String = faults.iter().take(HOPELESS).map(describe).collect();
        let cause = format!(
            "{} of the replies could not be used. The good ones are cached, and a rerun asks only for the rest.{listed}",
            faults.len()
        );
        texts.iter().map(|text| cache.get(text)).collect::<Option<_>>().ok_or(Error::Request { url: job.url, cause })
    }

    /// Caches each good reply as it comes. Returns the causes of the others, by the position of their first text.
    fn send_all<S: Service>(&self, job: &Job<'_>, cache: &Cache, texts: &[&str]) -> Vec<(usize, String)> {
        let (next, good, bad) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            let mut faults = Vec::new();
            while job.fatal.get().is_none()
                && bad.load(Relaxed) < HOPELESS.max(good.load(Relaxed))
                && let first = next.fetch_add(S::TEXTS_PER_REQUEST, Relaxed)
                && first < texts.len()
            {
                let texts = &texts[first..texts.len().min(first + S::TEXTS_PER_REQUEST)];
                let outcome = match self
                    .send(job, S::fields(texts))
                    .and_then(|answer| S::replies(answer, texts.len()).map_err(Fault::Own))
                {
                    Ok(replies) => {
                        good.fetch_add(1, Relaxed);
                        texts.iter().zip(&replies).try_for_each(|(text, reply)| cache.put(text, reply))
                    }
                    Err(Fault::Own(cause)) => {
                        bad.fetch_add(1, Relaxed);
                        faults.push((first, printable(&cause)));
                        Ok(())
                    }
                    Err(Fault::Passing(cause, _)) => {
                        Err(job.fault(cause + "; replies so far are cached, so a rerun resumes"))
                    }
                    Err(Fault::Fatal(error)) => Err(error),
                };
                if let Err(error) = outcome.and_then(|()| job.stage.advance(texts.len())) {
                    job.fatal.get_or_init(|| error);
                }
            }
            faults
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..self.endpoint.concurrency.min(texts.len())).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    fn send(&self, job: &Job<'_>, fields: Value) -> Result<Value, Fault> {
        let mut body = self.endpoint.parameters.clone();
        body.extend(self.endpoint.model.iter().map(|model| ("model".into(), json!(model))));
        body.extend(fields.as_object().cloned().unwrap_or_default());
        let (body, resume) =
            (Value::Object(body).to_string(), || self.resume.lock().unwrap_or_else(PoisonError::into_inner));
        let mut attempt = 0;
        loop {
            while let Some(left) = { resume().checked_duration_since(Instant::now()) } {
                job.fatal.get().cloned().map_or_else(|| job.stage.advance(0), Err).map_err(Fault::Fatal)?;
                std::thread::sleep(left.min(Duration::from_millis(100)));
            }
            match self.attempt(job, &body) {
                Err(Fault::Passing(cause, Some(asked))) if asked > LONGEST_WAIT => {
                    return Err(Fault::Passing(format!("{cause}; it asks to wait {} s", asked.as_secs()), None));
                }
                Err(Fault::Passing(_, asked)) if attempt < self.endpoint.retries => {
                    // The jitter keeps separate runs from coming back in step.
                    let jitter = 1.0 + (RandomState::new().hash_one(attempt) % 256) as f64 / 512.0;
                    let wait =
                        asked.unwrap_or_default().max(Duration::from_millis(250 << attempt.min(7)).mul_f64(jitter));
                    let mut resume = resume();
                    *resume = (*resume).max(Instant::now() + wait);
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn attempt(&self, job: &Job<'_>, body: &str) -> Result<Value, Fault> {
        let mut request = self.agent.post(&job.url).content_type("application/json");
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let transport = |error: ureq::Error| {
            let is_passing = match &error {
                ureq::Error::Io(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ConnectionReset
                            | ErrorKind::UnexpectedEof
                            | ErrorKind::BrokenPipe
                            | ErrorKind::ConnectionAborted
                    ) =>
                {
                    true
                }
                ureq::Error::Timeout(_) => true,
                // A server that was never there is a wrong URL.
                _ => self.has_answered.load(Relaxed),
            };
            if is_passing {
                Fault::Passing(error.to_string(), None)
            } else {
                Fault::Fatal(job.fault(error.to_string()))
            }
        };
        let mut response = request.send(body).map_err(transport)?;
        self.has_answered.store(true, Relaxed);
        let bytes = response.body_mut().with_config().limit(1 << 26).read_to_vec().map_err(transport)?;
        // Writing JSON again undoes any escapes that would hide an echoed key.
        let text = serde_json::from_slice::<Value>(&bytes)
            .map_or_else(|_| String::from_utf8_lossy(&bytes).into(), |json| json.to_string());
        let text = self.key.iter().filter(|key| key.len() >= 8).fold(text, |text, key| text.replace(key, "[key]"));
        let answer: Value = serde_json::from_str(&text).unwrap_or_default();
        let message = answer["error"]["message"].as_str().or(answer["error"].as_str()).unwrap_or(&text);
        let cause =
            format!("{}: {}", response.status(), printable(message).chars().take(300).collect::<String>().trim());
        match response.status().as_u16() {
            200..300 if answer.is_object() && answer["error"].is_null() => Ok(answer),
            200..300 | 400 | 413 | 422 => Err(Fault::Own(cause)),
            429 if answer["error"]["code"] == "insufficient_quota" => Err(Fault::Fatal(job.fault(cause))),
            408 | 409 | 429 | 500 | 502.. => Err(Fault::Passing(cause, retry_after(response.headers()))),
            401 | 403 => {
                Err(Fault::Fatal(job.fault(format!("{cause} (`key_env` names the variable that holds the key)"))))
            }
            _ => Err(Fault::Fatal(job.fault(cause))),
        }
    }
}

impl Job<'_> {
    fn fault(&self, cause: String) -> Error {
        Error::Request { url: self.url.clone(), cause }
    }
}

/// The header holds seconds or a date.
fn retry_after(headers: &ureq::http::HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}
