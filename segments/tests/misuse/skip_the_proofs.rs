use barelog_segments::{Draft, Proven};

fn publish(_: Proven) {}

fn publish_unproven(draft: Draft) {
    publish(draft.into());
    publish(Default::default());
}

fn publish_twice(proven: Proven) {
    publish(proven.clone());
    publish(proven);
}

fn main() {}
