//! Rosters, tokens and TLS.

use barelog_client::{Client, ErrorKind, Options};

use crate::mock::Cluster;
use crate::{client, not_stored, patient};

#[test]
fn a_roster_is_a_scheme_and_hosts_with_ports() {
    for good in ["http://a:1", "HTTP://A:1/", "http://a:1, b.c:2,[::1]:3", "http://a:1,http://b:2/"]
    {
        Client::new(good, Options::default()).unwrap();
    }
    let bad = "a:1 ftp://a:1 http:// http://a http://a: http://:1 http://a:0 http://a:65536 \
        http://a:1, http://a:1/v1 http://a/b:1 http://::1:1 http://[x]:1 http://a:1,https://b:2 \
        http://ä:1 http://1=a:1 http://me:secret@a:1";
    for bad in bad.split(' ').chain([""]) {
        let message = Client::new(bad, Options::default()).expect_err(bad).to_string();
        assert!(message.contains("HOST:PORT") && !message.contains("secret"), "{message}");
    }
}

#[test]
fn a_token_or_a_ca_that_cannot_work_is_refused_at_once() {
    for token in ["", "a\nb", "a "] {
        let made = Client::new("http://a:1", Options::default().token(token));
        assert_eq!(not_stored(made), ErrorKind::Invalid);
    }
    for (roster, cause) in [("https://a:1", "no certificate"), ("http://a:1", "no TLS")] {
        let error = Client::new(roster, Options::default().ca("text")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(!format!("{:?}", Options::default().token("secret")).contains("secret"));
}

#[tokio::test]
async fn a_wrong_token_fails_without_a_retry() {
    let cluster = Cluster::start(2).await;
    cluster.state().token = Some("right");
    let with = |token| Client::new(&cluster.roster(), patient().token(token)).unwrap();
    for client in [client(&cluster), with("wrong")] {
        let result = client.partition("p").unwrap().append("a").await;
        assert_eq!(not_stored(result), ErrorKind::Unauthorized);
        assert_eq!(cluster.asked(), [0]);
    }
    assert_eq!(with("right").partition("p").unwrap().append("a").await.unwrap(), 0);
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate_for_the_hosts_name() {
    let (cluster, ca) = Cluster::start_with_tls("127.0.0.1").await;
    let (misnamed, other_ca) = Cluster::start_with_tls("db1.example").await;
    for cluster in [&cluster, &misnamed] {
        let client = Client::new(&cluster.roster(), patient().ca(&*other_ca)).unwrap();
        assert_eq!(not_stored(client.status().await), ErrorKind::Tls);
        assert_eq!(cluster.asked(), [0_usize; 0]);
        assert_eq!(cluster.state().accepted, 1);
    }
    let client = Client::new(&cluster.roster(), patient().ca(ca)).unwrap();
    assert_eq!(client.partition("p").unwrap().append("a").await.unwrap(), 0);
}
