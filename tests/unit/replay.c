#include "replay.h"

#include "base/macros.h"
#include "judge/verdict.h"
#include "support/harness.h"
#include "tell/saved.h"

#include <utlist.h>

static void tell(struct replay *replay, const char *word)
{
    replay->story =
        arena_printf(&replay->arena, "%s%s%s", replay->story, *replay->story ? " " : "", word);
}

static void on_finding(void *context, const struct finding *finding)
{
    static const char *const words[FINDING_KINDS] = {"suspect", "hazard", "saturation",
                                                     "starvation", "deadlock"};
    struct replay *replay = context;
    replay->last = keep_finding(&replay->arena, finding);
    tell(replay, words[finding->kind]);
}

static void on_recovery(void *context, const struct recovery *recovery)
{
    (void)recovery;
    tell(context, "recovery");
}

static void on_episode_lasts(void *context, const struct finding *finding, enum finding_kind now,
                             int64_t stalled_ms)
{
    struct replay *replay = context;
    (void)finding;
    if (now >= FINDING_STARVATION)
        replay->hung_ms = MAX(replay->hung_ms, stalled_ms);
}

void replay_init(struct replay *replay)
{
    *replay = (struct replay){
        .listener = {.context = replay,
                     .finding = on_finding,
                     .recovery = on_recovery,
                     .episode_lasts = on_episode_lasts},
        .clocks.stall_ms = REPLAY_STALL_MS,
        .episodes.listener = &replay->listener,
        .story = "",
    };
    arena_init(&replay->arena);
}

void replay_deinit(struct replay *replay)
{
    episodes_deinit(&replay->episodes);
    clocks_deinit(&replay->clocks);
    arena_deinit(&replay->arena);
}

/* The watcher takes them only when a report is due, and a recording shows when that was. */
static bool has_stacks(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->stack)
            return true;
    return false;
}

void replay_look(struct replay *replay, struct snapshot *snapshot, int64_t at_ms)
{
    snapshot->for_report = has_stacks(snapshot);
    replay->saw_pool |= snapshot->pools != NULL;
    clocks_advance(&replay->clocks, snapshot, at_ms - replay->clocks.now_ms);
    struct finding *findings = verdict_findings(snapshot, (struct criteria){REPLAY_STALL_MS, true});
    episodes_update(&replay->episodes, &replay->clocks, snapshot, findings, at_ms);
    snapshot_deinit(snapshot);
}

#define UNPACK(json, ...) cr_assert_eq(json_unpack(json, __VA_ARGS__), 0, "%s", json_describe(json))

static void read_pool(struct snapshot *snapshot, json_t *json)
{
    int id, max_workers, can_grow, tentative, is_event_loop, of_processes, more_queued, progress;
    json_int_t queued, tasks_started;
    UNPACK(json, "[iiiiiiIiiI!]", &id, &max_workers, &can_grow, &tentative, &is_event_loop,
           &of_processes, &queued, &more_queued, &progress, &tasks_started);
    struct pool *pool = snapshot_add_pool(snapshot, id, "pool");
    pool->max_workers = max_workers;
    pool->can_grow = can_grow;
    pool->tentative = tentative;
    pool->is_event_loop = is_event_loop;
    pool->of_processes = of_processes;
    pool->queued = queued;
    pool->more_queued = more_queued;
    pool->progress = progress;
    pool->tasks_started = tasks_started;
}

/* Its holders must be there already, though not yet filled in. */
static void read_resource(struct snapshot *snapshot, json_t *json)
{
    int id, size, all_holders_known;
    json_t *holders, *tid;
    UNPACK(json, "[iiio!]", &id, &size, &all_holders_known, &holders);
    struct resource *resource = ARENA_NEW(&snapshot->arena, struct resource);
    *resource = (struct resource){.id = id, .size = size, .all_holders_known = all_holders_known};
    resource->holders = ARENA_ARRAY(&snapshot->arena, struct thread *, json_array_size(holders));
    json_array_foreach(holders, resource->holder_count, tid)
        resource->holders[resource->holder_count] =
            snapshot_thread(snapshot, (pid_t)json_integer_value(tid));
    DL_APPEND(snapshot->resources, resource);
}

static void read_clients(struct snapshot *snapshot, json_t *json)
{
    struct waiting_clients *clients = ARENA_NEW(&snapshot->arena, struct waiting_clients);
    json_int_t unread_ms, unanswered_ms;
    UNPACK(json, "[iiII!]", &clients->unread, &clients->unanswered, &unread_ms, &unanswered_ms);
    clients->longest_unread_ms = unread_ms;
    clients->longest_unanswered_ms = unanswered_ms;
    DL_APPEND(snapshot->clients, clients);
}

static const struct stack *stack_in(struct arena *arena, json_t *function)
{
    const struct frame frame = {.function = json_string_value(function)};
    return frame.function ? stack_copy(arena, &(struct stack){&frame, 1}) : NULL;
}

static void read_thread(struct snapshot *snapshot, struct thread *thread, json_t *json)
{
    int pool, activity, kind, expires, repeats, computes, resource;
    json_int_t wakeups, still_ms;
    json_t *function;
    UNPACK(json, "[iiiiiiiIIio!]", &thread->tid, &pool, &activity, &kind, &expires, &repeats,
           &computes, &wakeups, &still_ms, &resource, &function);
    thread->wait = (struct wait){kind, .fd = -1, .expires = expires, .repeats = repeats};
    DL_SEARCH_SCALAR(snapshot->resources, thread->wait.resource, id, (uint64_t)resource);
    thread->computes = computes;
    thread->kernel.wakeups = wakeups;
    thread->still_ms = still_ms;
    thread->stack = stack_in(&snapshot->arena, function);
    if (pool)
        pool_add_worker(snapshot_pool(snapshot, pool), thread, activity);
}

static void read_look(struct snapshot *snapshot, json_t *look)
{
    size_t i;
    json_t *each, *threads = json_at(look, "threads");
    snapshot_init(snapshot, 1, "host");
    snapshot->thread_count = json_array_size(threads);
    snapshot->threads = ARENA_ARRAY(&snapshot->arena, struct thread, snapshot->thread_count);
    json_array_foreach(threads, i, each)
        snapshot->threads[i].inner_tid = (pid_t)json_integer_value(json_array_get(each, 0));
    json_array_foreach(json_at(look, "pools"), i, each)
        read_pool(snapshot, each);
    json_array_foreach(json_at(look, "resources"), i, each)
        read_resource(snapshot, each);
    json_array_foreach(json_at(look, "clients"), i, each)
        read_clients(snapshot, each);
    json_array_foreach(threads, i, each)
        read_thread(snapshot, &snapshot->threads[i], each);
}

void replay_recording(struct replay *replay, const char *name)
{
    size_t i;
    json_t *look, *looks = json_lines(textf(SOURCE_DIR "/tests/unit/data/looks/%s.jsonl", name));
    json_array_foreach(looks, i, look) {
        struct snapshot snapshot;
        read_look(&snapshot, look);
        replay_look(replay, &snapshot, json_integer_value(json_at(look, "ms")));
    }
    json_decref(looks);
    episodes_conclude(&replay->episodes, replay->clocks.now_ms);
}
