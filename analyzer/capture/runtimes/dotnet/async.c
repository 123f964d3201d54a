#include "capture/runtimes/dotnet/async.h"

#include "base/hash.h"

#include <utlist.h>

enum { MAX_DEPTH = 1024 };

/* What the chains with the same awaits have in common. */
struct chain_site {
    struct stack stack;
    struct permits permits;
    bool expires;
};

static bool is_due_soon(struct object owner)
{
    struct object timer = object_get(owner, "_timer");
    int64_t due_ms = object_number(timer, "_dueTime");
    return timer.type && due_ms >= 0 && due_ms < ENDLESS_TIMEOUT_S * INT64_C(1000);
}

/* A timeout is a token that a timer will cancel, or a promise with a timer of its own. */
static bool has_timeout(const struct suspended_methods *all, const struct suspended *method)
{
    uint64_t words[MAX_REFERENCES];
    size_t count = references_of(all, method->machine, words);
    FOR_EACH(word, words, count)
        if (is_due_soon(object_at(method->box.heap, *word)))
            return true;
    return false;
}

static void describe_site(struct async_reading *reading, const struct async_chain *chain,
                          size_t depth, struct chain_site *site)
{
    struct frame *frames = ARENA_ARRAY(&reading->snapshot->arena, struct frame, depth);
    const struct suspended *method = chain->innermost;
    bool has_sources = false;
    for (size_t i = 0; i < depth; i++, method = method->outer) {
        frames[i] = method->site->frame;
        has_sources |= frames[i].file != NULL;
        permits_add(&site->permits, method->site->permits);
        site->expires |= has_timeout(&reading->all, method);
    }
    /* A program is published with its own PDBs, and without those of its packages. */
    FOR_EACH(frame, frames, depth)
        frame->library |= has_sources && !frame->file;
    site->stack = (struct stack){frames, depth};
}

static void read_wait(struct object awaited, struct wait *wait)
{
    wait->kind = WAIT_RESULT;
    if (object_is(awaited, "DelayPromise")) {
        wait->kind = WAIT_SLEEP;
        wait->detail = "Task.Delay";
        wait->advice = "give back what this method holds before it delays";
    } else if (object_is(awaited, "SocketAsyncEventArgs")) {
        struct object handle = object_get(object_get(awaited, "_currentSocket"), "_handle");
        wait->kind = WAIT_READ;
        wait->fd = handle.type ? (int)object_number(handle, "handle") : -1;
    }
}

static void add_chain(struct async_reading *reading, struct suspended *innermost,
                      struct id_table *sites)
{
    enum { NUMBERS = 1000000 };
    struct async_chain *chain = ARENA_NEW(&reading->snapshot->arena, struct async_chain);
    chain->innermost = chain->outermost = innermost;
    uint64_t place = 0;
    size_t depth = 0;
    for (struct suspended *method = innermost; method && depth < MAX_DEPTH;
         method = method->outer, depth++) {
        method->chain = chain;
        chain->outermost = method;
        place = (place ^ (uintptr_t)method->site) * HASH_SEED;
    }
    struct chain_site **site = ID_TABLE_GET(sites, place, struct chain_site *);
    if (!*site)
        describe_site(reading, chain, depth,
                      *site = ARENA_NEW(&reading->snapshot->arena, struct chain_site));
    uint64_t id = chain->outermost->box.address;
    struct thread *coroutine = chain->coroutine = snapshot_add_coroutine(
        reading->snapshot, THREAD_ASYNC_TASK, id, (pid_t)(id / sizeof id % NUMBERS));
    coroutine->stack = &(*site)->stack;
    coroutine->wait.expires = (*site)->expires;
    read_wait(innermost->awaited, &coroutine->wait);
    /* Each turn of a polling loop has a new delay, and is no progress. */
    coroutine->progress =
        coroutine->wait.kind == WAIT_SLEEP ? innermost->box.address : innermost->awaited.address;
    chain->permits = (*site)->permits;
    LL_PREPEND(reading->chains, chain);
}

