#include "base/hash.h"
#include "capture/runtimes/dotnet/async.h"
#include "capture/runtimes/dotnet/waits.h"
#include "capture/runtimes/managed/holders.h"

#include <utlist.h>

/* Each of these takes a pass over all chains. */
enum { MAX_RESOURCES = 64, MAX_POOLS = 1024 };

static struct object this_of(const struct suspended *method)
{
    return object_get(method->machine, "<>4__this");
}

/* With a timeout or a token, the semaphore's own method awaits the permit. */
static uint64_t awaited_semaphore(const struct async_reading *reading,
                                  const struct suspended *method)
{
    struct object task = object_get(method->machine, "asyncWaiter");
    const uint64_t *semaphore =
        id_table_find(&reading->all.semaphores, task.address ?: method->awaited.address);
    return semaphore ? *semaphore : 0;
}

/* A method that computes, or is in the thread pool's queue, may hold a permit unseen. */
static bool are_all_at_rest(const struct async_reading *reading)
{
    const struct work_queue *queue = reading->process->pool_queue;
    for (const struct thread *worker = queue && queue->pool ? queue->pool->workers : NULL; worker;
         worker = worker->next)
        if (worker->computes || (worker->activity == ACTIVITY_BLOCKED && !worker->stack))
            return false;
    return !queue || !queue->is_exhausted || queue->length <= 0;
}

/* One that nobody is seen to give back is a signal, and no store of permits. */
static struct resource *add_semaphore(struct async_reading *reading, uint64_t address)
{
    struct permits wanted = {0}; /* the fields by which its waiters know it */
    bool is_given_back = false;
    struct async_chain *chain;
    LL_FOREACH(reading->chains, chain) {
        if (chain->coroutine->wait.object != address ||
            permits_hold(&wanted, chain->permits.wanted))
            continue;
        permits_add(&wanted, (struct permits){.held = {chain->permits.wanted}});
        is_given_back |= chain->permits.gives_back;
    }
    if (!is_given_back)
        return NULL;
    struct resource *resource = dotnet_semaphore(reading->process, address, &wanted);
    LL_FOREACH(reading->chains, chain) {
        if (permits_overlap(&chain->permits, &wanted)) {
            resource_add_holder(reading->snapshot, resource, chain->coroutine);
            chain->holds = true;
        }
    }
    /* With no maximum it forgets its size. As no permit is left, that is how many are out. */
    if (!resource->size && are_all_at_rest(reading))
        resource->size = (int)resource->holder_count;
    resource->all_holders_known =
        resource->size && resource->holder_count >= (size_t)resource->size;
    return resource;
}

void async_add_semaphores(struct async_reading *reading)
{
    struct id_table resources = {0};
    struct async_chain *chain;
    LL_FOREACH(reading->chains, chain)
        chain->coroutine->wait.object = awaited_semaphore(reading, chain->innermost);
    LL_FOREACH(reading->chains, chain) {
        struct wait *wait = &chain->coroutine->wait;
        if (!wait->object)
            continue;
        int64_t timeout_ms = object_number(chain->innermost->machine, "millisecondsTimeout");
        wait->kind = WAIT_SEMAPHORE;
        wait->expires |= timeout_ms > 0 && timeout_ms < ENDLESS_TIMEOUT_S * INT64_C(1000);
        struct resource **resource = id_table_find(&resources, wait->object);
        if (!resource && chain->permits.wanted && id_table_count(&resources) < MAX_RESOURCES) {
            resource = ID_TABLE_GET(&resources, wait->object, struct resource *);
            *resource = add_semaphore(reading, wait->object);
        }
        wait->resource = resource ? *resource : NULL;
    }
    id_table_clear(&resources, NULL);
}

struct connection_search {
    struct async_reading *reading;
    struct object pool;
    struct holder_search *holders;
};

static bool is_connection(void *context, uint64_t address)
{
    const struct connection_search *search = context;
    struct object object = object_at(search->pool.heap, address);
    return object_is(object, "HttpConnection") &&
           object_get(object, "_pool").address == search->pool.address;
}

static void visit_references(const struct connection_search *search, struct object object,
                             struct holder_search *holders)
{
    uint64_t words[MAX_REFERENCES];
    size_t count = references_of(&search->reading->all, object, words);
    FOR_EACH(word, words, count)
        holders_visit(holders, *word);
}

/* A task leads to the variables of other methods. */
static void each_reference(void *context, uint64_t address, struct holder_search *holders)
{
    const struct connection_search *search = context;
    struct object object = object_at(search->pool.heap, address);
    if (address != search->pool.address && !object_is(object, "@(Task|Thread|*Timer*)"))
        visit_references(search, object, holders);
}

static bool visit_word(void *context, uint64_t slot, uint64_t word)
{
    (void)slot;
    const struct connection_search *search = context;
    if (word >= search->reading->all.heap_start && word < search->reading->all.heap_end)
        holders_visit(search->holders, word);
    return true;
}

static bool each_variable(void *context, const struct thread *thread, struct holder_search *holders)
{
    struct connection_search *search = context;
    search->holders = holders;
    if (thread->kind == THREAD_OF_KERNEL) {
        dotnet_scan_stack(search->pool.heap, thread, visit_word, search);
        return thread->kernel.sp;
    }
    const struct suspended *method = suspended_in(&search->reading->all, thread->id);
    for (; method; method = method->inner)
        visit_references(search, method->machine, holders);
    return true;
}

