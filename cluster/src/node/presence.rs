//! How each member looks from this node: whether it has room, or for how long it has been away.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::groups::Groups;
use super::space::Space;
use crate::group::Context;
use crate::ids::{GroupId, Member};
use crate::placement::{Presence, Presences};
use crate::sync::lock;

/// A move to a node that is away for longer is given up.
const RESTART: Duration = Duration::from_secs(10);

pub(super) struct Observer {
    context: Arc<Context>,
    groups: Arc<Groups>,
    space: Arc<Space>,
    replace_after: Duration,
    seen: Mutex<BTreeMap<Member, Seen>>,
}

#[derive(Default)]
struct Seen {
    away_since: Option<Instant>,
    /// A move that is given up for lack of room frees that room, and must not begin again at once.
    crowded_at: Option<Instant>,
}

impl Observer {
    pub(super) fn new(
        context: &Arc<Context>,
        groups: &Arc<Groups>,
        space: &Arc<Space>,
        replace_after: Duration,
    ) -> Self {
        let (context, groups, space) = (Arc::clone(context), Arc::clone(groups), Arc::clone(space));
        Self { context, groups, space, replace_after, seen: Mutex::default() }
    }

    /// Each call is also an observation.
    pub(super) fn presences(&self) -> Presences {
        let (peers, members) = (&self.context.peers, self.context.roster.borrow().members());
        // Without a quorum in reach, it may be this node that is away.
        let is_cut_off =
            self.groups.get(GroupId::METADATA).is_none_or(|metadata| !metadata.reaches_quorum());
        let (mut all, now) = (lock(&self.seen), Instant::now());
        all.retain(|member, _| members.contains(member));
        let presence_of = |&member: &Member| {
            let (seen, is_live) = (all.entry(member).or_default(), peers.reaches(member));
            seen.away_since =
                (!is_live).then(|| seen.away_since.filter(|_| !is_cut_off).unwrap_or(now));
            if (member == peers.me() && !self.space.has_room_for_moves())
                || peers.lacks_room(member)
            {
                seen.crowded_at = Some(now);
            }
            let presence = match seen.away_since.map(|since| now - since) {
                Some(away) if away >= self.replace_after => Presence::Dead,
                Some(away) if away >= RESTART => Presence::Down,
                Some(_) => Presence::Away,
                None if self.space.is_exhausted(member) => Presence::Full,
                None if seen.crowded_at.is_some_and(|at| now - at < self.replace_after) => {
                    Presence::Crowded
                }
                None => Presence::Up,
            };
            (member, presence)
        };
        members.iter().map(presence_of).collect()
    }
}