static void need_chain(struct async_reading *reading, struct async_chain *waiter,
                       const struct async_chain *chain)
{
    struct wait *wait = &waiter->coroutine->wait;
    struct need *need = need_thread(reading->snapshot, chain->coroutine, NULL);
    if (!wait->need)
        wait->need = need_new(reading->snapshot, NEED_ALL);
    need_add_part(wait->need, need);
    wait->kind = need == wait->need->parts ? WAIT_RESULT : WAIT_ALL;
    wait->advice = "give back what this method holds before it awaits other tasks";
    waiter->coroutine->progress += chain->coroutine->progress;
}

/* The end of a chain completes promises, such as those of Task.WhenAll and Task.Run, until one of
 * them continues another chain or wakes a thread. What lies beyond a race does not need it. */
static void follow_continuations(struct async_reading *reading, struct async_chain *chain)
{
    enum { MAX_PROMISES = 8 };
    const struct suspended *awaited =
        suspended_in(&reading->all, chain->innermost->awaited.address);
    if (awaited && awaited->chain)
        need_chain(reading, chain, awaited->chain);
    struct object next = chain->outermost->box;
    for (int i = 0; i < MAX_PROMISES && next.type && !dotnet_has_other_way(next); i++) {
        next = object_get(next, "m_continuationObject");
        const struct suspended *method = suspended_in(&reading->all, next.address);
        if (method && method->chain)
            need_chain(reading, method->chain, chain);
        else if (object_is(next, "SetOn@(Invoke|Countdown)Mres"))
            *ID_TABLE_GET(&reading->process->events, next.address, struct thread *) =
                chain->coroutine;
        next = method ? (struct object){0} : next;
    }
}

/* Its variables tell that a loop has got on. Its awaiter is among them, and is left out. */
static uint64_t hash_variables(const struct async_reading *reading, const struct async_chain *chain)
{
    uint64_t hash = chain->coroutine->progress;
    const struct suspended *method = chain->innermost;
    for (size_t i = 0; i < chain->coroutine->stack->depth; i++, method = method->outer)
        FOR_EACH(field, method->machine.type->fields, method->machine.type->field_count)
            if (field->size || field->is_reference)
                hash = hash_number(hash, heap_number(&reading->process->clr.heap,
                                                     method->machine.address + field->offset,
                                                     field->size ?: sizeof hash));
    return hash;
}

void dotnet_read_async(struct dotnet_process *process)
{
    struct clr *clr = &process->clr;
    struct snapshot *snapshot = process->view->look->snapshot;
    struct async_reading reading = {process, snapshot,
                                    .all = {.clr = clr, .arena = &snapshot->arena}};
    process->anchor = process->anchor ?: clr_static_address(clr, "AppContext", "s_dataStore");
    uint64_t anchor = heap_pointer(&clr->heap, process->anchor);
    if (!anchor || !target_is_live(clr->heap.target)) {
        /* The runtime is starting, or this is a core, which does not say what was only reserved. */
        snapshot->has_unread_coroutines = true;
        return;
    }
    heap_read_ahead(&clr->heap, true);
    if (suspended_find(&reading.all, anchor)) {
        struct id_table sites = {0};
        FOR_EACH(method, reading.all.methods, reading.all.count)
            if (!method->inner)
                add_chain(&reading, method, &sites);
        id_table_clear(&sites, NULL);
    } else {
        snapshot->has_unread_coroutines = true;
        snapshot_add_caveat(
            snapshot, "suspended async methods cannot be seen: the heap is too large to search",
            false);
    }
    async_add_semaphores(&reading);
    async_add_http_pools(&reading);
    async_add_channels(&reading);
    for (struct async_chain *chain = reading.chains; chain; chain = chain->next) {
        struct thread *coroutine = chain->coroutine;
        if (chain->holds || coroutine->pool)
            coroutine->progress = hash_variables(&reading, chain);
        follow_continuations(&reading, chain);
    }
    for (struct async_chain *chain = reading.chains; chain; chain = chain->next)
        if (chain->coroutine->pool)
            chain->coroutine->pool->progress += chain->coroutine->progress;
    suspended_deinit(&reading.all);
    heap_read_ahead(&clr->heap, false);
}
