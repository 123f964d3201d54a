/* Who can end a wait? Only who can reach its object: a timer, a goroutine, a task in a queue, or
 * anybody at all if a global variable leads to it. */
#include "capture/runtimes/go/look.h"

#include "base/macros.h"

#include <limits.h>

enum { MOST_PROCESSORS = 4096, MOST_TIMERS = 1 << 20, MOST_PARTS = 200000 };
/* From a timer's function to its context, that one's map of children, and a child's channel. */
enum { TIMER_DEPTH = 7, TIMER_SEARCH_BYTES = 4096 };
/* For the globals, and again for all else. That takes some tens of milliseconds. */
enum { SEARCH_BYTES = 8 << 20 };
/* From a task to its closure, the future in that, and its channel. */
enum { TASK_DEPTH = 3 };
/* What many can reach, such as a server's signal to quit, says nothing of any one of them. */
enum { FEW_REACHERS = 4 };

/* An object in the heap that somebody waits on. */
struct target_object {
    struct goroutine_list *reachers;
    size_t count;
    struct pool *pool; /* a task in its queue can reach it */
};

struct reach {
    struct go_look *look;
    struct id_table targets;
    struct goroutine *goroutine; /* or `pool`: where the search under way began */
    struct pool *pool;
    bool is_complete;
    size_t parts;
    struct goroutine_list *pending;
};

static void for_each_timer(struct go_search *search,
                           void (*act)(struct go_search *, uint64_t timer))
{
    struct go_program *go = search->look->go;
    uint64_t array = go_word(go, go->all_processors), timers_left = MOST_TIMERS;
    /* Since Go 1.23 the heap has each timer's time beside it. */
    uint32_t stride = go_offset(go, TIMER_HEAP_ENTRY) ?: WORD_BYTES;
    for (uint64_t i = 0; i < MIN(go_word(go, go->all_processors + WORD_BYTES), MOST_PROCESSORS);
         i++) {
        uint64_t p = go_word(go, array + i * WORD_BYTES);
        uint64_t heap = p + (go_offset(go, P_TIMER_HEAP) ?: go_offset(go, P_TIMERS));
        uint64_t count = MIN(go_word(go, heap + WORD_BYTES), timers_left);
        go_heap_close(search->look, p); /* its buffers keep pointers that are long out of use */
        timers_left -= count;
        for (uint64_t entry = go_word(go, heap); count-- && go->reads_left > 0; entry += stride)
            if ((int64_t)go_get(go, go_word(go, entry), TIMER_WHEN) > 0)
                act(search, go_word(go, entry));
    }
}

static void search_timer(struct go_search *search, uint64_t timer)
{
    uint64_t argument = timer + go_offset(search->look->go, TIMER_ARGUMENT) + WORD_BYTES;
    go_search(search, &(struct range){argument, argument + 1}, 1);
}

static void note_timer(struct go_search *search, uint64_t address, int depth)
{
    (void)depth;
    struct go_object *object = id_table_find(&search->look->objects, address);
    int64_t when = *(int64_t *)search->context;
    if (object && (!object->timer_ns || when < object->timer_ns))
        object->timer_ns = when;
}

static void time_objects(struct go_search *search, uint64_t timer)
{
    struct go_program *go = search->look->go;
    uint64_t argument = go_word(go, timer + go_offset(go, TIMER_ARGUMENT) + WORD_BYTES);
    *(int64_t *)search->context = (int64_t)go_get(go, timer, TIMER_WHEN);
    search->bytes_left = TIMER_SEARCH_BYTES;
    if (go_is_channel(go, argument))
        note_timer(search, argument, 1);
    else
        search_timer(search, timer);
}

void go_read_timers(struct go_look *look)
{
    FOR_EACH_GOROUTINE(goroutine, look)
    FOR_EACH(address, goroutine->objects,
             goroutine->trace->park > PARK_COND ? goroutine->object_count : 0)
        go_object(look, *address);
    int64_t when;
    if (id_table_count(&look->objects))
        for_each_timer(
            &(struct go_search){look, TIMER_DEPTH, .visit = note_timer, .context = &when},
            time_objects);
    FOR_EACH_GOROUTINE(goroutine, look)
    FOR_EACH(address, goroutine->objects, goroutine->object_count)
        goroutine->thread->wait.expires |= go_is_due(look, go_object(look, *address)->timer_ns);
}

static void note_reacher(struct go_search *search, uint64_t address, int depth)
{
    (void)depth;
    struct reach *reach = search->context;
    struct target_object *target = id_table_find(&reach->targets, address);
    if (target && reach->pool) {
        target->pool = reach->pool;
    } else if (target && reach->parts++ < MOST_PARTS) {
        go_list(reach->look, &target->reachers, reach->goroutine);
        target->count++;
    }
}

static struct range buffer_of(struct go_program *go, uint64_t channel)
{
    uint64_t start = go_get(go, channel, CHANNEL_BUFFER);
    uint64_t size = go_type_size(go, go_get(go, channel, CHANNEL_TYPE));
    return (struct range){start,
                          start + MIN(go_get(go, channel, CHANNEL_CAPACITY) * size, SEARCH_BYTES)};
}

