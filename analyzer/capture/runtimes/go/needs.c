/* Who can end a wait? Only who can reach its object: a timer, a goroutine, a task in a queue, or
 * anybody at all if a global variable leads to it. */
#include "capture/runtimes/go/look.h"

#include <limits.h>

enum { MOST_PROCESSORS = 4096, MOST_TIMERS = 1 << 18, MOST_PARTS = 200000 };
/* From a timer's function to its context, that one's map of children, and a child's channel. */
enum { TIMER_DEPTH = 7, TIMER_SEARCH_BYTES = 4096 };
/* For the globals, and again for all else. That takes some tens of milliseconds. */
enum { SEARCH_BYTES = 8 << 20 };
/* From a task to its closure, the future in that, and its channel. */
enum { TASK_DEPTH = 3 };
/* What many can reach, such as a server's signal to quit, says nothing of any one of them. */
enum { FEW_REACHERS = 4 };

struct reach {
    struct go_look *look;
    struct goroutine *goroutine; /* or `pool`: where the search under way began */
    struct pool *pool;
    bool was_searched, is_complete;
    size_t parts;
    struct go_list pending;
};

/* The address of a processor's slice of timers; 0 after the last. */
static uint64_t timers_of(struct go_program *go, uint64_t index)
{
    struct slice all = go_slice(go, go->all_processors);
    uint64_t p = index < MIN(all.length, MOST_PROCESSORS) ? go_word(go, all.array + 8 * index) : 0;
    return p ? p + (go_offset(go, P_TIMER_HEAP) ?: go_offset(go, P_TIMERS)) : 0;
}

/* Its own channel, one that its function refers to, or one that carries nothing, as a context's. */
static void note_timer(struct go_search *search, uint64_t address)
{
    struct go_program *go = search->look->go;
    struct go_object *object = id_table_find(&search->look->objects, address);
    int64_t when = *(int64_t *)search->context;
    if (!object || !go_is_channel(go, address) || (object->timer_ns && object->timer_ns < when))
        return;
    if (search->depth <= 2 ||
        !(go_get(go, address, CHANNEL_CAPACITY) || go_element_size(go, address)))
        object->timer_ns = when;
}

static void read_timer(struct go_look *look, uint64_t timer)
{
    int64_t when = (int64_t)go_get(look->go, timer, TIMER_WHEN);
    uint64_t argument = timer + go_offset(look->go, TIMER_ARGUMENT) + WORD_BYTES;
    struct go_search search = {look, TIMER_DEPTH, TIMER_SEARCH_BYTES, .visit = note_timer,
                               .context = &when};
    if (when > 0 && go_is_channel(look->go, go_word(look->go, argument)))
        note_timer(&search, go_word(look->go, argument));
    else if (when > 0)
        go_search(&search, &(struct range){argument, argument + 1}, 1);
    look->has_timers |= when > 0;
}

void go_read_timers(struct go_look *look)
{
    struct go_program *go = look->go;
    /* Since Go 1.23 the slice has each timer's time beside it. */
    uint64_t stride = go_offset(go, TIMER_HEAP_ENTRY) ?: WORD_BYTES;
    for (uint64_t i = 0, timers; (timers = timers_of(go, i)); i++) {
        go_heap_close(look, timers); /* the processor's buffers keep pointers long out of use */
        uint64_t count = MIN(go_word(go, timers + WORD_BYTES), MOST_TIMERS);
        for (uint64_t entry = go_word(go, timers); count-- && go->reads_left > 0; entry += stride)
            read_timer(look, go_word(go, entry));
    }
    FOR_EACH(each, look->shown.items, look->shown.count)
        FOR_EACH(channel, (*each)->objects,
                 (*each)->trace->park > PARK_COND ? (*each)->object_count : 0) {
            struct wait *wait = &(*each)->thread->wait;
            int64_t when = go_object(look, *channel)->timer_ns;
            wait->expires |= go_is_due(look, when);
            if ((when && !go_is_due(look, when)) ||
                go_type_is(go, go_get(go, *channel, CHANNEL_TYPE), "os.Signal"))
                wait->need = need_new(look->snapshot, NEED_OUTSIDE);
        }
}

static void note_reacher(struct go_search *search, uint64_t address)
{
    struct reach *reach = search->context;
    struct go_object *object = id_table_find(&search->look->objects, address);
    if (object && reach->pool)
        object->reaching_pool = reach->pool;
    else if (object && reach->parts++ < MOST_PARTS)
        go_append(search->look, &object->reachers, reach->goroutine);
}

