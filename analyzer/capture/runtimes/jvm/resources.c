/* A pool of connections is known by its shape. A thread waits inside a call that borrows,
 * and the object which it waits in keeps a collection of things that can be closed. No such pool
 * records who has borrowed what, so the threads' variables are searched. */
#include "capture/runtimes/jvm/resources.h"

#include "base/hash.h"
#include "capture/runtimes/jvm/virtual.h"
#include "capture/runtimes/managed/holders.h"

#include <utlist.h>

/* Only for advice and names. */
static const struct {
    const char *package, *library, *stopgap;
} LIBRARIES[] = {
    {"com.zaxxer.hikari.*", "HikariCP", "raise maximumPoolSize"},
    {"org.apache.*.pool2.*", "Commons Pool", "raise maxTotal"},
    {"com.mchange.*", "c3p0", "raise maxPoolSize"},
    {"org.apache.tomcat.jdbc.*", "Tomcat JDBC", "raise maxActive"},
    {"org.apache.@(http|hc).*", "HttpClient",
     "raise the connection manager's limits, per route and in total"},
};

enum { MAX_ITEMS = 1024, MAX_COLLECTION_OBJECTS = 4 * MAX_ITEMS };

struct item_search {
    struct hotspot *vm;
    struct id_table seen;       /* of objects within the collections */
    struct id_table closeables; /* of struct closeable, by address */
    struct object entry;
    int objects_left;
};

struct lent_item {
    uint64_t address; /* of the connection */
    uint64_t entry;   /* the pool's own record of it, which may be the same object */
};

struct closeable {
    struct lent_item item;
    const struct type *entry_type;
    bool is_shared; /* by several entries, and so a part of the pool itself */
};

static void try_closeable(void *context, struct object object)
{
    struct item_search *search = context;
    if (!hotspot_implements(search->vm, object, "java/lang/AutoCloseable"))
        return;
    struct closeable *closeable =
        ID_TABLE_GET(&search->closeables, object.address, struct closeable);
    /* A map may refer to it from both the key and the value. */
    if (closeable->entry_type == search->entry.type)
        closeable->is_shared |= closeable->item.entry != search->entry.address;
    closeable->entry_type = search->entry.type;
    closeable->item = (struct lent_item){object.address, search->entry.address};
}

static bool is_collection_part(struct object object)
{
    return object.type->elements_at ||
           (matches(object.type->name,
                    "java/util/?(concurrent/)*@(List|Map|Set|Queue|Deque)?($*)") &&
            !matches(object.type->name, "*@(Synchronous|Transfer|Weak)*"));
}

static void search_collection(void *context, struct object object)
{
    struct item_search *search = context;
    if (id_table_find(&search->seen, object.address) || search->objects_left-- <= 0)
        return;
    ID_TABLE_GET(&search->seen, object.address, bool);
    if (is_collection_part(object)) {
        hotspot_each_reference(object, search_collection, search);
    } else if (!is_jdk_object(object)) {
        search->entry = object;
        if (hotspot_implements(search->vm, object, "java/lang/AutoCloseable"))
            try_closeable(search, object);
        else
            hotspot_each_reference(object, try_closeable, search);
    }
}

static void search_field(void *context, struct object object)
{
    if (is_collection_part(object))
        search_collection(context, object);
}

static size_t find_items(struct hotspot *vm, struct object pool,
                         struct lent_item items[static MAX_ITEMS])
{
    struct item_search search = {.vm = vm, .objects_left = MAX_COLLECTION_OBJECTS};
    hotspot_each_reference(pool, search_field, &search);
    size_t count = 0;
    ID_TABLE_FOR_EACH(struct closeable, closeable, &search.closeables)
        if (!closeable->is_shared && closeable->item.address != pool.address && count < MAX_ITEMS)
            items[count++] = closeable->item;
    id_table_clear(&search.seen, NULL);
    id_table_clear(&search.closeables, NULL);
    return count;
}

/* What an object has turned out to be, in this look. */
struct java_lender {
    struct resource *resource; /* NULL if it lends nothing */
    struct lent_item *items;
    size_t item_count;
};

struct resource_search {
    struct jvm *jvm;
    struct runtime_view *view;
    struct arena *arena;
    struct id_table lenders; /* by address */
};

