//! Tokens, TLS, strangers, and listening beyond loopback.

use barelog_client::{Client, ErrorKind};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::rig::{Caller, Cluster, NodeId, Plan, Process, Site, until};

const TOKEN: &str = "the-right-token-of-callers";
const WRONG: &str = "the-wrong-token-of-callers";

#[tokio::test]
async fn without_the_token_nothing_but_the_health_check_is_served() {
    let cluster = Plan { nodes: 1, token: Some(TOKEN), ..Plan::default() }.start().await;
    cluster.http(1).append("orders", "first").await.ok();
    let paths = cluster.http(1).get("/openapi.json").await.ok()["paths"].take();

    for token in [None, Some(WRONG), Some(&TOKEN[..20]), Some(&format!("{TOKEN}+")), Some("")] {
        let stranger = Caller { token: token.map(Into::into), ..cluster.http(1) };
        for (path, methods) in paths.as_object().unwrap().iter().filter(|it| it.0 != "/health") {
            let path = path.replace("{name}", "orders").replace(['{', '}'], "");
            for method in methods.as_object().unwrap().keys() {
                let answer = stranger.request(&method.to_uppercase(), &path).await;
                answer.refused_saying("unauthorized", "Authorization: Bearer");
                assert_eq!(answer.headers["www-authenticate"], "Bearer");
            }
        }
        stranger.get("/health").await.ok();
    }

    let client = cluster.client_of([cluster.node(1).address], cluster.options().token(WRONG));
    let error = client.partition("orders").unwrap().append("no").await.unwrap_err();
    assert_eq!((error.kind(), error.is_unknown()), (ErrorKind::Unauthorized, false));
    assert_eq!(cluster.records("orders").await, ["first"]);
    assert!(!cluster.node(1).log().contains("-token-of-"));
}

#[tokio::test]
async fn a_node_that_has_only_the_callers_token_is_no_peer() {
    let cluster = Plan { token: Some(TOKEN), ..Plan::default() }.prepare();
    let peers = cluster.site.file("peers", "the-token-of-the-peers\n");
    cluster.initial_nodes().for_each(|id| cluster.node(id).set_flag("--peer-token-file", &peers));
    cluster.launch().await;
    cluster.healthy().await;
    cluster.http(1).delete("/v1/members/3").await.refused_saying("unauthorized", "peers' token");
    for change in ["add @ 3", "replicas @ 3"] {
        let mut command = cluster.command(&format!("cluster {change}"));
        let output = command.env("BARELOG_TOKEN", "the-token-of-the-peers").output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    cluster.node(3).set_flag("--peer-token-file", &cluster.site.file("callers", TOKEN));
    cluster.node(3).restart().await;

    cluster.node(3).logs("it refuses this node's token").await;
    cluster.node(1).logs("it refuses this node's token").await;
    cluster.client().partition("orders").unwrap().append("a secret").await.unwrap();
    assert!(cluster.http(3).append("orders", "no").await.is_not_stored());
    assert!(!cluster.node(3).has_written("a secret"));
}

#[tokio::test]
async fn nothing_is_exchanged_with_a_node_of_another_cluster() {
    let (ours, theirs) = tokio::join!(Cluster::of(3), Cluster::of(3));
    for (cluster, record) in [(&ours, "our record"), (&theirs, "their record")] {
        cluster.client().partition("orders").unwrap().append(record).await.unwrap();
        cluster.applies(3, "orders", 0..1).await;
        cluster.node(3).stop().await;
    }

    std::fs::copy(&theirs.node(3).store, &ours.node(3).store).unwrap();
    ours.node(3).start().await;

    ours.node(1).logs("belongs to another cluster").await;
    ours.node(3).logs("belongs to another cluster").await;
    ours.http(3).append("orders", "no").await.refused("not_primary");
    let address = format!(r#"{{"address": "{}"}}"#, ours.node(3).address);
    ours.http(1).put("/v1/members/3", address).await.refused_saying("conflict", "another cluster");
    ours.http(1).append("orders", "our next").served().await.ok();
    assert_eq!(ours.records("orders").await, ["our record", "our next"]);
    assert!(!ours.node(3).has_written("our next") && !ours.node(1).has_written("their record"));
}

#[tokio::test]
async fn a_server_without_a_token_serves_no_web_page() {
    let cluster = Cluster::of(1).await;
    let append = || cluster.http(1).append("orders", "<html>");

    append().header("origin", "https://page.example").await.refused("forbidden");
    append().header("host", "page.example:7401").await.refused("forbidden");

    assert_eq!(append().header("host", "localhost:7401").await.offset(), 0);
    let record = cluster.http(1).get("/v1/partitions/orders/records/0").await;
    assert_eq!(record.headers["content-type"], "application/octet-stream");
    assert_eq!(record.headers["x-content-type-options"], "nosniff");
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// The files of a certificate for the host, and of its key.
    fn certify(&self, site: &Site, id: NodeId, host: String) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host]).unwrap().signed_by(&key, &self.0).unwrap();
        let pems = [("pem", certificate.pem()), ("key", key.serialize_pem())];
        pems.map(|(kind, pem)| site.file(&format!("{id}.{kind}"), pem))
    }
}

