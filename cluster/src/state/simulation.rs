//! A cluster that is only a catalog and a planner. Each move succeeds in the step after it began.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Catalog, CatalogChange, Contents};
use crate::command::{CatalogCommand, LayoutCommand, Outlook};
use crate::ids::{Member, NodeId};
use crate::placement::{Duty, Limits, Placement, Presence, Presences};
use crate::roster::{Roster, RosterEntry};
use crate::version::Version;

struct Cluster {
    catalog: Catalog,
    presences: Presences,
    zones: u64,
    longest_plan: Duration,
}

/// As long as a real store's id.
fn member(node: NodeId) -> Member {
    Member { node, store: u128::MAX - u128::from(node) }
}

impl Cluster {
    /// With no zones, no node names one.
    fn new(nodes: u64, zones: u64, replicas: Option<usize>) -> Self {
        let catalog = Catalog { version: Version::CURRENT, ..Catalog::new(Roster::default()) };
        let mut cluster =
            Self { catalog, presences: Presences::new(), zones, longest_plan: Duration::ZERO };
        (1..=nodes).for_each(|node| cluster.add(node));
        replicas.into_iter().for_each(|count| cluster.set_replicas(count));
        cluster
    }

    fn execute(&mut self, command: LayoutCommand) {
        let (change, answer) =
            self.catalog.decide(CatalogCommand::Layout(command), Outlook::default());
        answer.unwrap();
        change.iter().for_each(|change| self.catalog.apply(change));
    }

    fn set_replicas(&mut self, count: usize) {
        self.execute(LayoutCommand::SetReplicas { count, by_flag: false });
    }

    fn add(&mut self, node: NodeId) {
        let entry =
            RosterEntry { store: member(node).store, address: format!("node-{node}.example:7401") };
        self.catalog.apply(&CatalogChange::SetNode(node, Some(entry)));
        self.presences.insert(member(node), Presence::Up);
        self.execute(LayoutCommand::SetZone(
            node,
            node.checked_rem(self.zones).map(|zone| zone.to_string()),
        ));
    }

    /// It passes by the limit on partitions.
    fn create(&mut self, count: usize) {
        for _ in 0..count {
            let (group, all) = (self.catalog.next_group, self.catalog.roster.members());
            let members = self
                .catalog
                .layout
                .replicas
                .map_or(all, |count| self.catalog.hosts(&self.presences).choose(group, count));
            self.catalog
                .apply(&CatalogChange::Create(format!("partition-{:010}", group.0), members));
        }
    }

    /// Returns how many moves it has begun.
    fn begin_moves(&mut self) -> usize {
        let began = Instant::now();
        let commands = self.catalog.next_commands(&self.presences, Limits::USUAL);
        self.longest_plan = began.elapsed().max(self.longest_plan);
        let moves =
            commands.iter().filter(|command| matches!(command, LayoutCommand::Move { .. })).count();
        commands.into_iter().for_each(|command| self.execute(command));
        moves
    }

    fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.catalog
            .partitions
            .values()
            .map(|entry| self.catalog.layout.placement(entry.group).unwrap())
    }

    /// Returns how many replicas were made.
    fn settle(&mut self) -> usize {
        let mut made = 0;
        for _ in 0..10_000 {
            let version = self.catalog.layout.version();
            self.begin_moves();
            let groups = self.catalog.partitions.values().map(|entry| entry.group);
            let moving = groups.filter_map(|group| {
                Some((
                    group,
                    self.catalog.layout.placement(group).filter(|it| it.is_moving())?.clone(),
                ))
            });
            for (group, placement) in moving.collect::<Vec<_>>() {
                made += placement.joining().count();
                self.execute(LayoutCommand::Settle { group, version: placement.version });
            }
            if self.catalog.layout.version() == version {
                return made;
            }
        }
        panic!("the moves never end");
    }

    fn load(&self, node: NodeId) -> usize {
        self.catalog.hosts(&self.presences).get(member(node)).load
    }

    /// The fewest and the most replicas of the nodes that may get some.
    fn shares(&self) -> (usize, usize) {
        let hosts = self.catalog.hosts(&self.presences);
        let loads = || hosts.0.values().filter(|host| host.may_receive()).map(|host| host.load);
        (loads().min().unwrap(), loads().max().unwrap())
    }

    /// The fewest zones that any partition is in.
    fn spread(&self) -> usize {
        let zone = |member: Member| self.catalog.layout.zone(member.node);
        self.placements()
            .map(|it| it.members().into_iter().map(zone).collect::<BTreeSet<_>>().len())
            .min()
            .unwrap()
    }

    fn metadata_voters(&self) -> Vec<NodeId> {
        let placement = self.catalog.layout.metadata_placement(&self.catalog.roster).unwrap();
        placement.members().iter().map(|member| member.node).collect()
    }
}