/* What lies in a pool's queue is out of reach of all but the worker that will take it. */
static void search_heap(struct reach *reach)
{
    struct go_look *look = reach->look;
    struct go_program *go = look->go;
    FOR_EACH_GOROUTINE(goroutine, look)
    FOR_EACH(address, goroutine->objects, goroutine->object_count)
        ID_TABLE_GET(&reach->targets, go_heap_object(look, *address), struct target_object);
    for (struct pool *pool = look->snapshot->pools; pool; pool = pool->next)
        if (go_heap_object(look, buffer_of(go, pool->id).start) != pool->id)
            go_heap_close(look, buffer_of(go, pool->id).start);
    struct go_search globals = {look, INT_MAX, SEARCH_BYTES, .shares = true};
    for_each_timer(&globals, search_timer);
    go_search(&globals, (struct range[]){go->data, go->bss}, 2);

    /* If some of what is shared has not been marked, a long search would only stray into that. */
    struct go_search search = {look, globals.bytes_left < 0 ? TASK_DEPTH : INT_MAX, SEARCH_BYTES,
                               .visit = note_reacher, .context = reach};
    for (reach->pool = look->snapshot->pools; reach->pool; reach->pool = reach->pool->next)
        if (reach->pool->queued > 0)
            go_search(&search, (struct range[]){buffer_of(go, reach->pool->id)}, 1);
    FOR_EACH_GOROUTINE(goroutine, look)
    go_search_stack(&search, reach->goroutine = goroutine);
    reach->is_complete =
        globals.bytes_left >= 0 && search.bytes_left >= 0 && reach->parts < MOST_PARTS;
    reach->parts = 0;
}

static void add_goroutine(struct reach *reach, struct need *need, struct goroutine *other,
                          const char *why)
{
    need_add_part(need, need_thread(reach->look->snapshot, go_thread(reach->look, other), why));
    reach->parts++;
    if (!other->matters)
        go_list(reach->look, &reach->pending, other);
    other->matters = true;
}

/* Adds those that can reach it. False if others may too. */
static bool add_reachers(struct reach *reach, struct need *need, const struct goroutine *waiter,
                         uint64_t address)
{
    struct go_look *look = reach->look;
    if (!id_table_count(&reach->targets))
        search_heap(reach);
    const struct target_object *target =
        id_table_find(&reach->targets, go_heap_object(look, address));
    bool is_private = target && !go_heap_is_shared(look, address) && reach->parts < MOST_PARTS &&
                      (reach->is_complete || target->pool);
    /* A goroutine that runs may have the only pointer in a register. */
    const char *why = reach->is_complete && !look->running
                          ? NULL
                          : "nothing else was seen to refer to what they wait on";
    if (is_private && target->pool)
        need_add_part(need, need_pool(look->snapshot, target->pool, why));
    FOR_EACH_LISTED(each, target && (is_private || target->count <= FEW_REACHERS) ? target->reachers
                                                                                  : NULL)
    {
        const struct thread *other = each->goroutine->thread;
        bool waits_alike = other && other->wait.object == address &&
                           each->goroutine->object_count == 1 && !other->wait.expires;
        if (each->goroutine != waiter && !waits_alike &&
            (is_private || (other && other->wait.fd >= 0)))
            add_goroutine(reach, need, each->goroutine, why);
    }
    return is_private;
}

/* False if something else may end the wait too. */
static bool add_enders(struct reach *reach, struct need *need, const struct goroutine *waiter,
                       uint64_t address)
{
    const struct go_object *object = go_object(reach->look, address);
    bool is_group = waiter->trace->park == PARK_GROUP;
    if (object->pool && object->senders) {
        need_add_part(need, need_pool(reach->look->snapshot, object->pool,
                                      "only the workers were seen to receive from their channel"));
    } else if (object->enders && (is_group || object->senders) && reach->parts < MOST_PARTS) {
        need->kind = is_group ? NEED_ALL : NEED_ANY;
        FOR_EACH_LISTED(each, object->enders)
        add_goroutine(reach, need, each->goroutine,
                      "the code of one goroutine would go on to end the wait of the next");
    } else {
        /* To a task that holds others up, a timer that is not due soon is as good as none. */
        return object->timer_ns ? waiter->thread->pool != NULL
                                : add_reachers(reach, need, waiter, address);
    }
    return true;
}

static void add_need(struct reach *reach, struct goroutine *waiter)
{
    struct snapshot *snapshot = reach->look->snapshot;
    struct wait *wait = &waiter->thread->wait;
    if (wait->need || wait->resource || !waiter->object_count || wait->kind == WAIT_LOCK ||
        (wait->expires && waiter->trace->is_awaited && !waiter->thread->pool))
        return;
    struct need *need = need_new(snapshot, NEED_ANY);
    bool is_known = true;
    FOR_EACH(address, waiter->objects, waiter->object_count)
        is_known &= add_enders(reach, need, waiter, *address);
    if (!is_known && need->parts)
        need_add_part(need, need_new(snapshot, NEED_OUTSIDE));
    wait->need = need->parts && !need->parts->next ? need->parts : need->parts ? need : NULL;
}

void go_add_needs(struct go_look *look)
{
    struct reach reach = {.look = look};
    FOR_EACH_GOROUTINE(goroutine, look)
    {
        FOR_EACH(address, goroutine->objects,
                 goroutine->trace->park > PARK_COND ? goroutine->object_count : 0) {
            struct wait *wait = &goroutine->thread->wait;
            bool is_timed =
                go_object(look, *address)->timer_ns && !wait->expires && !goroutine->matters;
            if (!wait->resource &&
                (is_timed ||
                 go_type_is(look->go, go_get(look->go, *address, CHANNEL_TYPE), "os.Signal")))
                wait->need = need_new(look->snapshot, NEED_OUTSIDE);
        }
        goroutine->matters |= goroutine->thread && goroutine->trace->is_awaited;
        if (goroutine->matters)
            go_list(look, &reach.pending, goroutine);
    }
    while (reach.pending) {
        struct goroutine *waiter = reach.pending->goroutine;
        reach.pending = reach.pending->next;
        add_need(&reach, waiter);
    }
    id_table_clear(&reach.targets, NULL);
}
