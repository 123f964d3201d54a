/* One fact refers to another by its place: a thread among the threads and then the coroutines, and
 * a pool, a resource or a link in its list. A stack is written once, on a line of its own, and from
 * then on is referred to by its hash. */
#include "watch/recording.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "tell/json.h"
#include "tell/json/write.h"
#include "tell/scratch.h"
#include "watch/recording_shapes.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>

/* Minutes of a usual watch. A forgotten recording must not fill a disk. */
enum { MOST_BYTES = 16 << 20 };

void recorder_init(struct recorder *recorder, const char *path)
{
    const char *mark = path ? strstr(path, "%p") : NULL;
    SCOPED_FREE char *name =
        mark ? xasprintf("%.*s%d%s", (int)(mark - path), path, getpid(), mark + 2) : NULL;
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
    *recorder = (struct recorder){.fd = path ? open(name ?: path, flags, S_IRUSR | S_IWUSR) : -1};
}

void recorder_deinit(struct recorder *recorder)
{
    scoped_close(&recorder->fd);
    id_table_clear(&recorder->stacks, NULL);
}

struct writing {
    struct recorder *recorder;
    struct arena *arena;
    const struct snapshot *snapshot;
};

/* A recording that cannot be written is given up, since the watch matters more. */
static void write_line(struct recorder *recorder, json_t *json)
{
    SCOPED_FREE char *line = json_take_line(json);
    ssize_t length = (ssize_t)strlen(line);
    recorder->bytes += length;
    if (recorder->fd >= 0 &&
        (write(recorder->fd, line, length) != length || recorder->bytes > MOST_BYTES))
        close(take_fd(&recorder->fd));
}

static void set_place(json_t *json, const char *key, size_t place)
{
    json_object_set_new(json, key, json_integer((json_int_t)place));
}

static size_t place_of_thread(const struct snapshot *snapshot, const struct thread *thread)
{
    return thread->kind == THREAD_OF_KERNEL ? (size_t)(thread - snapshot->threads)
                                            : snapshot->thread_count + thread->coroutine_index;
}

#define SET_PLACE_IN_LIST(json, key, list, item)                                     \
    do {                                                                             \
        size_t place = 0;                                                            \
        for (__typeof__(*(list)) *at = (list); (item) && at; at = at->next, place++) \
            if (at == (item))                                                        \
                set_place(json, key, place);                                         \
    } while (0)

static json_t *write_need(const struct writing *writing, const struct need *need)
{
    json_t *json = write_shape(writing->arena, &recorded_need, need);
    if (need->pool)
        set_place(json, "pool", need->pool->index);
    if (need->thread)
        set_place(json, "thread", place_of_thread(writing->snapshot, need->thread));
    if (need->parts)
        json_object_set_new(json, "parts", json_array());
    for (const struct need *part = need->parts; part; part = part->next)
        json_array_append_new(json_object_get(json, "parts"), write_need(writing, part));
    return json;
}

static json_t *write_thread(const struct writing *writing, const struct thread *thread)
{
    const struct wait *wait = &thread->wait;
    json_t *json = write_shape(writing->arena, &recorded_thread, thread);
    if (thread->pool)
        set_place(json, "pool", thread->pool->index);
    if (wait->fd >= 0)
        set_place(json, "fd", wait->fd);
    if (wait->need)
        json_object_set_new(json, "need", write_need(writing, wait->need));
    SET_PLACE_IN_LIST(json, "resource", writing->snapshot->resources, wait->resource);
    SET_PLACE_IN_LIST(json, "link", writing->snapshot->links, wait->link);
    if (!thread->stack)
        return json;
    json_int_t hash = (json_int_t)(stack_hash(thread->stack) >> 16);
    bool *is_written = ID_TABLE_GET(&writing->recorder->stacks, hash, bool);
    if (!*is_written)
        write_line(writing->recorder,
                   json_pack("{sIso}", "stack", hash, "frames",
                             write_shape(writing->arena, &stack_link_shape, &thread->stack)));
    *is_written = true;
    set_place(json, "stack", hash);
    return json;
}

static json_t *add_array(json_t *object, const char *key)
{
    json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

static json_t *write_snapshot(const struct writing *writing)
{
    const struct snapshot *snapshot = writing->snapshot;
    struct arena *arena = writing->arena;
    json_t *json = write_shape(arena, &recorded_snapshot, snapshot);
    json_t *pools = add_array(json, "pools"), *resources = add_array(json, "resources");
    json_t *hazards = add_array(json, "hazards"), *threads = add_array(json, "threads");
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next)
        json_array_append_new(pools, write_shape(arena, &recorded_pool, pool));
    for (const struct resource *each = snapshot->resources; each; each = each->next) {
        json_t *resource = write_shape(arena, &recorded_resource, each);
        json_t *holders = add_array(resource, "holders");
        FOR_EACH(holder, each->holders, each->holder_count)
            json_array_append_new(holders, json_integer(place_of_thread(snapshot, *holder)));
        json_array_append_new(resources, resource);
    }
    for (const struct hazard *each = snapshot->hazards; each; each = each->next) {
        json_t *hazard = write_shape(arena, &recorded_hazard, each);
        set_place(hazard, "pool", each->pool->index);
        json_array_append_new(hazards, hazard);
    }
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        json_array_append_new(threads, write_thread(writing, thread));
    for (size_t i = 0; i < snapshot->coroutine_count; i++)
        json_array_append_new(threads, json_null());
    for (const struct thread *each = snapshot->coroutines; each; each = each->next_coroutine)
        json_array_set_new(threads, place_of_thread(snapshot, each), write_thread(writing, each));
    return json;
}

void recorder_add(struct recorder *recorder, const struct round *round)
{
    if (recorder->fd < 0)
        return;
    SCRATCH(arena);
    json_t *json = write_shape(arena, &recorded_round, round);
    json_t *processes = add_array(json, "processes");
    FOR_EACH(snapshot, round->snapshots, round->count)
        json_array_append_new(processes,
                              write_snapshot(&(struct writing){recorder, arena, *snapshot}));
    write_line(recorder, json);
}
