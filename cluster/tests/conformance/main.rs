//! The conformance suite of the clients. Each scenario is written once, and drives each client through its
//! [`adapter`], against real servers and a [`proxy`] that breaks things. The rules are those of `docs/clients.md`.

mod adapter;
mod calls;
mod connections;
mod failovers;
mod operations;
mod proxy;
#[allow(dead_code, unused_imports, reason = "the server's tests use the rest")]
#[path = "../cluster/rig/mod.rs"]
mod rig;
mod stage;
mod streams;
mod writes;

macro_rules! scenarios {
    ($($file:ident::$name:ident,)*) => {
        scenarios!(rust, [], $($file::$name)*);
        scenarios!(node, [ignore = "needs its adapter to be built"], $($file::$name)*);
        scenarios!(go, [ignore = "needs its adapter to be built"], $($file::$name)*);
        scenarios!(java, [ignore = "needs its adapter to be built"], $($file::$name)*);
        scenarios!(csharp, [ignore = "needs its adapter to be built"], $($file::$name)*);
    };
    ($language:ident, $attributes:tt, $($file:ident::$name:ident)*) => {
        mod $language {
            $(scenarios!(@test $language, $attributes, $file::$name);)*
        }
    };
    (@test $language:ident, [$($attribute:meta)?], $file:ident::$name:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        $(#[$attribute])?
        async fn $name() {
            crate::$file::$name(stringify!($language)).await;
        }
    };
}

scenarios! {
    connections::it_connects_only_to_its_roster,
    connections::a_hundred_callers_share_one_reconnect_although_the_first_cancels,
    connections::calls_beyond_the_streams_of_its_one_connection_wait,
    connections::no_write_is_risked_on_a_node_that_accepts_connections_and_says_nothing,
    connections::pings_find_out_a_silent_connection_and_an_idle_one_may_be_closed,
    connections::every_valid_name_works,
    connections::it_gives_its_token_and_trusts_only_its_own_roots,
    calls::a_pass_follows_hints_and_each_partition_remembers_its_primary,
    calls::with_no_primary_it_backs_off_and_ends_as_not_stored_at_its_deadline,
    calls::a_roster_that_lacks_the_primary_has_a_node_forward,
    calls::each_attempt_is_judged_by_the_table,
    calls::a_request_after_the_last_stream_of_a_goaway_is_not_in_doubt,
    calls::an_attempt_times_out_but_not_while_it_polls,
    calls::a_call_ends_when_it_is_cancelled_or_at_its_deadline,
    writes::an_append_whose_answer_is_lost_is_sent_again_as_it_was_and_stored_once,
    writes::after_a_doubtful_attempt_only_a_wrong_offset_is_certain,
    writes::sessions_are_pooled_have_one_append_in_flight_and_are_ended,
    writes::an_append_that_is_not_in_doubt_outlives_its_session,
    writes::no_other_write_is_sent_again_once_it_is_in_doubt,
    streams::a_producer_fills_its_window_with_numbered_batches_and_no_more,
    streams::a_producer_keeps_its_order_through_refusals_and_a_window_of_one,
    streams::a_producer_splits_what_is_too_large_and_stores_nothing_after_a_refused_record,
    streams::a_producer_is_bounded_while_the_cluster_is_down_and_tells_what_may_be_stored,
    streams::a_consumer_reads_ahead_and_outlasts_its_deadline_while_the_cluster_is_away,
    streams::a_consumer_begins_where_it_is_told_and_notices_a_trim_and_a_deletion,
    streams::a_consumer_stores_its_position_through_lost_answers_and_notices_a_rival,
    failovers::the_primary_is_killed_under_load,
    failovers::the_primary_restarts_at_once_and_then_all_nodes_do,
    failovers::a_partition_moves_to_a_node_that_the_roster_lacks,
    operations::records_positions_and_policies_keep_all_bits_of_their_numbers,
    operations::the_cluster_is_looked_at_and_changed,
}
