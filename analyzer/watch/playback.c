/* Reads what recording.c has written. */
#include "watch/recording.h"

#include "base/macros.h"
#include "tell/json/read.h"
#include "tell/lines.h"
#include "tell/scratch.h"
#include "watch/recording_shapes.h"

#include <utlist.h>

enum { LONGEST_LINE = 1 << 30 };

struct player {
    round_taker *take;
    void *context;
    struct arena arena;     /* of the stacks */
    struct id_table stacks; /* by hash */
};

/* The facts of one process that others refer to, by place. */
struct places {
    void **items;
    size_t count;
};

struct reading {
    struct player *player;
    struct snapshot *snapshot;
    struct places threads, pools, resources, links;
    struct error *error;
};

/* NULL if the reference is missing, or leads nowhere. */
static void *at_place(struct places places, const json_t *place)
{
    size_t index = (size_t)json_integer_value(place);
    return json_is_integer(place) && index < places.count ? places.items[index] : NULL;
}

static struct places places_for(struct snapshot *snapshot, const json_t *json, const char *key)
{
    size_t count = json_array_size(json_object_get(json, key));
    return (struct places){ARENA_ARRAY(&snapshot->arena, void *, count), count};
}

static bool read_into(const struct reading *reading, const struct shape *shape, const json_t *json,
                      void *value)
{
    return read_shape_into(&reading->snapshot->arena, shape, json, value, reading->error);
}

static struct need *read_need(const struct reading *reading, const json_t *json)
{
    struct need *need = need_new(reading->snapshot, NEED_OUTSIDE);
    if (!read_into(reading, &recorded_need, json, need))
        return NULL;
    need->pool =
        need->kind == NEED_POOL ? at_place(reading->pools, json_object_get(json, "pool")) : NULL;
    need->thread = need->kind == NEED_THREAD
                       ? at_place(reading->threads, json_object_get(json, "thread"))
                       : NULL;
    if ((need->kind == NEED_POOL || need->kind == NEED_THREAD) && !need->pool && !need->thread)
        return fail(reading->error, "a need leads nowhere"), NULL;
    size_t i;
    const json_t *each;
    json_array_foreach(json_object_get(json, "parts"), i, each) {
        struct need *part = read_need(reading, each);
        if (!part)
            return NULL;
        need_add_part(need, part);
    }
    return need;
}

static bool read_thread(const struct reading *reading, const json_t *json, struct thread *thread)
{
    const json_t *need = json_object_get(json, "need"), *fd = json_object_get(json, "fd");
    const struct stack **stack =
        id_table_find(&reading->player->stacks, json_integer_value(json_object_get(json, "stack")));
    struct pool *pool = at_place(reading->pools, json_object_get(json, "pool"));
    enum thread_kind kind = thread->kind;
    if (!read_into(reading, &recorded_thread, json, thread))
        return false;
    if ((kind == THREAD_OF_KERNEL) != (thread->kind == THREAD_OF_KERNEL))
        return fail(reading->error, "a coroutine is among the threads");
    thread->inner_tid = thread->tid;
    thread->stack = stack ? *stack : NULL;
    thread->wait.fd = fd ? (int)json_integer_value(fd) : -1;
    thread->wait.resource = at_place(reading->resources, json_object_get(json, "resource"));
    thread->wait.link = at_place(reading->links, json_object_get(json, "link"));
    if (pool)
        pool_add_worker(pool, thread, thread->activity);
    return !need || (thread->wait.need = read_need(reading, need));
}

static void add_threads(struct reading *reading, const json_t *json)
{
    struct snapshot *snapshot = reading->snapshot;
    size_t i;
    const json_t *each;
    reading->threads = places_for(snapshot, json, "threads");
    snapshot->threads = ARENA_ARRAY(&snapshot->arena, struct thread, reading->threads.count);
    json_array_foreach(json_object_get(json, "threads"), i, each)
        reading->threads.items[i] = json_object_get(each, "sort") || snapshot->coroutines
                                        ? snapshot_add_coroutine(snapshot, THREAD_ASYNC_TASK, 0, 0)
                                        : &snapshot->threads[snapshot->thread_count++];
}