/* The collector moves objects, so an id comes from a name. */
struct resource *java_resource_add(struct runtime_view *view, const char *name, const char *library)
{
    enum { MAX_RESOURCES = 256 }; /* a program may make a semaphore for each request */
    struct resource *resource;
    int count;
    DL_COUNT(view->look->snapshot->resources, resource, count);
    if (count >= MAX_RESOURCES)
        return NULL;
    uint64_t id = hash_text(hash_text(HASH_SEED, name), library);
    bool is_new = false;
    while (!is_new)
        resource = view_resource(view, id++, &is_new);
    resource->name = name;
    resource->library = library;
    return resource;
}

static const char *pool_name(struct resource_search *search, const struct java_frames *frames,
                             size_t depth)
{
    struct hotspot *vm = &search->jvm->vm;
    FOR_EACH(frame, frames->frames, depth) {
        const char *name =
            hotspot_text(vm, search->arena, object_get(frame_receiver(vm, frame), "poolName"));
        if (name)
            return name;
    }
    const char *class = frames->frames[depth - 1].method->holder->name, *dot = strrchr(class, '.');
    return arena_printf(search->arena, "%.*s", (int)strcspn(dot ? dot + 1 : class, "$"),
                        dot ? dot + 1 : class);
}

static void describe_pool(struct resource_search *search, struct java_lender *lender,
                          const struct java_frames *frames, size_t depth, const char *class)
{
    const char *library = NULL, *stopgap = NULL;
    FOR_EACH(known, LIBRARIES, COUNT_OF(LIBRARIES)) {
        if (matches(class, known->package)) {
            library = known->library;
            stopgap = known->stopgap;
        }
    }
    lender->resource = java_resource_add(search->view, pool_name(search, frames, depth), library);
    if (!lender->resource)
        return;
    lender->resource->stopgap = stopgap;
    struct id_table entries = {0};
    FOR_EACH(item, lender->items, lender->item_count)
        ID_TABLE_GET(&entries, item->entry, bool);
    lender->resource->size = (int)id_table_count(&entries);
    id_table_clear(&entries, NULL);
}

static struct resource *find_connection_pool(struct resource_search *search,
                                             const struct java_frames *frames)
{
    struct hotspot *vm = &search->jvm->vm;
    size_t depth = frames_borrowing_depth(frames);
    for (size_t i = 0; i < depth; i++) {
        const struct java_frame *frame = &frames->frames[i];
        struct object object =
            frame->method->holder->is_of_jdk ? object_at(&vm->heap, 0) : frame_receiver(vm, frame);
        if (!object.type)
            continue;
        struct java_lender *lender = id_table_find(&search->lenders, object.address);
        if (!lender) {
            struct lent_item items[MAX_ITEMS];
            lender = ID_TABLE_GET(&search->lenders, object.address, struct java_lender);
            lender->item_count = find_items(vm, object, items);
            lender->items = memcpy(ARENA_ARRAY(search->arena, struct lent_item, lender->item_count),
                                   items, lender->item_count * sizeof *items);
            if (lender->item_count)
                describe_pool(search, lender, frames, depth, frame->method->holder->name);
        }
        if (lender->resource)
            return lender->resource;
    }
    return NULL;
}

static struct resource *find_semaphore(struct resource_search *search,
                                       const struct java_thread *java)
{
    struct object blocker = object_get(java->current, "parkBlocker");
    const struct frame *site = object_is(blocker, "java/util/concurrent/Semaphore$Sync")
                                   ? stack_culprit(java->thread->stack)
                                   : NULL;
    if (!site || site->library)
        return NULL;
    struct java_lender *lender =
        ID_TABLE_GET(&search->lenders, blocker.address, struct java_lender);
    if (!lender->resource)
        lender->resource = java_resource_add(
            search->view, arena_printf(search->arena, "permits in %s", site->function),
            "Semaphore");
    if (lender->resource)
        lender->resource->stopgap = "give the semaphore more permits";
    return lender->resource;
}

static void find_resource(struct resource_search *search, struct java_thread *java)
{
    struct wait *wait = &java->thread->wait;
    if (wait_is_io(wait->kind) || wait->kind == WAIT_LOCK ||
        thread_entered_monitor(search->jvm, java))
        return;
    if (java->facts || java->borrows)
        wait->resource = find_connection_pool(search, java_thread_frames(search->jvm, java));
    if (wait->resource) {
        wait->kind = WAIT_SEMAPHORE;
        wait->advice = "give the connection back before waiting for anything else, and before "
                       "borrowing another";
    } else if (wait->kind == WAIT_SEMAPHORE) {
        wait->resource = find_semaphore(search, java);
    }
}

