/* What clients, standstills and open questions say where no queue does. */
#include "base/macros.h"
#include "made_up_looks.h"
#include "replay.h"
#include "support/harness.h"

#include <utlist.h>

static struct replay replay;

static void set_up(void)
{
    replay_init(&replay);
}

static void tear_down(void)
{
    replay_deinit(&replay);
}

TestSuite(watch_clients, .init = set_up, .fini = tear_down);

static void add_listening_loop(struct snapshot *snapshot)
{
    add_thread(snapshot, WAIT_POLL, 1)->wait.hears_clients = true;
    add_thread(snapshot, WAIT_SLEEP, 1)->is_housekeeping = true;
}

static void assert_clients_suspect(const char *evidence)
{
    cr_assert_str_eq(replay.story, "suspect");
    cr_assert_eq(replay.last->cause, CAUSE_CLIENTS);
    assert_contains(replay.last->inferred_from, evidence);
}

Test(watch_clients, more_and_more_that_wait_are_a_suspect)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = 1 + (int)(at_ms / 100),
                                                        .longest_unanswered_ms = at_ms});
    }
    assert_clients_suspect("more and more");
}

Test(watch_clients, so_are_those_that_give_up)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = 5,
                                                        .gave_up = at_ms / 200,
                                                        .longest_unanswered_ms = 900});
    }
    assert_clients_suspect("give up");
}

Test(watch_clients, and_one_that_is_not_accepted_once_others_were_turned_away)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unread = 1,
                                                        .unaccepted = 1,
                                                        .turned_away = 3,
                                                        .longest_unread_ms = at_ms});
    }
    assert_clients_suspect("not been accepted");
}

/* With a core to itself it is never preempted, so its count of wakeups stands still. */
Test(watch_clients, and_those_that_a_loop_leaves_unread_while_it_computes)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        struct pool *loop = snapshot_add_pool(&snapshot, 1, "port 80");
        loop->is_event_loop = true;
        loop->queued = 0;
        pool_add_worker(loop, add_thread(&snapshot, WAIT_NONE, 1), ACTIVITY_RUNNING);
        loop->workers->computes = true;
        add_clients(&snapshot, (struct waiting_clients){.unread = 6, .longest_unread_ms = at_ms});
    }
    assert_clients_suspect("unread");
}

Test(watch_clients, but_not_if_more_are_answered)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = 5,
                                                        .gave_up = at_ms / 200,
                                                        .answers = at_ms / 10,
                                                        .longest_unanswered_ms = 900});
    }
    cr_assert_str_eq(replay.story, "");
}

/* Between two looks that are several stall times apart, as those of a calm watcher are. */
static bool calls_for_closer_looks(struct waiting_clients later)
{
    struct snapshot snapshot;
    for (int64_t look = 0; look < 4; look++) {
        add_listening_loop(new_snapshot(&snapshot));
        add_clients(&snapshot, look < 3 ? (struct waiting_clients){.unanswered = 1} : later);
        replay_look(&replay, &snapshot, look * 4 * REPLAY_STALL_MS);
    }
    return replay.is_undecided;
}

Test(watch_clients, many_more_after_a_long_pause_call_for_closer_looks)
{
    cr_assert(calls_for_closer_looks((struct waiting_clients){.unanswered = 100}));
}

Test(watch_clients, a_few_more_do_not)
{
    cr_assert_not(calls_for_closer_looks((struct waiting_clients){.unanswered = 8}));
}

Test(watch_clients, nor_do_many_if_more_were_answered)
{
    cr_assert_not(
        calls_for_closer_looks((struct waiting_clients){.unanswered = 100, .answers = 500}));
}

static void serve_a_thread_each(enum wait_kind kind, bool expires)
{
    enum { CLIENTS = 10 };
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = CLIENTS,
                                                        .longest_unanswered_ms = at_ms});
        for (int i = 0; i < CLIENTS; i++)
            add_thread(&snapshot, kind, 1)->wait.expires = expires;
    }
}

Test(watch_clients, a_thread_for_each_at_one_lock_is_a_pile_up)
{
    serve_a_thread_each(WAIT_LOCK, false);
    cr_assert_str_eq(replay.story, "starvation");
    cr_assert(replay.last->cause == CAUSE_PILE_UP && replay.last->parties->workers == 10);
}

Test(watch_clients, threads_that_are_at_one_lock_for_ever_new_requests_are_not)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = 4,
                                                        .answers = at_ms / 300,
                                                        .longest_unanswered_ms = 1200});
        for (int i = 0; i < 4; i++)
            add_thread(&snapshot, WAIT_LOCK, 1);
    }
    cr_assert_str_eq(replay.story, "");
}

