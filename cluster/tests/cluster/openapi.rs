//! The OpenAPI description against a running server, with schemathesis.

use tokio::process::Command;

use crate::rig::Plan;

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/python");
const HOOKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/openapi_hooks.py");
const TOKEN: &str = "a-token-for-the-tests";

#[tokio::test]
#[ignore = "needs Python, and installs schemathesis"]
async fn every_answer_is_as_the_openapi_description_says() {
    let cluster =
        Plan { nodes: 1, token: Some(TOKEN), flags: &["--replicas=1"], ..Plan::default() }
            .start()
            .await;
    cluster.http(1).append("orders", "first").served().await.ok();
    let config = cluster.site.file("schemathesis.toml", "[parameters]\n\"query.wait_ms\" = 0\n");

    let mut command = Command::new(PYTHON);
    command.args([
        "-m",
        "schemathesis.cli",
        "--config-file",
        &config,
        "run",
        "--seed=1",
        "--max-examples=10",
        "--continue-on-failure",
    ]);
    command.args([
        "--phases=coverage,fuzzing",
        "--header",
        &format!("Authorization: Bearer {TOKEN}"),
    ]);
    // The server would dial whatever address it made up.
    command.arg("--exclude-operation-id=add_member");
    // No schema can say that two parameters go together, or exclude each other.
    command.arg("--exclude-checks=positive_data_acceptance");
    command.arg(format!("http://{}/openapi.json", cluster.node(1).address));
    let output = command
        .env("SCHEMATHESIS_HOOKS", HOOKS)
        .current_dir(cluster.site.path(""))
        .output()
        .await
        .unwrap();

    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("Tested: 29"), "{said}");
}
