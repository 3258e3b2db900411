//! Which model to use, and how to reach it.

use std::net::IpAddr;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::{Error, Result};

/// A model. These are the keys of a config's `[embedding]` and `[chat]` tables.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Endpoint {
    /// The base of an OpenAI-compatible API, such as `http://127.0.0.1:8080/v1`. Without one, embeddings are local.
    pub url: Option<String>,
    /// The API's name for the model. For local embeddings, a name on the Hugging Face hub, or a folder.
    pub model: Option<String>,
    /// The environment variable that holds the API key. Without one, no key is sent.
    pub key_env: Option<String>,
    /// Further fields of each request, such as `temperature`.
    pub parameters: Map<String, Value>,
    /// The most requests in flight.
    pub concurrency: usize,
    /// How often a request is repeated after a fault that may pass.
    pub retries: u32,
    /// Seconds to wait for one reply.
    pub timeout: f64,
    /// Longer texts and surveys go in pieces. By default 1,500 for embeddings, and 12,000 for chat.
    pub max_characters: Option<usize>,
    /// Where replies and downloaded models are kept. By default `$CCGPU_CACHE`, or `ccgpu` in the user's cache folder.
    pub cache: Option<PathBuf>,
}

impl Default for Endpoint {
    fn default() -> Self {
        let (url, model, key_env, parameters, max_characters, cache) = Default::default();
        Self { url, model, key_env, parameters, concurrency: 4, retries: 6, timeout: 300.0, max_characters, cache }
    }
}

impl Endpoint {
    pub(crate) fn validate(&self) -> Result<()> {
        if self.url.is_some() {
            self.base()?;
        }
        // People paste the key itself into `key_env`, so its value is never repeated.
        if self
            .key_env
            .iter()
            .flat_map(|name| name.chars())
            .any(|letter| !letter.is_ascii_alphanumeric() && letter != '_')
        {
            Err(Error::bad_option("key_env", "not a name", "that of the environment variable that holds the key"))
        } else if !(1..=256).contains(&self.concurrency) {
            Err(Error::bad_option("concurrency", self.concurrency, "from 1 to 256"))
        } else if self.retries > 20 {
            Err(Error::bad_option("retries", self.retries, "at most 20"))
        } else if !(0.01..=86_400.0).contains(&self.timeout) {
            Err(Error::bad_option("timeout", self.timeout, "from 0.01 to 86400 seconds"))
        } else if let Some(most) = self.max_characters.filter(|&most| most < 16) {
            Err(Error::bad_option("max_characters", most, "at least 16"))
        } else if let Some(key) =
            ["model", "messages", "input", "stream"].iter().find(|key| self.parameters.contains_key(**key))
        {
            Err(Error::bad_option("parameters", format!("a table with `{key}`"), "free of the fields that ccgpu sets"))
        } else {
            Ok(())
        }
    }

    /// The URL without a final slash, and whether it names this machine.
    pub(super) fn base(&self) -> Result<(String, bool)> {
        let expected = "the base of an OpenAI-compatible API, such as \"http://127.0.0.1:8080/v1\"";
        let url = self.url.as_deref().ok_or_else(|| Error::bad_option("url", "missing", expected))?.trim();
        // URLs show in messages, so one that may hold a secret is not repeated.
        if url.contains(['@', '?', '#']) {
            return Err(Error::bad_option(
                "url",
                "one with a login or a query",
                "free of those; a key goes by `key_env`",
            ));
        }
        let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let host =
            uri.as_ref().and_then(Uri::host).ok_or_else(|| Error::bad_option("url", format!("{url:?}"), expected))?;
        let is_local = host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if self.key_env.is_some() && !is_local && uri.as_ref().and_then(Uri::scheme_str) != Some("https") {
            return Err(Error::bad_option("url", format!("{url:?}"), "https, since a key is sent to it"));
        }
        let base = url.trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/embeddings");
        Ok((base.into(), is_local))
    }

    pub(super) fn key(&self) -> Result<Option<String>> {
        let read = |name: &String| {
            let key = std::env::var(name).ok().map(|key| key.trim().to_owned());
            let fault =
                || Error::bad_option("key_env", "a variable without a usable key", "the name of one that is set");
            key.filter(|key| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic())).ok_or_else(fault)
        };
        self.key_env.as_ref().map(read).transpose()
    }

    pub(super) fn cache_folder(&self) -> Result<PathBuf> {
        let folder = self.cache.clone().or_else(crate::output::get_cache_directory);
        folder.ok_or_else(|| Error::bad_option("cache", "missing", "a folder, since this user has no cache folder"))
    }
}

/// Settings that trust the system's certificates, and leave error statuses to the caller.
pub(super) fn http() -> ureq::config::ConfigBuilder<ureq::typestate::AgentScope> {
    ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .http_status_as_error(false)
        .timeout_connect(Some(std::time::Duration::from_secs(30)))
        .user_agent(concat!("ccgpu/", env!("CARGO_PKG_VERSION")))
}