/* Just after the stall time, when each has been in its present wait for `still_ms` at most. */
static bool leaves_timed_waits_undecided(int64_t still_ms)
{
    struct snapshot snapshot;
    for (int64_t at_ms = 0; at_ms <= REPLAY_STALL_MS + LOOK_MS; at_ms += LOOK_MS) {
        add_listening_loop(new_snapshot(&snapshot));
        add_clients(&snapshot, (struct waiting_clients){.unanswered = 4,
                                                        .longest_unanswered_ms = 5000 + at_ms});
        for (int i = 0; i < 4; i++) {
            struct thread *thread = add_thread(&snapshot, WAIT_CONDVAR, 1);
            thread->wait.expires = true;
            thread->still_ms = MIN(at_ms, still_ms);
        }
        replay_look(&replay, &snapshot, at_ms);
    }
    return replay.is_undecided;
}

Test(watch_clients, timed_waits_that_have_begun_again_once_are_watched_on)
{
    cr_assert(leaves_timed_waits_undecided(REPLAY_STALL_MS / 2));
}

Test(watch_clients, but_not_those_that_have_yet_to_expire)
{
    cr_assert_not(leaves_timed_waits_undecided(RUN_MS));
}

Test(watch_clients, a_thread_for_each_in_a_timed_wait_is_a_long_poll)
{
    serve_a_thread_each(WAIT_CONDVAR, true);
    cr_assert_str_eq(replay.story, "");
}

Test(watch_clients, more_and_more_that_sleep_are_long_polls_too)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        int clients = 1 + (int)(at_ms / 400);
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = clients,
                                                        .longest_unanswered_ms = at_ms});
        while (clients--)
            add_thread(&snapshot, WAIT_SLEEP, 1)->wait.expires = true;
    }
    cr_assert(!*replay.story && !replay.is_unsure);
}

static void let_threads_wait(enum wait_kind last)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_thread(&snapshot, WAIT_CONDVAR, 1)->still_ms = at_ms;
        add_thread(&snapshot, last, 1)->still_ms = at_ms;
    }
}

Test(watch_clients, threads_that_all_wait_for_another_are_a_suspect)
{
    let_threads_wait(WAIT_SEMAPHORE);
    cr_assert_str_eq(replay.story, "suspect");
    cr_assert_eq(replay.last->cause, CAUSE_STANDSTILL);
}

Test(watch_clients, one_that_waits_for_input_makes_them_idle)
{
    let_threads_wait(WAIT_READ);
    cr_assert(!*replay.story && !replay.is_unsure);
}

Test(watch_clients, a_line_behind_a_blocked_owner_is_a_suspect_with_no_pool_or_client)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        struct thread *owner = add_thread(&snapshot, WAIT_READ, 1);
        for (int i = 0; i < 4; i++) {
            struct thread *waiter = add_thread(&snapshot, WAIT_LOCK, 1);
            waiter->wait.need = need_thread(&snapshot, owner, NULL);
            waiter->still_ms = owner->still_ms = at_ms;
        }
    }
    cr_assert_str_eq(replay.story, "suspect");
    cr_assert(replay.last->parties->waiters->holds);
}

Test(watch_clients, a_question_that_stays_open_is_not_ok)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        snapshot_add_doubt(&snapshot, "its lock was held");
    }
    cr_assert(!*replay.story && replay.is_unsure);
}

static void let_goroutines_wait_for_each_other(bool first_is_main)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        struct thread *first = snapshot_add_coroutine(&snapshot, THREAD_GOROUTINE, 1, 1),
                      *second = snapshot_add_coroutine(&snapshot, THREAD_GOROUTINE, 2, 2);
        first->is_awaited = first_is_main;
        first->wait = (struct wait){WAIT_ALL, .fd = -1, .need = need_new(&snapshot, NEED_ALL)};
        need_add_part(first->wait.need, need_new(&snapshot, NEED_OUTSIDE));
        need_add_part(first->wait.need, need_thread(&snapshot, second, "a guess"));
        second->wait = (struct wait){WAIT_ROOM, .fd = -1};
        second->wait.need = need_thread(&snapshot, first, NULL);
    }
}

Test(watch_clients, a_cycle_of_goroutines_that_holds_up_main_is_a_deadlock)
{
    let_goroutines_wait_for_each_other(true);
    cr_assert_str_eq(replay.story, "deadlock");
    cr_assert_str_eq(replay.last->inferred_from, "a guess");
}

Test(watch_clients, one_that_holds_up_nobody_has_only_leaked)
{
    let_goroutines_wait_for_each_other(false);
    cr_assert_str_eq(replay.story, "");
}

/* Four wait for a permit. Each is replaced by a newcomer after `turn_ms`. */
static void wait_for_unseen_holders(int64_t turn_ms, int clients)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = clients});
        struct resource *permits = snapshot_add_resource(&snapshot, 1, "permits");
        for (int i = 0; i < 4; i++) {
            int number = (int)(at_ms / turn_ms) + i;
            snapshot_add_coroutine(&snapshot, THREAD_ASYNC_TASK, number, number)->wait =
                (struct wait){WAIT_SEMAPHORE, .fd = -1, .resource = permits};
        }
    }
}

