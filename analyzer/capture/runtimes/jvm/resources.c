/* A pool of connections is known by its shape. A thread waits inside a call that borrows,
 * and the object which it waits in keeps a collection of things that can be closed. No such pool
 * records who has borrowed what, so holders.c looks for that. */
#include "capture/runtimes/jvm/resources.h"

#include "base/hash.h"
#include "capture/runtimes/jvm/holders.h"

/* Only for advice and names. */
static const struct {
    const char *package, *library, *stopgap;
} LIBRARIES[] = {
    {"com.zaxxer.hikari.*", "HikariCP", "raise maximumPoolSize"},
    {"org.apache.*.pool2.*", "Commons Pool", "raise maxTotal"},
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

/* How many of the innermost frames lie within a call that borrows. */
static size_t borrowing_depth(const struct java_frames *frames)
{
    enum { MAX_BORROWING_FRAMES = 16 };
    size_t depth = 0;
    for (size_t i = 0; frames && i < MIN(frames->count, MAX_BORROWING_FRAMES); i++) {
        const struct java_method *method = frames->frames[i].method;
        if (!method->holder->is_of_jdk &&
            matches(method->name,
                    "@(get@(Connection|Resource|PoolEntry)|borrow|lease|acquire|check[Oo]ut)*"))
            depth = i + 1;
        if (depth && !method->is_library)
            break;
    }
    return depth;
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
static struct resource *add_resource(struct runtime_view *view, const char *name,
                                     const char *library)
{
    uint64_t id = hash_text(hash_text(HASH_SEED, name), library);
    bool is_new = false;
    struct resource *resource = NULL;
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
    lender->resource = add_resource(search->view, pool_name(search, frames, depth), library);
    lender->resource->stopgap = stopgap;
    lender->resource->size = (int)lender->item_count;
}

static struct resource *find_connection_pool(struct resource_search *search,
                                             const struct java_frames *frames)
{
    struct hotspot *vm = &search->jvm->vm;
    size_t depth = borrowing_depth(frames);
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
                                       const struct runtime_thread *thread, struct object blocker)
{
    const struct frame *site = stack_culprit(thread->thread->stack);
    if (!site || site->library || !object_is(blocker, "java/util/concurrent/Semaphore$Sync"))
        return NULL;
    struct java_lender *lender =
        ID_TABLE_GET(&search->lenders, blocker.address, struct java_lender);
    if (!lender->resource) {
        lender->resource =
            add_resource(search->view, arena_printf(search->arena, "permits in %s", site->function),
                         "Semaphore");
        lender->resource->stopgap = "give the semaphore more permits";
    }
    return lender->resource;
}

static void find_resource(struct resource_search *search, struct runtime_thread *thread)
{
    struct wait *wait = &thread->thread->wait;
    struct runtime_thread *owner;
    struct object blocker = object_get(java_thread_of(search->jvm, thread)->current, "parkBlocker");
    if (wait_is_io(wait->kind) || wait->kind == WAIT_LOCK ||
        thread_enters_monitor(search->jvm, search->view, thread, &owner))
        return;
    wait->resource = find_connection_pool(search, java_thread_frames(search->jvm, thread));
    if (wait->resource) {
        wait->kind = WAIT_SEMAPHORE;
        wait->advice = "give the connection back before waiting for anything else, and before "
                       "borrowing another";
    } else {
        wait->resource = find_semaphore(search, thread, blocker);
    }
}

void java_resources_read(struct jvm *jvm, struct runtime_view *view)
{
    struct resource_search search = {jvm, view, &view->look->snapshot->arena, {0}};
    FOR_EACH_RUNTIME_THREAD(thread, view)
        if (thread->wants_wait && thread->handle)
            find_resource(&search, thread);
    ID_TABLE_FOR_EACH(struct java_lender, lender, &search.lenders)
        if (lender->item_count)
            holders_find(jvm, view, lender->resource, lender->items, lender->item_count);
    id_table_clear(&search.lenders, NULL);
    id_table_sweep(&jvm->resources, holders_release);
}