/* A loan is an entry of the pool, which may keep both a connection and the wrapper that it lent. */
struct loan_part {
    uint64_t entry;
    bool is_connection;
};

/* A search for the holders of one pool's connections. */
struct loans {
    struct jvm *jvm;
    struct id_table parts; /* of loan_part, by address */
    struct holder_search *search;
    struct object referrer; /* null for a variable */
    int closeables;
};

static void count_closeable(void *context, struct object object)
{
    struct loans *loans = context;
    loans->closeables += hotspot_implements(&loans->jvm->vm, object, "java/lang/AutoCloseable");
}

/* Some pools lend a wrapper that reaches the connection only by way of its entry. Any other way to
 * an entry says nothing: a wrapper that has been closed, or a thread's cache of what it used last.
 */
static bool is_in_wrapper(struct loans *loans)
{
    loans->closeables = 0;
    hotspot_each_reference(loans->referrer, count_closeable, loans);
    return !loans->closeables &&
           hotspot_implements(&loans->jvm->vm, loans->referrer, "java/lang/AutoCloseable");
}

static void visit_object(void *context, struct object object)
{
    struct loans *loans = context;
    const struct loan_part *part = id_table_find(&loans->parts, object.address);
    if (part && (part->is_connection || is_in_wrapper(loans)))
        holders_visit(loans->search, part->entry);
    else if (!part && object.type &&
             !object_is(object,
                        "java/lang/@(String|Class|Thread?(*Group)|ClassLoader|ref/Reference)"))
        holders_visit(loans->search, object.address);
}

static bool each_variable(void *context, const struct thread *thread, struct holder_search *search)
{
    enum { MAX_THREAD_LOCALS = 4096 };
    struct loans *loans = context;
    struct java_thread *java = java_thread_of(loans->jvm, thread);
    const struct java_frames *frames = java_thread_frames(loans->jvm, java);
    loans->search = search;
    loans->referrer = (struct object){0};
    for (size_t i = 0; frames && i < frames->count; i++)
        if (!i || frames->frames[i].start != frames->frames[i - 1].start)
            frame_each_object(&loans->jvm->vm, &frames->frames[i], visit_object, loans);
    struct object locals = object_get(object_get(java->current, "threadLocals"), "table");
    for (uint32_t i = 0, length = object_length(locals); i < MIN(length, MAX_THREAD_LOCALS); i++)
        visit_object(loans, object_get(object_element(locals, i), "value"));
    return frames != NULL;
}

static void each_reference(void *context, uint64_t object, struct holder_search *search)
{
    struct loans *loans = context;
    loans->search = search;
    loans->referrer = object_at(&loans->jvm->vm.heap, object);
    hotspot_each_reference(loans->referrer, visit_object, loans);
}

static bool is_loan(void *context, uint64_t object)
{
    return id_table_find(&((struct loans *)context)->parts, object) != NULL;
}

static void find_holders(struct jvm *jvm, struct runtime_view *view,
                         const struct java_lender *lender)
{
    const struct snapshot *snapshot = view->look->snapshot;
    /* In a healthy pool, a waiter has its connection before the next look. */
    bool is_wanted = view->look->thorough || snapshot->for_report || snapshot->coroutines;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        is_wanted |= thread->wait.resource == lender->resource && thread->still_ms;
    lender->resource->inferred_from = HOLDERS_BY_VARIABLES;
    if (!is_wanted)
        return;
    struct loans loans = {.jvm = jvm};
    FOR_EACH(item, lender->items, lender->item_count) {
        *ID_TABLE_GET(&loans.parts, item->entry, struct loan_part) =
            (struct loan_part){item->entry, false};
        *ID_TABLE_GET(&loans.parts, item->address, struct loan_part) =
            (struct loan_part){item->entry, true};
    }
    holders_search(view, lender->resource,
                   &(struct object_graph){&loans, each_variable, each_reference, is_loan});
    id_table_clear(&loans.parts, NULL);
}

void java_resources_read(struct jvm *jvm, struct runtime_view *view)
{
    struct resource_search search = {jvm, view, &view->look->snapshot->arena, {0}};
    struct java_thread *java;
    LL_FOREACH2(jvm->waiters, java, next_waiter)
        find_resource(&search, java);
    virtual_threads_share_waits(jvm, view->look->snapshot);
    ID_TABLE_FOR_EACH(struct java_lender, lender, &search.lenders)
        if (lender->resource && lender->item_count)
            find_holders(jvm, view, lender);
    id_table_clear(&search.lenders, NULL);
}