/* A request that finds room for another connection awaits that one, and not a loan. */
static struct object full_http_pool(const struct suspended *method)
{
    struct object pool = {0};
    if (method->outer && object_is(this_of(method), "TaskCompletionSourceWithCancellation`1"))
        for (int i = 0; method && i < 3 && !object_is(pool, "HttpConnectionPool"); i++)
            pool = (method = method->outer) ? this_of(method) : pool;
    int64_t size = object_number(pool, "_maxHttp11Connections");
    bool is_full = size > 0 && object_number(pool, "_associatedHttp11ConnectionCount") >= size &&
                   !object_number(pool, "_pendingHttp11ConnectionCount");
    return is_full ? pool : (struct object){0};
}

void async_add_http_pools(struct async_reading *reading)
{
    struct runtime_view *view = reading->process->view;
    struct connection_search searches[MAX_RESOURCES];
    size_t count = 0;
    bool is_new;
    for (struct async_chain *chain = reading->chains; chain && count < MAX_RESOURCES;
         chain = chain->next) {
        struct object pool = full_http_pool(chain->innermost);
        if (!pool.type)
            continue;
        chain->coroutine->wait.kind = WAIT_SEMAPHORE;
        chain->coroutine->wait.advice = "dispose of each response before sending another request";
        chain->coroutine->wait.resource = view_resource(view, pool.address, &is_new);
        if (is_new)
            searches[count++] = (struct connection_search){reading, pool, NULL};
    }
    FOR_EACH(search, searches, count) {
        struct resource *resource = view_resource(view, search->pool.address, &is_new);
        resource->name = "connection pool";
        resource->library = "HttpClient";
        resource->stopgap = "raise MaxConnectionsPerServer";
        resource->size = (int)object_number(search->pool, "_maxHttp11Connections");
        holders_search(
            view, resource,
            &(struct object_graph){search, each_variable, each_reference, is_connection});
    }
}

/* The field is a static one, a variable, or one of `this` or of a closure. It may hold only one end
 * of the channel. */
static struct object channel_in(struct async_reading *reading, const struct suspended *method,
                                struct definition field)
{
    struct clr *clr = &reading->process->clr;
    if (!field.token)
        return (struct object){0};
    const char *name = metadata_text(&field.assembly->metadata, field.token, FIELD_NAME);
    struct object found = object_get(method->machine, name);
    uint64_t words[MAX_REFERENCES];
    size_t count = references_of(&reading->all, method->machine, words);
    FOR_EACH(word, words, count)
        found = found.type ? found : object_get(object_at(&clr->heap, *word), name);
    if (!found.type && token_table(field.token) == TABLE_FIELD)
        found = object_behind(&clr->heap, clr_static_of(clr, field));
    if (object_is(found, "Channel@(Reader|Writer)`1"))
        found = object_get(found, "_parent");
    return object_is(found, "Channel`2") ? found : (struct object){0};
}

static struct pool *pool_of(struct async_reading *reading, struct id_table *pools,
                            struct object channel, const char *name)
{
    struct pool **pool = id_table_find(pools, channel.address);
    if (pool || !channel.type || !name)
        return pool ? *pool : NULL;
    /* A server may have a channel for each of its clients, and only those with items matter. */
    enum { MAX_EMPTY_POOLS = 16 };
    struct object items = object_get(channel, "_items");
    int64_t length = dotnet_collection_length(reading->process, items);
    if (id_table_count(pools) >= (length ? MAX_POOLS : MAX_EMPTY_POOLS))
        return NULL;
    pool = ID_TABLE_GET(pools, channel.address, struct pool *);
    *pool = snapshot_add_pool(reading->snapshot, channel.address, name);
    (*pool)->library = "Channel";
    (*pool)->stopgap = "start more readers of the channel";
    (*pool)->queued = length;
    return *pool;
}

static void join_pool(struct async_reading *reading, struct id_table *pools,
                      struct async_chain *chain)
{
    const struct suspended *loop = chain->outermost;
    while (loop && !loop->site->reads.token)
        loop = loop->inner;
    struct pool *pool = loop ? pool_of(reading, pools, channel_in(reading, loop, loop->site->reads),
                                       loop->site->frame.function)
                             : NULL;
    if (!pool)
        return;
    struct thread *worker = chain->coroutine;
    bool paces = !loop->inner && worker->wait.kind == WAIT_SLEEP && worker->wait.expires;
    pool_add_worker(pool, worker,
                    loop->site->takes_work || paces ? ACTIVITY_IDLE : ACTIVITY_BLOCKED);
    worker->why = loop->site->takes_work ? "it awaits the next item of its channel"
                  : paces                ? "its loop delays between items, to keep to a rate"
                                         : "it awaits something other than its channel";
}

void async_add_channels(struct async_reading *reading)
{
    struct id_table pools = {0};
    struct async_chain *chain;
    /* A reader that is not suspended is not seen, and would be missing from its pool. */
    LL_FOREACH(are_all_at_rest(reading) ? reading->chains : NULL, chain)
        join_pool(reading, &pools, chain);
    LL_FOREACH(reading->chains, chain) {
        const struct suspended *method = chain->innermost;
        struct pool *pool =
            pool_of(reading, &pools, channel_in(reading, method, method->site->writes), NULL);
        struct wait *wait = &chain->coroutine->wait;
        if (pool) {
            wait->kind = WAIT_ROOM;
            wait->need =
                need_pool(reading->snapshot, pool, "its readers are the methods that loop over it");
            wait->advice =
                "make the channel unbounded, or write from a method that is not one of its readers";
        }
    }
    id_table_clear(&pools, NULL);
}
