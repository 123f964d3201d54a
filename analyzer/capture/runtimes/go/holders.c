/* Locks, channels that are used as semaphores, and connections of database/sql: who holds them? */
#include "capture/runtimes/go/look.h"

#include "capture/runtimes/pattern.h"

/* From a stack to a Tx or Rows, as by way of a Row or a library's wrapper. */
enum { CONNECTION_DEPTH = 3, CONNECTION_SEARCH_BYTES = 1 << 16 };

/* A permit has no value to keep. A token that is sent back looks like a result that is sent, unless
 * it is sent by the very function that waits. A worker that calls Done after each task owes nothing
 * for the next. */
static bool gives_back(const struct go_object *object, const struct go_deed *deed,
                       const struct go_site *site)
{
    const struct go_trace *waiter = (*object->waiters.items)->trace;
    FOR_EACH(frame, waiter->frames, deed->action == ACTION_SEND && site ? waiter->count : 0)
        if (frame->site->function.start == site->function.start)
            return true;
    return deed->action == ACTION_UNLOCK ? !(deed->loops && waiter->park == PARK_GROUP)
                                         : deed->action == ACTION_RECEIVE && deed->discards;
}

/* Frames come innermost first. One that takes a thing gives it back, or its caller does. */
static void weigh(struct go_look *look, struct goroutine *goroutine, size_t frame,
                  const struct go_site *site, const struct go_deed *deed)
{
    struct go_object *object = id_table_find(&look->objects, deed->object);
    if (!object || !object->size)
        return;
    bool waits = false;
    FOR_EACH(address, goroutine->objects, goroutine->object_count)
        waits |= *address == object->address;
    struct go_balance *balance = &object->balance;
    if (balance->of != goroutine)
        *balance =
            (struct go_balance){goroutine, .settled = waits ? goroutine->trace->caller + 1 : 0};
    if (frame < balance->settled)
        return;
    bool gives = deed->action == (object->takes ^ 1);
    if (gives && balance->is_taken)
        balance->settled = frame + 1;
    else if (gives && gives_back(object, deed, site))
        go_append(look, &object->holders[waits], goroutine);
    balance->is_taken = deed->action == object->takes;
}

/* Last come the deferred calls that the compiler could not make in line. */
static void find_holdings(struct go_look *look, struct goroutine *goroutine)
{
    const struct go_trace *trace = goroutine->trace;
    for (size_t i = 0; trace->count && i <= trace->count; i++) {
        struct go_frame frame = i < trace->count ? trace->frames[i] : (struct go_frame){0};
        struct go_deeds deeds;
        if (frame.site)
            go_foresee(look->go, frame.site, goroutine->stack.start + frame.offset, true, &deeds);
        else
            go_foresee_deferred(look->go, goroutine->g, &deeds);
        FOR_EACH(deed, deeds.list, deeds.count)
            weigh(look, goroutine, i, frame.site, deed);
    }
}

/* The stack points into itself too, at numbers and channels. A database's channel is the one that
 * has room for many values of no size. */
static bool is_full_database(struct go_program *go, uint64_t word, uint64_t g)
{
    (void)g;
    uint64_t most = go_get(go, word, DB_MOST_OPEN), open = go_get(go, word, DB_OPEN);
    uint64_t opener = go_get(go, word, DB_OPENER);
    return most && most <= open && open <= INT32_MAX && go_is_channel(go, opener) &&
           go_get(go, opener, CHANNEL_CAPACITY) > 1 && !go_element_size(go, opener);
}

static bool awaits_connection(const struct go_trace *trace)
{
    return trace->park == PARK_SELECT && trace->caller < trace->count &&
           matches(trace->frames[trace->caller].site->name, "database/sql.*DB).conn");
}

static void join(struct go_look *look, struct goroutine *waiter, uint64_t address, uint64_t size,
                 enum go_action takes)
{
    struct go_object *object = go_object(look, address);
    if (!size || size > INT32_MAX || object->workers.count || object->timer_ns)
        return;
    object->size = MAX(object->size, (int)size);
    object->takes = takes;
    go_append(look, &object->waiters, waiter);
    look->has_lines = true;
}

static void add_waiter(struct go_look *look, struct goroutine *waiter)
{
    struct go_program *go = look->go;
    enum go_park park = waiter->trace->park;
    uint64_t db =
        awaits_connection(waiter->trace) ? go_find_on_stack(go, waiter, is_full_database) : 0;
    if (db)
        join(look, waiter, db, go_get(go, db, DB_OPEN), ACTION_CALL);
    FOR_EACH(at, waiter->objects, db || park == PARK_COND ? 0 : waiter->object_count) {
        uint64_t readers =
            park == PARK_WRITER ? go_number(go, *at + go_offset(go, RW_READERS_LEFT), 4) : 1;
        if (park < PARK_COND)
            join(look, waiter, *at, readers, ACTION_LOCK);
        else
            join(look, waiter, *at, go_get(go, *at, CHANNEL_CAPACITY),
                 go_get(go, *at, CHANNEL_SENDER) ? ACTION_SEND : ACTION_RECEIVE);
    }
}

/* `held` is how many of them the holders have. NULL if too little is known: a goroutine that runs
 * may hold the rest, and a waiter that holds up nobody may wait for ever. */
