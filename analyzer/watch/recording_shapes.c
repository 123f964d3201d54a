#include "watch/recording_shapes.h"

#include "facts/round.h"
#include "tell/json/shapes.h"
#include "tell/words/names.h"

#define IN(outer, member, shape) FIELD(#member, outer.member, shape, PRESENT_IF_SET)

static const char *const need_names[] = {
    [NEED_POOL] = "pool", [NEED_THREAD] = "thread",   [NEED_ALL] = "all",
    [NEED_ANY] = "any",   [NEED_OUTSIDE] = "outside", NULL,
};

// clang-format off
#define OWNER struct round
const struct shape recorded_round = {OBJECT(
    ALWAYS(now_ms, LONG), ALWAYS(stall_ms, LONG), IF_SET(is_asked, FLAG),
    IF_SET(is_complete, FLAG))};
#undef OWNER

#define OWNER struct thread
const struct shape recorded_thread = {OBJECT(
    ALWAYS(tid, INT), FIELD("sort", kind, ENUM(thread_kind_names), PRESENT_IF_SET), IF_SET(id, HEX),
    IF_SET(name, TEXT), IN(kernel, wakeups, LONG), IN(kernel, cpu_ns, LONG),
    IN(kernel, run_ns, LONG), IF_SET(still_ms, LONG), IF_SET(progress, HEX),
    IF_SET(polls, FLAG), IF_SET(computes, FLAG), IF_SET(managed, FLAG),
    IF_SET(is_housekeeping, FLAG), IF_SET(is_awaited, FLAG), IF_SET(activity, ENUM(activity_names)), IF_SET(why, TEXT),
    FIELD("wait", wait.kind, ENUM(wait_names), PRESENT_IF_SET), IN(wait, expires, FLAG),
    IN(wait, repeats, FLAG), IN(wait, pinned, FLAG), IN(wait, may_pace, FLAG),
    IN(wait, hears_clients, FLAG),
    IN(wait, is_inward, FLAG), IN(wait, is_signals_only, FLAG), IN(wait, detail, TEXT), IN(wait, advice, TEXT))};
#undef OWNER

#define OWNER struct task
static const struct shape task_shape = {OBJECT(
    IF_SET(id, HEX), IF_SET(function, TEXT), IF_SET(submitted_at, STACK))};
#undef OWNER

#define OWNER struct need
const struct shape recorded_need = {OBJECT(
    ALWAYS(kind, ENUM(need_names)), IF_SET(inferred_from, TEXT),
    IF_SET(task, SHAPE(.type = SHAPE_LINK, .size = sizeof(struct task), .item = &task_shape)))};
#undef OWNER

#define OWNER struct pool
const struct shape recorded_pool = {OBJECT(
    ALWAYS(id, HEX), ALWAYS(name, TEXT), IF_SET(library, TEXT), IF_SET(stopgap, TEXT),
    IF_SET(created_at, STACK), IF_SET(max_workers, INT), IF_SET(can_grow, FLAG),
    IF_SET(tentative, FLAG), IF_SET(is_event_loop, FLAG), IF_SET(wakes_itself, FLAG),
    IF_SET(of_processes, FLAG), IF_SET(processes, ARRAY(processes, process_count, INT)),
    IF_SET(queued, MEASURE), IF_SET(more_queued, FLAG), IF_SET(doubt, TEXT),
    IF_SET(origins, OF(LIST, origin_shape)), IF_SET(progress, HEX), IF_SET(tasks_started, LONG))};
#undef OWNER

#define OWNER struct resource
const struct shape recorded_resource = {OBJECT(
    ALWAYS(id, HEX), ALWAYS(name, TEXT), IF_SET(library, TEXT), IF_SET(stopgap, TEXT),
    IF_SET(size, INT), IF_SET(is_lock, FLAG), IF_SET(all_holders_known, FLAG),
    IF_SET(inferred_from, TEXT))};
#undef OWNER

#define OWNER struct link
const struct shape recorded_link = {LISTED, OBJECT(
    ALWAYS(kind, ENUM(link_names)), IF_SET(id, HEX), IF_SET(label, TEXT), IF_SET(from, TEXT),
    IF_SET(end, ENUM(end_names)), IF_SET(peers, ARRAY(peers, peer_count, INT)), IF_SET(listener, HEX),
    IF_SET(is_unread, FLAG), IF_SET(is_quiet, FLAG), IF_SET(waited_ms, MEASURE))};
#undef OWNER

#define OWNER struct hazard
const struct shape recorded_hazard = {OBJECT(
    ALWAYS(workers, INT), ALWAYS(tid, INT), ALWAYS(wait, ENUM(wait_names)), IF_SET(advice, TEXT),
    IF_SET(stack, STACK), IF_SET(submitted_at, STACK), IF_SET(inferred_from, TEXT))};
#undef OWNER

#define OWNER struct waiting_clients
static const struct shape clients_shape = {LISTED, OBJECT(
    ALWAYS(address, TEXT), ALWAYS(inode, HEX), IF_SET(listens, FLAG), IF_SET(unread, INT),
    IF_SET(unaccepted, INT), IF_SET(unanswered, INT), IF_SET(unsure, INT), IF_SET(connections, INT),
    IF_SET(longest_unread_ms, MEASURE), IF_SET(longest_unanswered_ms, MEASURE),
    IF_SET(answers, LONG), IF_SET(gave_up, LONG), IF_SET(turned_away, LONG), IF_SET(set_aside, INT),
    IF_SET(servers, ARRAY(servers, server_count, INT)),
    IF_SET(callers, ARRAY(callers, caller_count, INT)))};
#undef OWNER

#define OWNER struct snapshot
const struct shape recorded_snapshot = {OBJECT(
    ALWAYS(pid, INT), ALWAYS(program, TEXT), IN(identity, parent, INT), IN(identity, script, TEXT),
    IN(identity, title, TEXT), IN(identity, is_fork, FLAG),
    IF_SET(is_witness, FLAG), IF_SET(is_paused, FLAG),
    IF_SET(doubt, TEXT), IF_SET(has_unread_coroutines, FLAG), IF_SET(unread_runtime, TEXT),
    IF_SET(clients, OF(LIST, clients_shape)), IF_SET(links, OF(LIST, recorded_link)),
    IF_SET(caveats, OF(LIST, caveat_shape)))};
#undef OWNER
// clang-format on
