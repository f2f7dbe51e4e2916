//! Brings faults about, and mends them, round by round.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::load::{Load, PARTITIONS};
use crate::rig::{Cluster, NodeId, Relay};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// It stays down to the end of the round.
    Kill,
    /// With SIGTERM, so it transfers the leadership of its groups.
    Stop,
    /// It is killed and started at once, twice.
    Restart,
    /// It restarts with entries that its one live peer lacks, and those two must go on.
    Rejoin,
    KillAll,
    Pause,
    /// Its connections to its peers are reset.
    Cut,
    /// They fall silent. What was sent on them may still arrive afterwards.
    Isolate,
    /// It can be called, and cannot call.
    Mute,
    /// It can call, and cannot be called.
    Deaf,
    /// Calls between it and its peers arrive, and their replies do not.
    NoReplies,
    /// It loses one peer, and the third node reaches both.
    Bridge,
    /// It is down while the log is purged, and is killed again as it catches up.
    Outrun,
    Disk(&'static str),
    Stall,
}

impl Fault {
    pub(super) const OF_NODES_AND_LINKS: [Self; 13] = [
        Self::Kill,
        Self::Stop,
        Self::Restart,
        Self::Rejoin,
        Self::KillAll,
        Self::Pause,
        Self::Cut,
        Self::Isolate,
        Self::Mute,
        Self::Deaf,
        Self::NoReplies,
        Self::Bridge,
        Self::Outrun,
    ];
    pub(super) const OF_DISKS: [Self; 6] = [
        Self::Disk("write once"),
        Self::Disk("write lasting"),
        Self::Disk("flush once"),
        Self::Disk("flush lasting"),
        Self::Disk("read lasting"),
        Self::Stall,
    ];

    /// Whether it needs nothing of the other nodes, and so can strike beside another fault.
    fn mixes(self) -> bool {
        !matches!(self, Self::Stop | Self::Rejoin | Self::KillAll | Self::Outrun)
    }
}

pub(super) struct Nemesis<'a> {
    cluster: &'a Cluster,
    rng: Rng,
    faults: &'a [Fault],
    /// Faults are dealt like cards, so that a short run has each of them.
    deck: Vec<Fault>,
    began: Instant,
}

impl<'a> Nemesis<'a> {
    pub(super) fn new(cluster: &'a Cluster, faults: &'a [Fault], rng: Rng) -> Self {
        Self { cluster, rng, faults, deck: Vec::new(), began: Instant::now() }
    }

    /// Returns how long writes took to resume, once all was mended.
    pub(super) async fn round(&mut self, load: &Load) -> Duration {
        let faults = self.deal().await;
        println!("at {:.1?}: {faults:?}", self.began.elapsed());
        let (lasts, outlasts_failover) = (self.rng.u64(..1500), self.rng.bool());
        for &(fault, victim) in &faults {
            self.strike(fault, victim, load).await;
            self.linger(300).await;
        }
        let spares_a_majority = matches!(faults[..], [(fault, _)] if fault != Fault::KillAll);
        if spares_a_majority && outlasts_failover {
            load.resumes().await;
            self.linger(400).await;
        } else {
            tokio::time::sleep(Duration::from_millis(lasts)).await;
        }
        for (fault, victim) in faults {
            self.mend(fault, victim).await;
        }
        let mended = Instant::now();
        load.resumes().await;
        let outage = mended.elapsed();
        self.cluster.healthy().await;
        outage
    }

    /// Mostly one fault, and mostly for a primary.
    async fn deal(&mut self) -> Vec<(Fault, NodeId)> {
        if self.deck.is_empty() {
            self.deck = self.faults.to_vec();
            self.rng.shuffle(&mut self.deck);
        }
        let (first, second) = (self.deck.pop().unwrap(), *self.rng.choice(self.faults).unwrap());
        let primary = self.cluster.primary(self.rng.choice(PARTITIONS).unwrap().0).await;
        let mut victims = [&[primary][..], &self.cluster.others(primary)].concat();
        if self.rng.u8(..4) == 0 {
            self.rng.shuffle(&mut victims);
        }
        let overlaps = self.rng.u8(..4) == 0 && first.mixes() && second.mixes();
        let mut faults: Vec<_> = [first, second].into_iter().zip(victims).collect();
        faults.truncate(1 + usize::from(overlaps));
        self.rng.shuffle(&mut faults);
        faults
    }

    async fn strike(&mut self, fault: Fault, victim: NodeId, load: &Load) {
        let (cluster, node) = (self.cluster, self.cluster.node(victim));
        let peers = cluster.others(victim);
        match fault {
            Fault::Kill => node.kill(),
            Fault::Stop => node.stop().await,
            Fault::Restart => {
                node.restart().await;
                self.linger(1000).await;
                node.restart().await;
            }
            Fault::Rejoin => {
                cluster.node(peers[0]).kill();
                cluster.link(victim, peers[1]).hold();
                self.linger(600).await;
                node.kill();
                cluster.link(victim, peers[1]).cut();
                cluster.heal_network();
                node.start().await;
                load.resumes().await;
            }
            Fault::KillAll => cluster.initial_nodes().for_each(|id| cluster.node(id).kill()),
            Fault::Pause => node.pause(),
            Fault::Cut => cluster.isolate(victim),
            Fault::Isolate => cluster.links_of(victim).for_each(Relay::hold),
            Fault::Mute => peers.iter().for_each(|&peer| cluster.link(victim, peer).hold()),
            Fault::Deaf => peers.iter().for_each(|&peer| cluster.link(peer, victim).hold()),
            Fault::NoReplies => cluster.links_of(victim).for_each(Relay::hold_replies),
            Fault::Bridge => {
                let peer = self.rng.choice(peers).unwrap();
                cluster.link(victim, peer).hold();
                cluster.link(peer, victim).hold();
            }
            Fault::Outrun => {
                node.kill();
                load.outrun().await;
            }
            Fault::Disk(how) => node.disk().fail(how),
            Fault::Stall => node.disk().stall(),
        }
    }

    async fn mend(&mut self, fault: Fault, victim: NodeId) {
        let node = self.cluster.node(victim);
        match fault {
            Fault::Kill | Fault::Stop => node.start().await,
            Fault::Rejoin => self.cluster.node(self.cluster.others(victim)[0]).start().await,
            Fault::KillAll => self.cluster.launch().await,
            Fault::Pause => node.resume(),
            Fault::Outrun => {
                node.start().await;
                self.linger(400).await;
                node.restart().await;
            }
            Fault::Disk(_) | Fault::Stall => node.disk().heal(),
            Fault::Restart => {}
            Fault::Cut
            | Fault::Isolate
            | Fault::Mute
            | Fault::Deaf
            | Fault::NoReplies
            | Fault::Bridge => {
                // What the links have held back arrives late, or never.
                if self.rng.bool() {
                    self.cluster.isolate(victim);
                }
                self.cluster.links_of(victim).for_each(Relay::release);
            }
        }
    }

    async fn linger(&mut self, most_millis: u64) {
        tokio::time::sleep(Duration::from_millis(self.rng.u64(..most_millis))).await;
    }
}