#[test]
fn a_new_node_gets_its_share_and_nothing_else_moves() {
    let mut cluster = Cluster::new(5, 0, Some(3));
    cluster.create(200);
    assert_eq!((cluster.shares(), cluster.settle()), ((120, 120), 0));

    cluster.add(6);

    assert_eq!(cluster.begin_moves(), 8);
    assert_eq!(cluster.begin_moves(), 0);
    assert_eq!((cluster.settle(), cluster.shares()), (100, (100, 100)));
}

#[test]
fn replicas_keep_to_different_zones_although_that_makes_the_shares_uneven() {
    let mut cluster = Cluster::new(7, 3, Some(3));
    cluster.create(120);
    cluster.settle();
    assert_eq!((cluster.spread(), cluster.shares()), (3, (40, 60)));

    // Both nodes of one zone die, and come back.
    for (presence, spread) in [(Presence::Dead, 2), (Presence::Up, 3)] {
        cluster.presences.extend([2, 5].map(|node| (member(node), presence)));
        cluster.settle();
        assert_eq!(cluster.spread(), spread);
    }
    assert_eq!(cluster.shares(), (40, 60));
}

#[test]
fn a_node_is_replaced_only_once_it_is_dead_and_only_by_one_with_room() {
    let mut cluster = Cluster::new(4, 0, Some(3));
    cluster.create(4);
    cluster.presences.insert(member(1), Presence::Down);
    assert_eq!(cluster.settle(), 0);

    cluster.presences.extend([(member(1), Presence::Dead), (member(2), Presence::Crowded)]);

    assert_eq!((cluster.settle(), cluster.load(1), cluster.load(2)), (2, 1, 3));
}

#[test]
fn a_drained_node_gives_up_its_vote_although_another_is_dead() {
    let mut cluster = Cluster::new(5, 0, Some(3));
    cluster.presences.insert(member(5), Presence::Dead);
    cluster.execute(LayoutCommand::SetDuty(4, Duty::Draining));
    cluster.settle();
    assert_eq!(cluster.metadata_voters(), [1, 2, 3]);
}

#[test]
fn a_drained_node_keeps_its_vote_only_where_two_would_be_left() {
    let mut cluster = Cluster::new(4, 0, Some(1));
    for (drained, voters) in [(4, &[1, 2, 3][..]), (3, &[1, 2, 3]), (2, &[1])] {
        cluster.execute(LayoutCommand::SetDuty(drained, Duty::Draining));
        cluster.settle();
        assert_eq!(cluster.metadata_voters(), voters);
    }
}

#[test]
fn a_node_that_does_not_know_of_the_placement_cannot_remove_another_at_once() {
    let cluster = Cluster::new(5, 0, Some(3));
    let (change, answer) =
        cluster.catalog.decide(CatalogCommand::SetNode(1, None), Outlook::default());
    assert!(change.is_none() && answer.is_err());
}

#[test]
fn a_move_to_a_node_that_fails_is_turned_back() {
    for presence in [Presence::Down, Presence::Crowded] {
        let mut cluster = Cluster::new(3, 0, Some(3));
        cluster.create(4);
        let before: Vec<_> = cluster.placements().map(|it| it.voters.clone()).collect();
        cluster.add(4);
        assert_eq!(cluster.begin_moves(), 3);

        cluster.presences.insert(member(4), presence);

        assert_eq!(cluster.settle(), 0);
        assert!(cluster.placements().map(|it| &it.voters).eq(&before));
    }
}

