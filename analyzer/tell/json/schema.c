/* Saved reports must open in every later release: add keys, but never change or require one. */
#include "tell/json/schema.h"

#include "tell/json/shapes.h"
#include "tell/words/names.h"

// clang-format off
#define OWNER struct frame
const struct shape frame_shape = {OBJECT(
    ALWAYS(function, TEXT),
    IF_SET(file, TEXT),
    IF_SET(line, INT),
    IF_SET(module, TEXT),
    IF_SET(build_id, TEXT),
    IF_SET(offset, HEX),
    IF_SET(inlined, FLAG),
    IF_SET(guessed, FLAG),
    IF_SET(library, FLAG),
    IF_SET(packaged, FLAG))};
#undef OWNER

#define OWNER struct stack
_Static_assert(offsetof(struct stack, frames) == 0, "a stack is written as its array of frames");
const struct shape stack_link_shape = {
    .type = SHAPE_LINK, .size = sizeof(struct stack), .item = ARRAY(frames, depth, &frame_shape)};
#undef OWNER

#define OWNER struct awaited_task
static const struct shape task_shape = {LISTED, OBJECT(
    ALWAYS(waiter, INT),
    IF_SET(runner, INT),
    FIELD("id", task.id, HEX, PRESENT_IF_SET),
    FIELD("function", task.function, TEXT, PRESENT_IF_SET),
    FIELD("submitted_at", task.submitted_at, STACK, PRESENT_IF_SET))};
#undef OWNER

#define OWNER struct waiters
static const struct shape waiters_shape = {LISTED, OBJECT(
    ALWAYS(tids, ARRAY(tids, count, INT)),
    IF_SET(name, TEXT),
    FIELD("sort", thread_kind, ENUM(thread_kind_names), PRESENT_IF_SET),
    ALWAYS(activity, ENUM(activity_names)),
    IF_SET(why, TEXT),
    ALWAYS(wait, ENUM(wait_names)),
    IF_SET(repeats, FLAG),
    IF_SET(expires, FLAG),
    IF_SET(pinned, FLAG),
    IF_SET(holds, FLAG),
    ALWAYS(awaits, ENUM(awaits_names)),
    IF_SET(awaited_name, TEXT),
    IF_SET(awaited_tid, INT),
    FIELD("awaited_sort", awaited_kind, ENUM(thread_kind_names), PRESENT_IF_SET),
    IF_SET(awaited_id, HEX),
    IF_SET(detail, TEXT),
    IF_SET(advice, TEXT),
    IF_SET(stack, STACK),
    IF_SET(tasks, OF(LIST, task_shape)))};
#undef OWNER

#define OWNER struct origin
const struct shape origin_shape = {LISTED, OBJECT(
    ALWAYS(count, LONG),
    IF_SET(function, TEXT),
    IF_SET(site, STACK))};
#undef OWNER

#define OWNER struct load
static const struct shape load_shape = {OBJECT(
    IF_SET(delay_ms, MEASURE),
    IF_SET(arrivals_per_s, REAL),
    IF_SET(served_per_s, REAL),
    IF_SET(blocked_share, REAL),
    IF_SET(estimated, FLAG))};
#undef OWNER

#define OWNER struct blocked_site
static const struct shape site_shape = {LISTED, OBJECT(
    NEEDED(share, REAL),
    ALWAYS(wait, ENUM(wait_names)),
    IF_SET(stack, STACK))};
#undef OWNER

#define OWNER struct waiting_clients
static const struct shape clients_shape = {LISTED, OBJECT(
    NEEDED(address, TEXT),
    ALWAYS(unread, INT),
    ALWAYS(unanswered, INT),
    ALWAYS(longest_unread_ms, MEASURE),
    ALWAYS(longest_unanswered_ms, MEASURE),
    IF_SET(unaccepted, INT),
    IF_SET(gave_up, LONG),
    IF_SET(turned_away, LONG))};
#undef OWNER

#define OWNER struct party
static const struct shape party_shape = {LISTED, OBJECT(
    ALWAYS(id, HEX),
    ALWAYS(name, TEXT),
    ALWAYS(role, ENUM(role_names)),
    IF_SET(pid, INT),
    IF_SET(program, TEXT),
    ALWAYS(is_pool, FLAG),
    IF_SET(is_resource, FLAG),
    IF_SET(is_event_loop, FLAG),
    IF_SET(is_lock, FLAG),
    IF_SET(of_processes, FLAG),
    IF_SET(library, TEXT),
    NEEDED(workers, INT),
    IF_SET(max_workers, INT),
    ALWAYS(blocked, INT),
    ALWAYS(idle, INT),
    IF_SET(unknown, INT),
    ALWAYS(self_waiting, INT),
    ALWAYS(queued, MEASURE),
    IF_SET(queued_at_least, FLAG),
    IF_SET(doubt, TEXT),
    IF_SET(queued_are_clients, FLAG),
    IF_SET(load, &load_shape),
    IF_SET(tasks_started, LONG),
    ALWAYS(stalled_ms, LONG),
    IF_SET(longest_block_ms, LONG),
    IF_SET(stopgap, TEXT),
    IF_SET(created_at, STACK),
    IF_SET(origins, OF(LIST, origin_shape)),
    IF_SET(sites, OF(LIST, site_shape)),
    ALWAYS(waiters, OF(LIST, waiters_shape)))};
