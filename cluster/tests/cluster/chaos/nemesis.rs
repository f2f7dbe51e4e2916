//! Brings faults about, and mends them, round by round.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use rustix::process::Signal;

use super::load::{Load, PARTITIONS};
use super::operator::Operator;
use crate::members::add;
use crate::rig::{Cluster, MIB, NodeId, Relay, until};

const FILLER: &str = "filler";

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
    /// It loses one peer, and the other nodes reach both.
    Bridge,
    /// It is down while the log is purged, and is killed again as it catches up.
    Outrun,
    /// Bytes of its records flip while it is down. It then has to serve them.
    Rot,
    /// Its WAL is damaged, so it is rebuilt.
    RotOfWal,
    /// It is removed from the roster, and added again.
    Leave,
    Disk(&'static str),
    Stall,
    PowerCut,
    PowerCutOfAll,
    /// Another partition fills every disk, and is then deleted.
    Full,
}

impl Fault {
    pub(super) const OF_NODES_AND_LINKS: [Self; 16] = [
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
        Self::Rot,
        Self::RotOfWal,
        Self::Leave,
    ];
    pub(super) const OF_DISKS: [Self; 9] = [
        Self::Disk("write once"),
        Self::Disk("write lasting"),
        Self::Disk("flush once"),
        Self::Disk("flush lasting"),
        Self::Disk("read lasting"),
        Self::Stall,
        Self::PowerCut,
        Self::PowerCutOfAll,
        Self::Full,
    ];

    /// Whether it needs nothing of the other nodes, and so can strike beside another fault.
    fn mixes(self) -> bool {
        use Fault::{Full, KillAll, Leave, Outrun, PowerCutOfAll, Rejoin, Rot, RotOfWal, Stop};
        !matches!(
            self,
            Stop | Rejoin | KillAll | Outrun | Rot | RotOfWal | Leave | PowerCutOfAll | Full
        )
    }
}

pub(super) struct Nemesis<'a> {
    cluster: &'a Cluster,
    rng: Rng,
    faults: &'a [Fault],
    /// Faults are dealt like cards, so that a short run has each of them.
    deck: Vec<Fault>,
    began: Instant,
    /// Where partitions are placed.
    pub(super) operator: Option<Operator>,
}

impl<'a> Nemesis<'a> {
    pub(super) fn new(cluster: &'a Cluster, faults: &'a [Fault], rng: Rng) -> Self {
        Self { cluster, rng, faults, deck: Vec::new(), began: Instant::now(), operator: None }
    }

    /// Returns how long writes took to resume, once all was mended.
    pub(super) async fn round(&mut self, load: &Load) -> Duration {
        let faults = self.deal().await;
        println!("at {:.1?}: {faults:?}", self.began.elapsed());
        match (&mut self.operator, faults[0]) {
            // That fault is a move, and needs all the other nodes.
            (Some(operator), (Fault::Leave, _)) => operator.restore().await,
            (Some(operator), (_, victim)) => {
                let busy = if self.rng.bool() {
                    victim
                } else {
                    self.cluster.primary(PARTITIONS[1].0).await
                };
                println!("  {}", operator.act(busy).await);
                self.linger(400).await;
            }
            (None, _) => {}
        }
        let (lasts, outlasts_failover) = (self.rng.u64(..1500), self.rng.bool());
        for &(fault, victim) in &faults {
            self.strike(fault, victim, load).await;
            self.linger(300).await;
        }
        let spares_a_majority = matches!(faults[..], [(fault, _)] if !matches!(fault, Fault::KillAll | Fault::PowerCutOfAll | Fault::Full));
        if spares_a_majority && outlasts_failover {
            load.resumes().await;
            self.linger(400).await;
        } else {
            tokio::time::sleep(Duration::from_millis(lasts)).await;
        }
        for (fault, victim) in faults {
            self.mend(fault, victim, load).await;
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
        let mut victims = [&[primary][..], &self.cluster.peers_of(primary)].concat();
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
        let peers = cluster.peers_of(victim);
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
                let peer = *self.rng.choice(&peers).unwrap();
                cluster.link(victim, peer).hold();
                cluster.link(peer, victim).hold();
            }
            Fault::Outrun => {
                node.kill();
                load.outrun().await;
            }
            Fault::Disk(how) => node.disk().fail(how),
            Fault::Stall => node.disk().stall(),
            Fault::Rot => {
                cluster.scrub(victim).await;
                if self.rng.bool() {
                    node.kill()
                } else {
                    node.stop().await
                }
                let spans = node.places_of("span");
                for _ in 0..self.rng.usize(4..12) {
                    let span = self.rng.choice(&spans).unwrap().clone();
                    node.flip(if self.rng.bool() { self.rng.u64(span) } else { span.end - 1 });
                }
            }
            Fault::RotOfWal => {
                let groups = node.kill_with_a_long_wal(async || ()).await;
                groups[..groups.len() - 20].iter().for_each(|group| node.flip(group.start + 100));
            }
            Fault::Leave => {
                let remove = cluster.http(peers[0]).delete(format!("/v1/members/{victim}"));
                until("it is removed", async || remove.clone().await.is_ok()).await;
                if self.rng.bool() {
                    cluster.settles_on(&peers).await;
                }
            }
            Fault::PowerCut | Fault::PowerCutOfAll => {
                let all = cluster
                    .initial_nodes()
                    .filter(|&id| id == victim || fault == Fault::PowerCutOfAll);
                let nodes: Vec<_> = all.map(|id| cluster.node(id)).collect();
                nodes.iter().for_each(|node| node.disk().record());
                self.linger(1000).await;
                nodes.iter().for_each(|node| node.signal(Signal::STOP));
                nodes.iter().for_each(|node| node.cut_power(self.rng.u64(..)));
            }
            Fault::Full => {
                let fill = cluster.http(victim).append(FILLER, vec![0; MIB]);
                let is_full = async || {
                    join_all([(); 4].map(|()| fill.clone().into_future()))
                        .await
                        .iter()
                        .any(|it| it.is("full"))
                };
                until("the disks are full", is_full).await;
            }
        }
    }

    async fn mend(&mut self, fault: Fault, victim: NodeId, load: &Load) {
        let node = self.cluster.node(victim);
        match fault {
            Fault::Kill | Fault::Stop | Fault::PowerCut => node.start().await,
            Fault::Rot => {
                node.start().await;
                self.cluster.healthy().await;
                if self.rng.bool() {
                    self.cluster.scrub(victim).await;
                }
                if self.operator.is_none() {
                    load.read_all_from(self.cluster, victim).await;
                }
                self.cluster.scrub(victim).await;
            }
            Fault::RotOfWal => {
                node.start().await;
                node.logs("its WAL is damaged").await;
                self.cluster.healthy().await;
                self.cluster.rests(|_| true).await;
                self.cluster.settles_on(&Vec::from_iter(self.cluster.initial_nodes())).await;
            }
            Fault::Leave => {
                let through = self.cluster.peers_of(victim)[0];
                until("it is added", async || {
                    add(self.cluster, through, victim, victim).await.is_ok()
                })
                .await;
                self.cluster.settles_on(&Vec::from_iter(self.cluster.initial_nodes())).await;
            }
            Fault::Full => {
                let delete = self.cluster.http(victim).delete(format!("/v1/partitions/{FILLER}"));
                until("the filler is gone", async || delete.clone().await.is("no_partition")).await;
            }
            Fault::Rejoin => self.cluster.node(self.cluster.peers_of(victim)[0]).start().await,
            Fault::KillAll | Fault::PowerCutOfAll => self.cluster.launch().await,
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
