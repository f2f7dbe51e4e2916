//! A log that is made to begin with a given entry.

use barelog_nvme::sim::Fault;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};

use crate::{Rig, Seen, entries, id, look_at, vote};

#[tokio::test]
async fn a_log_that_has_the_entry_keeps_what_follows_it() {
    let rig = Rig::new(0);
    let (mut log, snapshot) = (rig.log_with(entries(1, 0..10)).await, entries(1, 4..5).remove(0));
    log.install(&snapshot).await.unwrap();
    let kept = Seen { vote: None, purged: Some(id(1, 4)), entries: entries(1, 5..10) };
    assert_eq!(look_at(&mut log).await, kept);
    assert_eq!((log.entry(3).await.unwrap(), log.entry(4).await.unwrap()), (None, Some(snapshot)));

    log.install(&entries(1, 2..3)[0]).await.unwrap();
    assert_eq!(look_at(&mut log).await, kept, "an older one changes nothing");
}

#[tokio::test]
async fn a_log_that_differs_at_the_entry_is_replaced_and_goes_on() {
    let rig = Rig::new(0);
    let mut log = rig.log_with(entries(1, 0..10)).await;
    log.install(&entries(2, 4..5)[0]).await.unwrap();
    log.blocking_append(entries(2, 5..7)).await.unwrap();
    assert_eq!(
        look_at(&mut rig.after_a_power_cut().log().await).await,
        Seen { vote: None, purged: Some(id(2, 4)), entries: entries(2, 5..7) }
    );
}

#[tokio::test]
async fn an_install_that_is_cut_at_any_transfer_leaves_the_old_log_or_the_new() {
    let old = Seen { vote: Some(vote(2)), purged: None, entries: entries(1, 0..10) };
    let new = Seen { vote: Some(vote(2)), purged: Some(id(2, 50)), entries: Vec::new() };
    let (snapshot, mut cuts_that_undid_it) = (entries(2, 50..51).remove(0), 0);
    for seed in 0..8 {
        for cut in 0.. {
            let rig = Rig::new(seed);
            let mut log = rig.log_with(entries(1, 0..10)).await;
            log.save_vote(&vote(2)).await.unwrap();
            log.set_value("name", &"orders").await.unwrap();
            let mut transfers = 0..;
            rig.disk.inject(move |_| (transfers.next() == Some(cut)).then_some(Fault::CutPower));
            let is_installed = log.install(&snapshot).await.is_ok();

            let mut log = rig.after_a_power_cut().log().await;
            let seen = look_at(&mut log).await;
            assert_eq!(log.value::<String>("name").unwrap().unwrap(), "orders");
            if !is_installed && seen == old {
                cuts_that_undid_it += 1;
                continue;
            }
            assert_eq!((&seen, log.entry(50).await.unwrap()), (&new, Some(snapshot.clone())));
            if is_installed {
                break;
            }
        }
    }
    assert!(cuts_that_undid_it > 0);
}
