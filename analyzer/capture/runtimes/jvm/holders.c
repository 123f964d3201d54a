/* A thread has borrowed a connection if it can reach it, from its variables, through objects that
 * no other thread reaches. All threads are searched together, a step at a time, so that what they
 * share, the pool included, is soon met twice and is followed no further. */
#include "capture/runtimes/jvm/holders.h"

#include "base/hash.h"

#include <libiberty/libiberty.h>

/* An ORM's transaction is seven references from its connection. */
enum { MAX_STEPS = 9, MAX_OBJECTS = 50000 };

struct visited {
    struct object object;
    struct runtime_thread *thread; /* NULL if it is shared, or was not reached */
    int steps;
    bool is_reached;
    enum part { PART_NONE, PART_ENTRY, PART_ITEM } part; /* of the pool */
};

struct holder_search {
    struct id_table visited; /* by address, in the order of the search */
    size_t count;
    struct hotspot *vm;
    struct runtime_thread *thread;
    struct object referrer; /* null for a variable */
    int steps;
    bool has_gaps;
};

/* The last answer, which holds for as long as none of the threads runs. */
struct known_holders {
    uint64_t threads_hash;
    pid_t *tids;      /* inner */
    size_t count;     /* one for each item that is held */
    bool is_complete; /* every thread was searched, to the end */
};

void holders_release(void *entry)
{
    free(((struct known_holders *)entry)->tids);
}

static bool waits_to_borrow(const struct runtime_thread *thread)
{
    return thread->thread->wait.resource != NULL;
}

struct closeable_count {
    struct hotspot *vm;
    int count;
};

static void count_closeable(void *context, struct object object)
{
    struct closeable_count *closeables = context;
    closeables->count += hotspot_implements(closeables->vm, object, "java/lang/AutoCloseable");
}

/* Some pools lend a wrapper that reaches the connection only by way of its entry. Any other way to
 * an entry says nothing: a wrapper that has been closed, or a thread's cache of what it used last.
 */
static bool stands_in_for_connection(struct hotspot *vm, struct object object)
{
    struct closeable_count closeables = {vm, 0};
    hotspot_each_reference(object, count_closeable, &closeables);
    return !closeables.count && hotspot_implements(vm, object, "java/lang/AutoCloseable");
}

static void visit(void *context, struct object object)
{
    struct holder_search *search = context;
    struct visited *visited = id_table_find(&search->visited, object.address);
    if (visited && visited->part == PART_ENTRY &&
        !stands_in_for_connection(search->vm, search->referrer))
        return;
    if (visited && visited->is_reached) {
        /* A dead variable may still lead to what a waiter has given back to somebody else. */
        bool yields = visited->part && visited->thread &&
                      waits_to_borrow(visited->thread) != waits_to_borrow(search->thread);
        if (yields && !waits_to_borrow(search->thread))
            visited->thread = search->thread;
        else if (!yields && visited->thread != search->thread)
            visited->thread = NULL;
    } else if (visited || (search->count++ < MAX_OBJECTS &&
                           !matches(object.type->name, "java/lang/@(String|Class|Thread*Group)"))) {
        visited = ID_TABLE_GET(&search->visited, object.address, struct visited);
        *visited = (struct visited){object, search->thread, search->steps, true, visited->part};
    }
}

static bool may_hold(const struct runtime_thread *thread)
{
    return thread->role == ROLE_PROGRAM && thread->thread->activity != ACTIVITY_IDLE;
}

/* If more threads wait in one place than there are items, they cannot each hold one. Two of them
 * are searched all the same, to show what is shared. */
static bool is_one_of_many(struct runtime_view *view, const struct runtime_thread *thread,
                           size_t items)
{
    size_t alike = 0, before = 0;
    FOR_EACH_RUNTIME_THREAD(other, view) {
        bool is_alike = waits_to_borrow(other) && other->thread->stack == thread->thread->stack;
        alike += is_alike;
        before += is_alike && other < thread;
    }
    return alike > items && before >= 2;
}

