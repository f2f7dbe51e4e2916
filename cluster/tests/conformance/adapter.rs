//! A client's adapter, as a process that takes calls and gives their outcomes, one JSON object a line.
//! `cluster/clients/README.md` lists the calls. The benchmark of the clients uses this too.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients");
const SERVER: &str = env!("CARGO_BIN_EXE_barelog-server");
/// Only a failing test waits so long.
const TIMEOUT: Duration = Duration::from_secs(90);

type Waiting = Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>;

pub(crate) struct Adapter {
    #[allow(dead_code, reason = "the benchmark reads its memory")]
    pub(crate) process: Child,
    calls: mpsc::UnboundedSender<String>,
    waiting: Waiting,
    last_id: AtomicU64,
}

/// A call that has been made. Awaiting it gives its outcome.
pub(crate) struct Call {
    id: u64,
    outcome: BoxFuture<'static, Outcome>,
}

/// Every number in it is a string, whichever the adapter has written.
#[derive(Clone, Debug)]
pub(crate) struct Outcome(Value);

impl Adapter {
    /// `environment` is added to this process's own.
    pub(crate) fn start(language: &str, environment: &[(&str, String)]) -> Self {
        let program = match language {
            "rust" => Path::new(SERVER).with_file_name("examples/adapter"),
            _ => Path::new(CLIENTS).join(language).join("adapter"),
        };
        let mut command = Command::new(&program);
        command.envs(environment.iter().cloned()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap_or_else(|error| {
            panic!(
                "{program:?} cannot run: {error}; cluster/clients/README.md says how to build it"
            )
        });
        let (mut input, output) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        let ((calls, mut lines), waiting) =
            (mpsc::unbounded_channel::<String>(), Waiting::default());
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && input.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let (mut lines, for_reader) = (BufReader::new(output).lines(), Arc::clone(&waiting));
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                let answer: Value =
                    serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line:?} is not JSON"));
                let waiter = for_reader.lock().unwrap().remove(&answer["id"].as_u64().unwrap());
                drop(waiter.expect("a call is answered once").send(answer));
            }
            for_reader.lock().unwrap().clear();
        });
        Self { process, calls, waiting, last_id: AtomicU64::new(0) }
    }

    /// It is made at once. Unless the arguments name a partition, it is for `p`.
    pub(crate) fn call(&self, operation: &str, mut arguments: Value) -> Call {
        let (id, (waiter, answer)) =
            (self.last_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        (arguments["id"], arguments["op"]) = (id.into(), operation.into());
        arguments.as_object_mut().unwrap().entry("partition").or_insert("p".into());
        self.waiting.lock().unwrap().insert(id, waiter);
        drop(self.calls.send(format!("{arguments}\n")));
        let outcome = async move {
            match tokio::time::timeout(TIMEOUT, answer).await {
                Ok(Ok(answer)) => Outcome(with_strings(answer)),
                Ok(Err(_)) => panic!("the adapter has ended during {arguments:.200}"),
                Err(_) => panic!("{arguments:.200} has not ended"),
            }
        };
        Call { id, outcome: outcome.boxed() }
    }

    pub(crate) async fn cancel(&self, call: Call) -> Outcome {
        self.call("cancel", json!({ "call": call.id })).await.ok();
        call.await
    }
}

impl Future for Call {
    type Output = Outcome;

    fn poll(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Outcome> {
        self.outcome.poll_unpin(context)
    }
}

impl Outcome {
    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert!(self.0["error"].is_null(), "{:.1000}", self.0.to_string());
        self.0["ok"].clone()
    }

    /// Checks that it is a success with this value.
    #[track_caller]
    pub(crate) fn is(&self, expected: Value) {
        assert_eq!(self.ok(), with_strings(expected));
    }

    /// `None` for a success.
    pub(crate) fn is_unknown(&self) -> Option<bool> {
        self.0["error"]["unknown"].as_bool()
    }

    /// Checks that it is this error, and has changed nothing. Returns the error.
    #[track_caller]
    pub(crate) fn not_stored(&self, kind: &str) -> Value {
        assert!(
            self.0["error"]["kind"] == kind && self.is_unknown() == Some(false),
            "not {kind}: {}",
            self.0
        );
        assert!(
            self.0["error"]["message"].as_str().is_some_and(|text| !text.is_empty()),
            "{}",
            self.0
        );
        self.0["error"].clone()
    }

    /// Checks that it is an error whose outcome is unknown. Returns its kind.
    #[track_caller]
    pub(crate) fn unknown(&self) -> Value {
        assert_eq!(self.is_unknown(), Some(true), "{}", self.0);
        self.0["error"]["kind"].clone()
    }
}

/// The number in a string of an outcome.
#[track_caller]
pub(crate) fn number(value: &Value) -> u64 {
    value
        .as_str()
        .and_then(|text| text.parse().ok())
        .unwrap_or_else(|| panic!("{value} is no number"))
}

pub(crate) fn with_strings(value: Value) -> Value {
    match value {
        Value::Number(number) => number.to_string().into(),
        Value::Array(items) => items.into_iter().map(with_strings).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, field)| (name, with_strings(field))).collect()
        }
        other => other,
    }
}
