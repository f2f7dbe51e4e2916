//! A DEVICE that is a server, or a cluster's roster.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use barelog_client::{Client, Error, ErrorKind, Listed, Options, Partition};
use tokio::runtime::{Builder, Runtime};

use crate::target::Target;

const TOKEN: &str = "BARELOG_TOKEN";
const HEADING: &str = "With http://HOST:PORT[,HOST:PORT…] or https://… as DEVICE";
/// How long it takes to learn of a mistyped address.
const FIRST_CONTACT: Duration = Duration::from_secs(3);

/// The options of the commands that also work on a server.
#[derive(clap::Args)]
pub(crate) struct ServerOptions {
    /// A file with the cluster's token [default: the value of BARELOG_TOKEN]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    token_file: Option<PathBuf>,
    /// The certificates to trust, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    tls_ca: Option<PathBuf>,
    /// How long one request may take, with its retries [default: 30s, and 3s to reach any node]
    #[arg(long, value_name = "TIME", value_parser = timeout, help_heading = HEADING)]
    timeout: Option<Duration>,
}

/// A client, for code that blocks.
pub(crate) struct Remote {
    pub(crate) client: Client,
    roster: String,
    runtime: Runtime,
}

impl ServerOptions {
    /// Returns `None` for a local store.
    pub(crate) fn connect(&self, target: &Target) -> anyhow::Result<Option<Remote>> {
        if let Some(roster) = target.roster().filter(|_| target.has_local_options()) {
            bail!(
                "{roster}: --key-file and --wait are for a local store; a server has its own key"
            );
        }
        self.connect_for_backup(target)
    }

    /// The same, where a key is that of a backup.
    pub(crate) fn connect_for_backup(&self, target: &Target) -> anyhow::Result<Option<Remote>> {
        let Some(roster) = target.roster() else {
            ensure!(
                self.token_file.is_none() && self.tls_ca.is_none() && self.timeout.is_none(),
                "{}: --token-file, --tls-ca and --timeout are for a server; write it like \
                 http://HOST:PORT",
                target.name()
            );
            return Ok(None);
        };
        self.connect_to(roster).map(Some)
    }

    pub(crate) fn connect_to(&self, roster: &str) -> anyhow::Result<Remote> {
        let client = Client::new(roster, self.options()?)?;
        // A thread of its own answers the server while this one waits for input or output.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.context("cannot start a thread")?;
        let remote = Remote { client, roster: roster.into(), runtime };

        let patience = self.timeout.unwrap_or(FIRST_CONTACT);
        match remote.wait(remote.client.with_deadline(patience).ping()) {
            // A cluster that is there but not ready gets the whole timeout.
            Err(error) if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Busy) => {
                Err(remote.blame(error))
            }
            _ => Ok(remote),
        }
    }

    fn options(&self) -> anyhow::Result<Options> {
        let mut options = self.token()?.into_iter().fold(Options::default(), Options::token);
        if let Some(path) = &self.tls_ca {
            options = options.ca(fs::read(path).with_context(|| format!("cannot read {path:?}"))?);
        }
        Ok(self.timeout.into_iter().fold(options, Options::deadline))
    }

    fn token(&self) -> anyhow::Result<Option<String>> {
        if let Some(path) = &self.token_file {
            let text = fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
            ensure!(!text.trim().is_empty(), "{path:?} is empty; put the cluster's token in it");
            return Ok(Some(text.trim().into()));
        }
        let Some(value) = std::env::var_os(TOKEN) else { return Ok(None) };
        let Some(text) = value.to_str().map(str::trim) else { bail!("{TOKEN} is not UTF-8") };
        Ok((!text.is_empty()).then(|| text.into()))
    }
}

impl Remote {
    pub(crate) fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        self.runtime.block_on(call)
    }

    pub(crate) fn run<T>(&self, call: impl Future<Output = Result<T, Error>>) -> anyhow::Result<T> {
        self.wait(call).map_err(|error| self.blame(error))
    }

    /// All partitions, from every page of the list.
    pub(crate) fn list(&self) -> anyhow::Result<Vec<Listed>> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let page = self.run(self.client.list(after.as_deref()))?;
            all.extend(page.partitions);
            after = page.next;
            if after.is_none() {
                return Ok(all);
            }
        }
    }

    pub(crate) fn partition(&self, name: &str) -> anyhow::Result<Partition> {
        Ok(self.client.partition(name)?)
    }

    /// Puts the roster before an error, and after it a remedy for someone at a shell.
    pub(crate) fn blame(&self, error: Error) -> anyhow::Error {
        let remedy = match error.kind() {
            _ if error.is_unknown() => "; `barelog info` shows how things stand".into(),
            ErrorKind::NoPartition => "; `barelog info` lists those that exist".into(),
            ErrorKind::Trimmed { first_offset } => {
                format!("; use --from {first_offset}, or leave it out")
            }
            ErrorKind::Unauthorized => format!("; give the token with --token-file or {TOKEN}"),
            ErrorKind::Tls => "; --tls-ca names a CA of your own".into(),
            ErrorKind::Unreachable => "; check the addresses, and that the server runs".into(),
            _ => String::new(),
        };
        anyhow!("{}: {error}{remedy}", self.roster)
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or_else(|| "write it like 500ms, 10s or 2m".into())
}