static void visit_roots(struct jvm *jvm, struct holder_search *search,
                        struct runtime_thread *thread)
{
    const struct java_frames *frames = java_thread_frames(jvm, thread);
    search->thread = thread;
    search->has_gaps |= !frames || thread->thread->wait.kind == WAIT_NONE;
    for (size_t i = 0; frames && i < frames->count; i++)
        if (!i || frames->frames[i].start != frames->frames[i - 1].start)
            frame_each_object(&jvm->vm, &frames->frames[i], visit, search);
    struct object locals =
        object_get(object_get(java_thread_of(jvm, thread)->object, "threadLocals"), "table");
    for (uint32_t i = 0, length = object_length(locals); i < MIN(length, MAX_OBJECTS); i++) {
        struct object value = object_get(object_element(locals, i), "value");
        if (value.type)
            visit(search, value);
    }
}

/* How an item has been reached: itself, or else by its entry. */
static const struct visited *claim_on(const struct holder_search *search,
                                      const struct lent_item *item)
{
    const struct visited *direct = id_table_find(&search->visited, item->address);
    return direct->is_reached ? direct : id_table_find(&search->visited, item->entry);
}

static size_t count_reached(const struct holder_search *search, const struct lent_item *items,
                            size_t count)
{
    size_t reached = 0;
    FOR_EACH(item, items, count)
        reached += claim_on(search, item)->is_reached;
    return reached;
}

static void spread(struct holder_search *search, const struct lent_item *items, size_t count)
{
    ID_TABLE_FOR_EACH(struct visited, visited, &search->visited) {
        if (!visited->thread || visited->part ||
            object_is(visited->object, "java/lang/@(Thread|ClassLoader|ref/Reference)"))
            continue;
        if (visited->steps >= search->steps &&
            (visited->steps == MAX_STEPS || count_reached(search, items, count) == count))
            return;
        search->thread = visited->thread;
        search->referrer = visited->object;
        search->steps = visited->steps + 1;
        hotspot_each_reference(visited->object, visit, search);
    }
}

static void search_holders(struct jvm *jvm, struct runtime_view *view,
                           const struct lent_item *items, size_t count, struct known_holders *known)
{
    struct holder_search search = {.vm = &jvm->vm};
    FOR_EACH(item, items, count) {
        ID_TABLE_GET(&search.visited, item->entry, struct visited)->part = PART_ENTRY;
        ID_TABLE_GET(&search.visited, item->address, struct visited)->part = PART_ITEM;
    }
    FOR_EACH_RUNTIME_THREAD(thread, view)
        if (may_hold(thread) && !(waits_to_borrow(thread) && is_one_of_many(view, thread, count)))
            visit_roots(jvm, &search, thread);
    spread(&search, items, count);

    known->tids = xrealloc(known->tids, count * sizeof *known->tids);
    known->count = 0;
    known->is_complete = !search.has_gaps && search.count < MAX_OBJECTS;
    FOR_EACH(item, items, count) {
        const struct visited *visited = claim_on(&search, item);
        if (visited->thread)
            known->tids[known->count++] = visited->thread->thread->inner_tid;
    }
    id_table_clear(&search.visited, NULL);
}

void holders_find(struct jvm *jvm, struct runtime_view *view, struct resource *resource,
                  const struct lent_item *items, size_t count)
{
    uint64_t hash = HASH_SEED;
    bool has_waited = view->look->thorough || view->look->snapshot->for_report;
    FOR_EACH_RUNTIME_THREAD(thread, view) {
        if (may_hold(thread) &&
            (thread->queue || waits_to_borrow(thread) || thread->thread->wait.kind == WAIT_NONE))
            hash =
                hash_number(hash_number(hash, thread->thread->tid), thread->thread->kernel.wakeups);
        has_waited |= waits_to_borrow(thread) && thread->thread->still_ms;
    }
    struct known_holders *known = ID_TABLE_GET(&jvm->resources, resource->id, struct known_holders);
    resource->inferred_from = "each holder's variables lead to one of the connections";
    if (!has_waited)
        return;
    if (known->threads_hash != hash || view->look->snapshot->for_report)
        search_holders(jvm, view, items, count, known);
    known->threads_hash = hash;

    FOR_EACH(tid, known->tids, known->count) {
        const struct runtime_thread *holder = view_thread(view, *tid);
        if (holder)
            view_add_holder(view, resource, holder->thread);
    }
    resource->all_holders_known = known->count == count || (!known->count && known->is_complete);
}