#[tokio::test]
async fn with_tls_callers_and_peers_check_each_nodes_certificate() {
    let cluster = Plan { token: Some(TOKEN), ..Plan::default() }.prepare();
    let (site, authority, other) = (&cluster.site, Authority::new(), Authority::new());
    let (host, ca) = (site.address(1).ip().to_string(), site.file("ca.pem", authority.0.pem()));
    for id in cluster.initial_nodes() {
        let [certificate, key] = authority.certify(site, id, host.clone());
        for (flag, file) in [("--tls-cert", &certificate), ("--tls-key", &key), ("--tls-ca", &ca)] {
            cluster.node(id).set_flag(flag, file);
        }
    }
    cluster.launch().await;
    let roster = format!("https://{},{}", site.address(1), site.address(2));
    let trusting = |authority: &Authority| {
        let client = Client::new(&roster, cluster.options().ca(authority.0.pem())).unwrap();
        client.partition("orders").unwrap()
    };

    assert_eq!(trusting(&authority).append("first").await.unwrap(), 0);
    until("node 3 has it", async || cluster.node(3).has_written("first")).await;
    assert_eq!(trusting(&other).append("no").await.unwrap_err().kind(), ErrorKind::Tls);
    assert!(cluster.http(1).append("orders", "in clear text").send().await.is_err());

    let impostors =
        [(&other, host, "invalid peer certificate"), (&authority, "b.example".into(), "b.example")];
    for (issuer, host, complaint) in impostors {
        issuer.certify(site, 3, host);
        cluster.node(3).restart().await;
        cluster.node(1).logs(complaint).await;
    }
    assert_eq!(trusting(&authority).append("a secret").await.unwrap(), 1);
    assert!(!cluster.node(3).has_written("a secret"));

    authority.certify(site, 3, site.address(3).ip().to_string());
    cluster.node(3).signal(rustix::process::Signal::HUP);
    until("its new certificate is in use", async || cluster.node(3).has_written("a secret")).await;
}

#[tokio::test]
async fn listening_beyond_loopback_needs_a_token_and_tls_or_the_word_insecure() {
    let site = Site::new();
    let [certificate, key] = Authority::new().certify(&site, 1, "a.example".into());
    let (token, tls) = (site.file("token", TOKEN), ["--tls-cert", &certificate, "--tls-key", &key]);
    // A server that is allowed to listen ends at this store, before it accepts anybody.
    let store = site.file("not a store", "text");
    let start = async |flags: &[&str]| {
        let (status, said) =
            Process::run(&site, &[&[&store, "--listen=0.0.0.0:0"], flags].concat()).await;
        assert_eq!(status, Some(1), "{said}");
        said
    };

    for flags in [&[][..], &["--token-file", &token], &tls, &["--peer-token-file", &token]] {
        assert!(start(flags).await.contains("is not a loopback address"), "{flags:?}");
    }
    for flags in [&["--insecure"][..], &[&["--token-file", &token], &tls[..]].concat()] {
        assert!(start(flags).await.contains(&store), "{flags:?}");
    }
    let short = site.file("short", "secret");
    assert!(start(&["--insecure", "--token-file", &short]).await.contains("at least 16"));
}