Test(watch_clients, a_line_of_requests_that_stands_starves_though_no_holder_is_seen)
{
    wait_for_unseen_holders(RUN_MS, 4);
    cr_assert_str_eq(replay.story, "starvation");
}

Test(watch_clients, with_no_client_it_is_a_suspect)
{
    wait_for_unseen_holders(RUN_MS, 0);
    cr_assert_str_eq(replay.story, "suspect");
}

Test(watch_clients, one_that_moves_is_healthy)
{
    wait_for_unseen_holders(500, 4);
    cr_assert_str_eq(replay.story, "");
}

enum { LISTENER = 77, PEER = 200 };

static struct link *add_link(struct snapshot *snapshot, struct link link)
{
    static pid_t peer = PEER;
    struct link *added = ARENA_NEW(&snapshot->arena, struct link);
    *added = link;
    added->label = "there";
    added->peers = &peer;
    added->peer_count = snapshot->pid != PEER;
    DL_APPEND(snapshot->links, added);
    return added;
}

static void pass_clients_on(int set_aside, int connections)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = 10,
                                                        .set_aside = set_aside,
                                                        .longest_unanswered_ms = at_ms});
        for (int i = 0; i < connections; i++)
            add_link(&snapshot, (struct link){LINK_SOCKET, .listener = LISTENER, .is_quiet = true});
    }
}

Test(watch_clients, those_that_a_loop_sets_aside_wait_for_its_few_connections)
{
    pass_clients_on(10, 3);
    assert_clients_suspect("few connections");
    cr_assert(replay.last->chain->links == 3 && replay.last->chain->links_are_quiet);
}

Test(watch_clients, those_that_it_listens_to_are_long_polls)
{
    pass_clients_on(0, 3);
    cr_assert_str_eq(replay.story, "");
}

Test(watch_clients, so_are_those_that_have_a_connection_each)
{
    pass_clients_on(10, 10);
    cr_assert_str_eq(replay.story, "");
}

static void keep_a_helper(enum wait_kind kind, struct link awaited, bool answers)
{
    for (int64_t at_ms = 0; at_ms < RUN_MS; at_ms += LOOK_MS) {
        struct snapshot both[2], *server = new_snapshot(both), *helper = new_snapshot(both + 1);
        add_listening_loop(server);
        add_clients(server, (struct waiting_clients){.unsure = 10, .answers = answers * at_ms});
        add_link(server, (struct link){LINK_SOCKET, .is_quiet = true});
        helper->pid = PEER;
        struct thread *thread = add_thread(helper, kind, 1);
        thread->still_ms = at_ms;
        thread->wait.link = add_link(helper, awaited);
        replay_looks(&replay, both, COUNT_OF(both), at_ms);
    }
}

Test(watch_clients, a_helper_behind_a_lock_is_why_none_is_answered)
{
    keep_a_helper(WAIT_SYSTEM, (struct link){.kind = LINK_FILE_LOCK}, false);
    assert_clients_suspect("helper");
    cr_assert_eq(replay.last->chain->next->pid, PEER);
}

Test(watch_clients, but_it_holds_up_nobody_while_they_are)
{
    keep_a_helper(WAIT_SYSTEM, (struct link){.kind = LINK_FILE_LOCK}, true);
    cr_assert_str_eq(replay.story, "");
}

Test(watch_clients, nor_does_one_whose_output_is_not_read)
{
    keep_a_helper(WAIT_WRITE, (struct link){LINK_SOCKET, .is_unread = true}, false);
    cr_assert_str_eq(replay.story, "");
}

/* Each client has a thread, and a request that some other thread has passed on. */
static void wait_beside_calls(enum wait_kind kind, bool expires, int unread)
{
    enum { CLIENTS = 4 };
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_listening_loop(&snapshot);
        add_clients(&snapshot, (struct waiting_clients){.unanswered = CLIENTS,
                                                        .unread = unread,
                                                        .longest_unread_ms = at_ms,
                                                        .longest_unanswered_ms = at_ms});
        for (int i = 0; i < CLIENTS; i++) {
            add_thread(&snapshot, kind, 1)->wait.expires = expires;
            add_link(&snapshot, (struct link){LINK_SOCKET, .end = END_REMOTE});
        }
    }
}

Test(watch_clients, a_pile_up_for_other_threads_leads_on_by_their_calls)
{
    wait_beside_calls(WAIT_CONDVAR, false, 0);
    cr_assert(replay.last->cause == CAUSE_PILE_UP && replay.last->chain->end == END_REMOTE);
}

Test(watch_clients, a_pile_up_at_a_lock_does_not)
{
    wait_beside_calls(WAIT_LOCK, false, 0);
    cr_assert(replay.last->cause == CAUSE_PILE_UP && !replay.last->chain->links);
}

Test(watch_clients, threads_that_sleep_beside_such_calls_are_not_blamed)
{
    wait_beside_calls(WAIT_SLEEP, true, 10);
    assert_clients_suspect("unread");
    cr_assert(!replay.last->parties->waiters && replay.last->chain->links);
}
