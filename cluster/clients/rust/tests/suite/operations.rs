//! Each call's request and result.

use std::time::{Duration, UNIX_EPOCH};

use barelog_client::{ErrorKind, Fetch};

use crate::mock::{Act, Cluster};
use crate::{client, not_stored, partition};

#[tokio::test]
async fn records_come_back_with_their_offsets_and_times() {
    let cluster = Cluster::start(1).await;
    let partition = partition(&cluster);
    let large: Vec<_> = (0..3 << 20).map(|at: u32| (at % 251) as u8).collect();
    assert_eq!(partition.append_many(&["a", "", "c"]).await.unwrap(), 0..3);
    assert_eq!(partition.append_at(3, &[&large]).await.unwrap(), 3..4);
    assert!(partition.get(3).await.unwrap().unwrap() == large);
    assert_eq!(partition.get(4).await.unwrap(), None);
    assert_eq!(partition.trim(1).await.unwrap().first_offset, 1);

    let second = |count| UNIX_EPOCH + Duration::from_secs(count);
    let fetched = partition.fetch(Fetch::first().count(2)).await.unwrap();
    let found: Vec<_> = fetched.records.iter().map(|r| (r.offset, r.time, &r.data[..])).collect();
    assert_eq!(found, [(1, second(1), &b""[..]), (2, second(2), b"c")]);
    assert_eq!((fetched.next_offset, fetched.end_offset), (3, 4));
    let since = Fetch::since(second(2) + Duration::from_nanos(1));
    assert_eq!(partition.fetch(since).await.unwrap().records[0].offset, 3);
    let trimmed = not_stored(partition.fetch(Fetch::from(0)).await);
    assert_eq!(trimmed, ErrorKind::Trimmed { first_offset: 1 });
    assert_eq!(not_stored(partition.append_many(&[""; 0]).await), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_malformed_range_is_an_error() {
    let cluster = Cluster::start(1).await;
    let cut_short = "next....end.....\0\0\0\0\0\0\0\0\0\0\0\x05abcd";
    let before_zero = "\0\0\0\0\0\0\0\0end.....\0\0\0\0\0\0\0\0\0\0\0\0";
    for body in ["", "next....end.....time", cut_short, before_zero] {
        cluster.script(move |_, _| Act::Reply(200, body));
        let result = partition(&cluster).fetch(Fetch::first()).await;
        assert_eq!(not_stored(result), ErrorKind::Protocol, "{body:?}");
    }
}

#[tokio::test]
async fn any_name_reaches_the_server_as_it_is() {
    let cluster = Cluster::start(1).await;
    let client = client(&cluster);
    let longest = "€".repeat(85);
    for name in [".", "..", "a/b", "%2F", "/", "a\nb", "\0", "a b+c", "?x=1#y", &longest] {
        let partition = client.partition(name).unwrap();
        assert_eq!(partition.append(name).await.unwrap(), 0);
        assert_eq!(cluster.records(name), [name]);
        partition.set_position(name, 1).await.unwrap();
        assert_eq!(partition.positions().await.unwrap(), [(name.into(), 1)].into());
        assert_eq!(partition.position(name).await.unwrap(), Some(1));
        partition.remove_position(name).await.unwrap();
        assert_eq!(partition.position(name).await.unwrap(), None);
    }
    assert!(cluster.state().seen.iter().all(|seen| !seen.path().contains('.')));
    for name in ["", &"x".repeat(256)] {
        assert_eq!(not_stored(client.partition(name)), ErrorKind::Invalid);
        let consumer = client.partition(".").unwrap().position(name).await;
        assert_eq!(not_stored(consumer), ErrorKind::Invalid);
    }
}

#[tokio::test]
async fn members_are_added_and_removed() {
    let cluster = Cluster::start(1).await;
    let client = client(&cluster);
    let added = client.add_member(7, "db7:7400").await.unwrap();
    assert_eq!((added.members[0].node, &*added.members[0].address), (7, "db7:7400"));
    assert_eq!(client.members().await.unwrap(), added);
    assert_eq!(client.remove_member(7).await.unwrap().members, []);
}