static struct resource *add_resource(struct go_look *look, const struct go_object *object,
                                     size_t held, const char *name)
{
    bool is_awaited = false;
    FOR_EACH(waiter, object->waiters.items, object->waiters.count)
        is_awaited |= (*waiter)->trace->is_awaited || (*waiter)->matters;
    if ((held < (size_t)object->size && look->running) || (!held && !is_awaited))
        return NULL;
    struct resource *resource = snapshot_add_resource(look->snapshot, object->address, name);
    resource->size = object->size;
    resource->all_holders_known = held == (size_t)object->size;
    FOR_EACH(list, object->holders, COUNT_OF(object->holders))
        FOR_EACH(holder, list->items, list->count) {
            resource_add_holder(look->snapshot, resource, (*holder)->thread);
            (*holder)->matters = true;
        }
    FOR_EACH(waiter, object->waiters.items, object->waiters.count) {
        struct wait *wait = &(*waiter)->thread->wait;
        resource->is_lock = wait->kind == WAIT_LOCK;
        wait->resource = resource;
        wait->need = NULL;
        wait->kind = resource->is_lock ? WAIT_LOCK : WAIT_SEMAPHORE;
    }
    return resource;
}

static void add_lock_or_permits(struct go_look *look, struct go_object *object)
{
    /* A waiter will give back what it is about to get, and so may only seem to hold one. */
    if (object->holders[false].count >= (size_t)object->size)
        object->holders[true].count = 0;
    size_t held = object->holders[false].count + object->holders[true].count;
    /* With no holder, a full channel is one of permits only if its values have no size. */
    bool is_lock = object->takes == ACTION_LOCK;
    if (!held && !is_lock &&
        (object->takes != ACTION_SEND || go_element_size(look->go, object->address)))
        return;
    const char *lock =
        (*object->waiters.items)->trace->park == PARK_MUTEX ? "sync.Mutex" : "sync.RWMutex";
    struct resource *resource =
        add_resource(look, object, held, is_lock ? lock : "channel of permits");
    if (resource && held)
        resource->inferred_from = "the holders' code goes on to give it back";
}

/* Writes to one descriptor take turns, so the one that is under way has the lock. */
static void add_file(struct go_look *look, struct go_object *file)
{
    int fd = (int)go_number(look->go, file->address + go_offset(look->go, FILE_FD), sizeof fd);
    FOR_EACH(each, look->shown.items, look->shown.count)
        if ((*each)->thread->wait.kind == WAIT_WRITE && (*each)->thread->wait.fd == fd)
            go_append(look, &file->holders[false], *each);
    if (file->holders[false].count)
        add_resource(look, file, 1, "the write lock of a file");
}

struct borrower {
    struct go_object *db;
    struct goroutine *goroutine;
    bool waits, queries;
    struct id_table connections; /* that any has been seen with */
};

/* A Tx or a Conn drops its connection when it is done, and Rows say when they are closed. A pointer
 * to the connection itself may be left from an earlier query, unless one is under way. */
static void note_connection(struct go_search *search, uint64_t object)
{
    struct go_program *go = search->look->go;
    struct borrower *borrower = search->context;
    const uint64_t connections[] = {
        search->depth == 1 && borrower->queries ? object : 0,
        go_word(go, object) == borrower->db->address ? go_get(go, object, TX_CONNECTION) : 0,
        go_get(go, object, ROWS_CLOSED) ? 0 : go_get(go, object, ROWS_CONNECTION),
    };
    FOR_EACH(each, connections, COUNT_OF(connections))
        if (go_get(go, *each, CONNECTION_DB) == borrower->db->address &&
            go_get(go, *each, CONNECTION_IN_USE) == 1 &&
            go_heap_object(search->look, *each) == *each) {
            ID_TABLE_GET(&borrower->connections, *each, bool);
            go_append(search->look, &borrower->db->holders[borrower->waits], borrower->goroutine);
        }
}

static void add_database(struct go_look *look, struct go_object *db)
{
    struct borrower borrower = {.db = db};
    FOR_EACH(each, look->shown.items, look->shown.count) {
        const struct go_trace *trace = (*each)->trace;
        borrower.goroutine = *each;
        borrower.waits = awaits_connection(trace);
        borrower.queries = !borrower.waits && stack_find(trace->stack, "database/sql.");
        /* The library's large frames have slots that still hold what an earlier query left. */
        size_t frame = trace->caller;
        while (borrower.waits && frame < trace->count &&
               matches(trace->frames[frame].site->name, "database/sql.*"))
            frame++;
        /* Each Tx has a goroutine of the library's own, which only watches its context. */
        if (trace->is_own)
            go_search_stack(&(struct go_search){look, CONNECTION_DEPTH, CONNECTION_SEARCH_BYTES,
                                                .visit = note_connection, .context = &borrower},
                            *each, frame);
    }
    size_t held = id_table_count(&borrower.connections);
    id_table_clear(&borrower.connections, NULL);
    struct resource *resource = add_resource(look, db, held, "sql.DB");
    if (!resource)
        return;
    resource->library = "database/sql";
    resource->stopgap = "raise db.SetMaxOpenConns";
    resource->all_holders_known |= !held && go_heap_object(look, db->address);
    resource->inferred_from = "each holder has a transaction, a connection or rows that are open";
}

void go_add_resources(struct go_look *look)
{
    FOR_EACH(goroutine, look->shown.items, look->shown.count)
        add_waiter(look, *goroutine);
    FOR_EACH(goroutine, look->shown.items, look->has_lines ? look->shown.count : 0)
        find_holdings(look, *goroutine);
    ID_TABLE_FOR_EACH(struct go_object, object, &look->objects) {
        const struct go_trace *waiter = object->size ? (*object->waiters.items)->trace : NULL;
        if (waiter && object->takes == ACTION_CALL)
            add_database(look, object);
        else if (waiter && waiter->park == PARK_FILE)
            add_file(look, object);
        else if (waiter && waiter->park != PARK_GROUP)
            add_lock_or_permits(look, object);
    }
}