static bool read_resource(struct reading *reading, const json_t *json, void **item)
{
    struct resource *resource = *item = snapshot_add_resource(reading->snapshot, 0, NULL);
    size_t i;
    const json_t *place;
    json_array_foreach(json_object_get(json, "holders"), i, place)
        if (at_place(reading->threads, place))
            resource_add_holder(reading->snapshot, resource, at_place(reading->threads, place));
    return read_into(reading, &recorded_resource, json, resource);
}

static bool read_hazard(struct reading *reading, const json_t *json)
{
    struct hazard *hazard = ARENA_NEW(&reading->snapshot->arena, struct hazard);
    hazard->pool = at_place(reading->pools, json_object_get(json, "pool"));
    if (hazard->pool)
        DL_APPEND(reading->snapshot->hazards, hazard);
    return read_into(reading, &recorded_hazard, json, hazard);
}

static bool read_snapshot(struct reading *reading, const json_t *json)
{
    struct snapshot *snapshot = reading->snapshot;
    bool is_sound = read_into(reading, &recorded_snapshot, json, snapshot);
    size_t i = 0;
    const json_t *each;
    reading->pools = places_for(snapshot, json, "pools");
    reading->resources = places_for(snapshot, json, "resources");
    reading->links = places_for(snapshot, json, "links");
    for (struct link *link = snapshot->links; link; link = link->next)
        reading->links.items[i++] = link;
    add_threads(reading, json);
    json_array_foreach(json_object_get(json, "pools"), i, each) {
        reading->pools.items[i] = snapshot_add_pool(snapshot, 0, NULL);
        is_sound = is_sound && read_into(reading, &recorded_pool, each, reading->pools.items[i]);
    }
    json_array_foreach(json_object_get(json, "resources"), i, each)
        is_sound = is_sound && read_resource(reading, each, &reading->resources.items[i]);
    json_array_foreach(json_object_get(json, "hazards"), i, each)
        is_sound = is_sound && read_hazard(reading, each);
    json_array_foreach(json_object_get(json, "threads"), i, each)
        is_sound = is_sound && read_thread(reading, each, reading->threads.items[i]);
    return is_sound;
}

static bool play_round(struct player *player, const json_t *json, struct error *error)
{
    SCRATCH(arena);
    const json_t *processes = json_object_get(json, "processes");
    size_t count = json_array_size(processes);
    struct snapshot *snapshots = ARENA_ARRAY(arena, struct snapshot, count);
    struct round round = {.snapshots = ARENA_ARRAY(arena, const struct snapshot *, count)};
    bool is_sound = read_shape_into(arena, &recorded_round, json, &round, error);
    for (; is_sound && round.count < count; round.count++) {
        struct reading reading = {player, &snapshots[round.count], .error = error};
        snapshot_init(reading.snapshot, 0, NULL);
        round.snapshots[round.count] = reading.snapshot;
        is_sound = read_snapshot(&reading, json_array_get(processes, round.count));
    }
    if (is_sound)
        player->take(player->context, &round, snapshots);
    FOR_EACH(snapshot, snapshots, round.count)
        snapshot_deinit(snapshot);
    return is_sound;
}

static bool play_line(void *context, char *line, size_t number, struct error *error)
{
    struct player *player = context;
    json_error_t fault;
    json_auto_t *json = json_loads(line, 0, &fault);
    (void)number;
    if (!json)
        return fail(error, "the line is damaged or cut off: %s", fault.text);
    const json_t *hash = json_object_get(json, "stack");
    if (!hash)
        return play_round(player, json, error);
    return read_shape_into(&player->arena, &stack_link_shape, json_object_get(json, "frames"),
                           ID_TABLE_GET(&player->stacks, json_integer_value(hash), struct stack *),
                           error);
}

bool recording_play(FILE *in, const char *path, round_taker *take, void *context,
                    struct error *error)
{
    struct player player = {take, .context = context};
    arena_init(&player.arena);
    bool is_whole = read_lines(in, path, LONGEST_LINE, play_line, &player, error);
    id_table_clear(&player.stacks, NULL);
    arena_deinit(&player.arena);
    return is_whole;
}
