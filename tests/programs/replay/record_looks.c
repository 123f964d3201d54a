/* The poolwatch command, which also writes each look that has a pool to ./PID.looks, for
 * tests/unit/replay.c to read. A pool of processes goes to ./PID-workers.looks.
 *
 *     build/bin/record_looks run -- build/samples/slow_service
 */
#include "base/macros.h"
#include "base/scoped.h"
#include "watch/episodes.h"

#include <jansson.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(episodes_update) __real_episodes_update, __wrap_episodes_update;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Ids are cut to what a JSON number holds, and to keep the files small. */
static int short_id(uint64_t id)
{
    return (int)(id % 100003) + 1;
}

static json_t *json_of_thread(const struct thread *thread)
{
    const struct frame *culprit = thread_is_blocked(thread) ? stack_culprit(thread->stack) : NULL;
    const struct wait *wait = &thread->wait;
    return json_pack("[iiiiiiiIIis?]", thread->tid, thread->pool ? short_id(thread->pool->id) : 0,
                     thread->activity, wait->kind, wait->expires, wait->repeats, thread->computes,
                     (json_int_t)thread->kernel.wakeups, (json_int_t)thread->still_ms,
                     wait->resource ? short_id(wait->resource->id) : 0,
                     culprit ? culprit->function : NULL);
}

static json_t *json_of_pool(const struct pool *pool)
{
    return json_pack("[iiiiiiIiiI]", short_id(pool->id), pool->max_workers, pool->can_grow,
                     pool->tentative, pool->is_event_loop, pool->of_processes,
                     (json_int_t)pool->queued, pool->more_queued, short_id(pool->progress),
                     (json_int_t)pool->tasks_started);
}

static json_t *json_of_resource(const struct resource *resource)
{
    json_t *holders = json_array();
    FOR_EACH(holder, resource->holders, resource->holder_count)
        json_array_append_new(holders, json_integer((*holder)->tid));
    return json_pack("[iiio]", short_id(resource->id), resource->size, resource->all_holders_known,
                     holders);
}

static json_t *json_of_look(const struct snapshot *snapshot, int64_t at_ms)
{
    json_t *pools = json_array(), *threads = json_array();
    json_t *resources = json_array(), *clients = json_array();
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next)
        json_array_append_new(pools, json_of_pool(pool));
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->pool || thread->computes || snapshot->resources)
            json_array_append_new(threads, json_of_thread(thread));
    for (const struct resource *each = snapshot->resources; each; each = each->next)
        json_array_append_new(resources, json_of_resource(each));
    for (const struct waiting_clients *each = snapshot->clients; each; each = each->next)
        json_array_append_new(clients, json_pack("[iiII]", each->unread, each->unanswered,
                                                 (json_int_t)each->longest_unread_ms,
                                                 (json_int_t)each->longest_unanswered_ms));
    return json_pack("{sIsosososo}", "ms", (json_int_t)at_ms, "pools", pools, "resources",
                     resources, "clients", clients, "threads", threads);
}

static void record(const struct snapshot *snapshot, int64_t at_ms)
{
    char path[64];
    snprintf(path, sizeof path, "%d%s.looks", snapshot->pid,
             snapshot->pools->of_processes ? "-workers" : "");
    SCOPED_FILE FILE *file = fopen(path, "ae");
    json_t *look = json_of_look(snapshot, at_ms);
    if (file && json_dumpf(look, file, JSON_COMPACT) == 0)
        fputc('\n', file);
    json_decref(look);
}

enum news __wrap_episodes_update(struct episodes *episodes, const struct clocks *clocks,
                                 struct snapshot *snapshot, struct finding *findings,
                                 int64_t unix_ms)
{
    if (snapshot->pools)
        record(snapshot, clocks->now_ms);
    return __real_episodes_update(episodes, clocks, snapshot, findings, unix_ms);
}