#[test]
fn partitions_that_every_node_has_keep_some_of_those_replicas() {
    let mut cluster = Cluster::new(6, 3, None);
    cluster.create(600);

    cluster.set_replicas(3);

    assert!(cluster.settle() < 10);
    assert_eq!((cluster.spread(), cluster.shares()), (3, (300, 300)));
}

#[test]
fn any_series_of_changes_ends_with_even_shares_and_five_voters_that_are_fit() {
    for seed in 0..40 {
        let (mut rng, mut replicas) = (fastrand::Rng::with_seed(seed), 3);
        let mut cluster = Cluster::new(12, 0, Some(replicas));
        for step in 13..25 {
            let node = rng.u64(1..=5);
            let is_member = cluster.catalog.roster.nodes.contains_key(&node);
            cluster.create(rng.usize(..10));
            match rng.u8(..5) {
                0 => cluster.add(step),
                1 if is_member => cluster.execute(LayoutCommand::SetDuty(
                    node,
                    *rng.choice(&[Duty::Draining, Duty::Leaving, Duty::Active]).unwrap(),
                )),
                2 => {
                    cluster.presences.values_mut().for_each(|presence| *presence = Presence::Up);
                    cluster.presences.insert(member(node), Presence::Dead);
                }
                3 => {
                    replicas = rng.usize(3..=6);
                    cluster.set_replicas(replicas);
                }
                _ => drop(cluster.begin_moves()),
            }
        }
        cluster.settle();

        let (hosts, (fewest, most)) = (cluster.catalog.hosts(&cluster.presences), cluster.shares());
        let is_fit = |member: Member| hosts.get(member).may_receive();
        assert!(most - fewest <= 1, "seed {seed}: {fewest} to {most}");
        assert!(
            cluster
                .placements()
                .all(|it| it.voters.len() == replicas && it.members().into_iter().all(is_fit)),
            "seed {seed}"
        );
        assert!(hosts.0.values().all(|host| host.duty != Duty::Leaving), "seed {seed}");
        assert_eq!(
            cluster
                .metadata_voters()
                .into_iter()
                .map(member)
                .filter(|&voter| is_fit(voter))
                .count(),
            5,
            "seed {seed}"
        );
    }
}

/// It prints the figures of the manual.
#[test]
#[ignore = "takes minutes unless it is optimized"]
fn soak_sixty_four_nodes_share_a_hundred_thousand_partitions() {
    let mut cluster = Cluster::new(63, 3, Some(3));
    let began = Instant::now();
    cluster.create(100_000);
    println!(
        "placed in {:.1?}, with shares of {:?}; {} moves follow",
        began.elapsed(),
        cluster.shares(),
        cluster.settle()
    );
    let (began, snapshot) = (
        Instant::now(),
        postcard::to_allocvec(&Contents::Catalog(cluster.catalog.clone())).unwrap(),
    );
    println!(
        "a snapshot of the catalog has {} bytes, and takes {:.1?}",
        snapshot.len(),
        began.elapsed()
    );

    cluster.add(64);
    println!(
        "a node is added: {} moves to its share of {}; shares {:?}",
        cluster.settle(),
        cluster.load(64),
        cluster.shares()
    );
    let (held, mut sources) = (cluster.load(2), BTreeMap::<_, usize>::new());
    for placement in cluster.placements().filter(|it| it.replica_on(member(2)).is_some()) {
        placement.members().into_iter().for_each(|source| *sources.entry(source).or_default() += 1);
    }
    cluster.presences.insert(member(2), Presence::Dead);
    println!(
        "one with {held} dies: {} moves, with copies on {} nodes; shares {:?}",
        cluster.settle(),
        sources.len() - 1,
        cluster.shares()
    );
    println!("the longest plan took {:.1?}", cluster.longest_plan);
    assert_eq!((cluster.spread(), cluster.load(2)), (3, 0));
}