#undef OWNER

#define OWNER struct arrival
static const struct shape arrival_shape = {LISTED, OBJECT(
    NEEDED(at, TEXT),
    NEEDED(from, TEXT))};
#undef OWNER

#define OWNER struct process_identity
static const struct shape identity_shape = {OBJECT(
    IF_SET(script, TEXT),
    IF_SET(title, TEXT),
    IF_SET(unit, TEXT),
    IF_SET(container, TEXT),
    IF_SET(pod, TEXT),
    IF_SET(machine, TEXT),
    IF_SET(among_machines, FLAG),
    IF_SET(arrivals, OF(LIST, arrival_shape)))};
#undef OWNER

#define OWNER struct step
static const struct shape step_shape = {LISTED, OBJECT(
    NEEDED(pid, INT),
    ALWAYS(program, TEXT),
    IF_SET(identity, &identity_shape),
    IF_SET(pool, TEXT),
    IF_SET(clients, INT),
    IF_SET(waiters, OF(LIST, waiters_shape)),
    IF_SET(links, INT),
    IF_SET(links_are_quiet, FLAG),
    ALWAYS(link, ENUM(link_names)),
    IF_SET(address, TEXT),
    IF_SET(from, TEXT),
    ALWAYS(end, ENUM(end_names)))};
#undef OWNER

#define OWNER struct moment
static const struct shape moment_shape = {OBJECT(
    ALWAYS(ago_ms, LONG),
    ALWAYS(workers, INT),
    ALWAYS(blocked, INT),
    ALWAYS(queued, MEASURE))};
#undef OWNER

#define OWNER struct caveat
const struct shape caveat_shape = {LISTED, OBJECT(
    NEEDED(text, TEXT),
    ALWAYS(blind, FLAG))};
#undef OWNER

#define OWNER struct finding
const struct shape finding_shape = {OBJECT(
    NEEDED(kind, ENUM(kind_names)),
    NEEDED(pid, INT),
    ALWAYS(program, TEXT),
    IF_SET(identity, &identity_shape),
    ALWAYS(uid, INT),
    IF_SET(unix_ms, LONG),
    ALWAYS(cause, ENUM(cause_names)),
    IF_SET(inferred_from, TEXT),
    IF_SET(tasks_to_deadlock, INT),
    FIELD("pool", parties, OF(HEAD, party_shape), REQUIRED),
    FIELD("others", parties, OF(TAIL, party_shape), PRESENT),
    IF_SET(clients, OF(LIST, clients_shape)),
    IF_SET(chain, OF(LIST, step_shape)),
    IF_SET(chain_is_cycle, FLAG),
    IF_SET(neighbours, OF(LIST, step_shape)),
    IF_SET(timeline, ARRAY(timeline, moments, &moment_shape)),
    IF_SET(caveats, OF(LIST, caveat_shape)))};
#undef OWNER

#define FINDING SHAPE(.type = SHAPE_LINK, .size = sizeof(struct finding), .item = &finding_shape)

#define OWNER struct recovery
const struct shape recovery_shape = {OBJECT(
    NEEDED(was, ENUM(kind_names)),
    ALWAYS(lasted_ms, LONG),
    NEEDED(finding, FINDING))};
#undef OWNER

#define OWNER struct overview
const struct shape overview_shape = {OBJECT(
    NEEDED(pid, INT),
    ALWAYS(program, TEXT),
    IF_SET(identity, &identity_shape),
    FIELD("threads", thread_count, LONG, PRESENT),
    ALWAYS(parties, OF(LIST, party_shape)),
    IF_SET(clients, OF(LIST, clients_shape)),
    IF_SET(caveats, OF(LIST, caveat_shape)))};
#undef OWNER

#define OWNER struct summary
const struct shape summary_shape = {OBJECT(
    NEEDED(outcome, ENUM(outcome_names)),
    IF_SET(command, TEXT),
    ALWAYS(command_status, INT),
    ALWAYS(elapsed_ms, LONG),
    ALWAYS(processes, LONG),
    ALWAYS(pools, LONG),
    ALWAYS(tasks, LONG),
    FIELD("deadlocks", findings[FINDING_DEADLOCK], LONG, PRESENT),
    FIELD("starvations", findings[FINDING_STARVATION], LONG, PRESENT),
    FIELD("saturations", findings[FINDING_SATURATION], LONG, PRESENT),
    FIELD("hazards", findings[FINDING_HAZARD], LONG, PRESENT),
    FIELD("suspects", findings[FINDING_SUSPECT], LONG, PRESENT),
    ALWAYS(suppressed, LONG),
    ALWAYS(fail_on, ENUM(kind_names)),
    ALWAYS(unwatched, OF(LIST, caveat_shape)),
    IF_SET(unsure, TEXT),
    IF_SET(worst, FINDING))};
#undef OWNER
// clang-format on