/* What lies in a pool's queue is out of reach of all but the worker that will take it. */
static void search_heap(struct reach *reach)
{
    struct go_look *look = reach->look;
    struct go_program *go = look->go;
    FOR_EACH(each, look->shown.items, look->shown.count)
        FOR_EACH(address, (*each)->objects, (*each)->object_count)
            go_object(look, go_heap_object(look, *address));
    for (struct pool *pool = look->snapshot->pools; pool; pool = pool->next)
        go_heap_close(look, go_get(go, pool->id, CHANNEL_BUFFER));
    struct go_search globals = {look, INT_MAX, SEARCH_BYTES, .shares = true};
    for (uint64_t i = 0, timers; (timers = timers_of(go, i)); i++)
        go_search(&globals, &(struct range){timers, timers + 1}, 1);
    go_search(&globals, (struct range[]){go->module.data, go->module.bss}, 2);

    /* If some of what is shared has not been marked, a long search would only stray into that. */
    struct go_search search = {look, globals.bytes_left < 0 ? TASK_DEPTH : INT_MAX, SEARCH_BYTES,
                               .visit = note_reacher, .context = reach};
    for (reach->pool = look->snapshot->pools; reach->pool; reach->pool = reach->pool->next) {
        uint64_t channel = reach->pool->id, start = go_get(go, channel, CHANNEL_BUFFER);
        uint64_t size = go_get(go, channel, CHANNEL_CAPACITY) * go_element_size(go, channel);
        go_search(&search, &(struct range){start, start + MIN(size, SEARCH_BYTES)}, 1);
    }
    /* The runtime's frames of a parked goroutine have only what it waits on, and stale words. */
    FOR_EACH(each, look->goroutines, look->count)
        go_search_stack(&search, reach->goroutine = each,
                        each->trace->park ? each->trace->caller : 0);
    reach->is_complete =
        globals.bytes_left >= 0 && search.bytes_left >= 0 && reach->parts < MOST_PARTS;
    reach->was_searched = true;
    reach->parts = 0;
}

static void add_goroutine(struct reach *reach, struct need *need, struct goroutine *other,
                          const char *why)
{
    need_add_part(need, need_thread(reach->look->snapshot, go_thread(reach->look, other), why));
    reach->parts++;
    if (!other->matters)
        go_append(reach->look, &reach->pending, other);
    other->matters = true;
}

/* False if others may reach it too. Then only those that wait for a descriptor are added, as the
 * likely way by which the wait leads on to another process. */
static bool add_reachers(struct reach *reach, struct need *need, const struct goroutine *waiter,
                         uint64_t address)
{
    struct go_look *look = reach->look;
    if (!reach->was_searched)
        search_heap(reach);
    const struct go_object *object = id_table_find(&look->objects, go_heap_object(look, address));
    if (!object || reach->parts >= MOST_PARTS)
        return false;
    bool is_private =
        !go_heap_is_shared(look, address) && (reach->is_complete || object->reaching_pool);
    /* A goroutine that runs may have the only pointer in a register. */
    bool is_proof = reach->is_complete && !look->running;
    const char *why = is_proof ? NULL : "nothing else was seen to refer to what they wait on";
    if (is_private && object->reaching_pool)
        need_add_part(need, need_pool(look->snapshot, object->reaching_pool, why));
    FOR_EACH(each, object->reachers.items, object->reachers.count) {
        const struct thread *other = (*each)->thread;
        bool waits_alike = (*each)->object_count == 1 && *(*each)->objects == address;
        bool leads_on = other && other->wait.fd >= 0 && object->reachers.count <= FEW_REACHERS;
        if (*each != waiter && !waits_alike && (is_private || leads_on))
            add_goroutine(reach, need, *each, why);
    }
    return is_private;
}

/* False if something else may end the wait too. */
static bool add_enders(struct reach *reach, struct need *need, const struct goroutine *waiter,
                       uint64_t address)
{
    const char *why = "each was seen to wait for something that the next one's code goes on to do";
    const struct go_object *object = go_object(reach->look, address);
    bool is_group = waiter->trace->park == PARK_GROUP;
    struct go_list enders = is_group ? object->holders[false] : object->workers;
    if (!enders.count || !(is_group || object->senders) || reach->parts >= MOST_PARTS)
        return add_reachers(reach, need, waiter, address);
    need->kind = is_group ? NEED_ALL : NEED_ANY;
    if (object->pool)
        need_add_part(need, need_pool(reach->look->snapshot, object->pool, why));
    FOR_EACH(each, enders.items, object->pool ? 0 : enders.count)
        add_goroutine(reach, need, *each, why);
    return true;
}

void go_add_needs(struct go_look *look)
{
    struct reach reach = {.look = look};
    FOR_EACH(each, look->shown.items, look->shown.count)
        if (((*each)->matters |= (*each)->trace->is_awaited && !(*each)->thread->wait.expires))
            go_append(look, &reach.pending, *each);
    for (size_t i = 0; i < reach.pending.count; i++) {
        const struct goroutine *waiter = reach.pending.items[i];
        struct wait *wait = &waiter->thread->wait;
        if (wait->need || wait->resource || wait->kind == WAIT_LOCK)
            continue;
        struct need *need = need_new(look->snapshot, NEED_ANY);
        bool is_known = true;
        FOR_EACH(address, waiter->objects, waiter->object_count)
            is_known &= add_enders(&reach, need, waiter, *address);
        if (!is_known && (need->parts || look->has_timers))
            need_add_part(need, need_new(look->snapshot, NEED_OUTSIDE));
        wait->need = need->parts && need->parts->next ? need : need->parts;
    }
}
