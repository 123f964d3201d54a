/* Locks, channels that are used as semaphores, and connections of database/sql: who holds them? */
#include "capture/runtimes/go/look.h"

#include "base/macros.h"
#include "capture/runtimes/go/machine.h"
#include "capture/runtimes/go/plans.h"
#include "capture/runtimes/pattern.h"

enum { MOST_DEFERS = 64, MOST_DATABASES = 16 };
/* From a stack to a Tx or Rows, as by way of a Row or a library's wrapper. */
enum { CONNECTION_DEPTH = 3, CONNECTION_SEARCH_BYTES = 1 << 16 };

/* Something that goroutines wait for, and that others may have taken and be about to give back. */
struct loan {
    uint64_t address;
    enum go_action takes, gives;
    int size;
    struct goroutine_list *waiters, *holders[2]; /* by whether they wait for it too */
    size_t counts[2];

    /* While one goroutine is read, from its innermost frame out. */
    const struct goroutine *reader;
    size_t settled; /* frames before this one have given back only what they took */
    bool is_taken;
};

static bool waits_on(const struct goroutine *goroutine, uint64_t address)
{
    FOR_EACH(object, goroutine->objects, goroutine->object_count)
        if (*object == address)
            return true;
    return false;
}

static void add_holder(struct go_look *look, struct loan *loan, struct goroutine *holder,
                       bool waits)
{
    if (loan->holders[waits] && loan->holders[waits]->goroutine == holder)
        return;
    go_list(look, &loan->holders[waits], holder);
    loan->counts[waits]++;
}

/* A token that is received and sent back looks like a result that is awaited, unless the one that
 * will send it is in the same function as the one that waits. */
static bool runs_same_code(const struct loan *loan, const struct go_site *site)
{
    const struct go_trace *trace = loan->waiters->goroutine->trace;
    FOR_EACH(other, trace->sites, site ? trace->count : 0)
        if ((*other)->function.start == site->function.start)
            return true;
    return false;
}

static void weigh_deeds(struct go_look *look, struct id_table *loans, struct goroutine *goroutine,
                        size_t frame, const struct go_deeds *deeds)
{
    const struct go_site *site =
        frame < goroutine->trace->count ? goroutine->trace->sites[frame] : NULL;
    FOR_EACH(deed, deeds->list, deeds->count) {
        struct loan *loan = id_table_find(loans, deed->object);
        if (!loan)
            continue;
        bool waits = waits_on(goroutine, loan->address);
        if (loan->reader != goroutine)
            loan->settled = waits ? goroutine->trace->caller + 1 : 0, loan->is_taken = false;
        loan->reader = goroutine;
        if (frame < loan->settled)
            continue;
        if (deed->action == loan->gives && loan->is_taken)
            loan->settled = frame + 1;
        else if (deed->action == loan->gives &&
                 (deed->action != ACTION_RECEIVE || deed->discards) &&
                 (deed->action != ACTION_SEND || runs_same_code(loan, site)) &&
                 /* A worker that calls Done after each task owes nothing for the next. */
                 !(deed->loops && loan->waiters->goroutine->trace->park == PARK_GROUP))
            add_holder(look, loan, goroutine, waits);
        loan->is_taken = deed->action == loan->takes;
    }
}

static void find_loans_of(struct go_look *look, struct id_table *loans, struct goroutine *goroutine)
{
    struct go_program *go = look->go;
    struct go_deeds deeds;
    uint64_t sp = goroutine->stack.start;
    for (size_t i = 0; i < goroutine->trace->count; i++) {
        go_foresee(go, goroutine->trace->sites[i], sp, true, &deeds);
        weigh_deeds(look, loans, goroutine, i, &deeds);
        sp = go_caller_sp(sp, goroutine->trace->sites[i]->frame_bytes);
    }
    /* The compiler leaves to the runtime those deferred calls that it cannot make in line. */
    deeds.count = 0;
    uint64_t defer = goroutine->trace->count ? go_get(go, goroutine->g, G_DEFER) : 0;
    for (int i = 0; defer && i < MOST_DEFERS; i++, defer = go_get(go, defer, DEFER_NEXT))
        go_foresee_closure(go, go_get(go, defer, DEFER_CLOSURE), &deeds);
    weigh_deeds(look, loans, goroutine, goroutine->trace->count, &deeds);
}

static struct loan *await_loan(struct go_look *look, struct id_table *loans,
                               struct goroutine *waiter, struct loan terms)
{
    struct loan *loan = ID_TABLE_GET(loans, terms.address, struct loan);
    if (!loan->waiters)
        *loan = terms;
    loan->size = MAX(loan->size, terms.size);
    go_list(look, &loan->waiters, waiter);
    return loan;
}

static void add_waiter(struct go_look *look, struct id_table *loans, struct goroutine *waiter)
{
    struct go_program *go = look->go;
    enum go_park park = waiter->trace->park;
    FOR_EACH(address, waiter->objects, park == PARK_COND ? 0 : waiter->object_count) {
        const struct go_object *object = id_table_find(&look->objects, *address);
        struct loan terms = {*address, ACTION_LOCK, ACTION_UNLOCK, .size = 1};
        if (park == PARK_WRITER) {
            terms.size = (int)go_number(go, *address + go_offset(go, RW_READERS_LEFT), 4);
        } else if (park > PARK_COND) {
            bool sends = go_get(go, *address, CHANNEL_SENDER);
            terms = (struct loan){*address, sends ? ACTION_SEND : ACTION_RECEIVE,
                                  sends ? ACTION_RECEIVE : ACTION_SEND,
                                  .size = (int)go_get(go, *address, CHANNEL_CAPACITY)};
        }
        if (terms.size > 0 && !(object && (object->enders || object->timer_ns)))
            await_loan(look, loans, waiter, terms);
    }
}

/* `held` is how many of them the holders have. NULL if too little is known: a goroutine that runs
 * may hold the rest, and a waiter that holds up nobody may wait for ever. */
static struct resource *add_resource(struct go_look *look, const struct loan *loan, size_t held,
                                     const char *kind)
{
    bool is_awaited = false;
    FOR_EACH_LISTED(waiter, loan->waiters)
    is_awaited |= waiter->goroutine->trace->is_awaited || waiter->goroutine->matters;
    if ((held < (size_t)loan->size && look->running) || (!held && !is_awaited))
        return NULL;
    struct resource *resource = snapshot_add_resource(look->snapshot, loan->address, kind);
    resource->size = loan->size;
    resource->all_holders_known = held == (size_t)loan->size;
    for (int waits = 0; waits < 2; waits++)
        FOR_EACH_LISTED(each, loan->holders[waits])
        {
            resource_add_holder(look->snapshot, resource, each->goroutine->thread);
            each->goroutine->matters = true;
        }
    FOR_EACH_LISTED(waiter, loan->waiters)
    {
        struct wait *wait = &waiter->goroutine->thread->wait;
        wait->resource = resource;
        wait->kind = wait->kind == WAIT_LOCK ? WAIT_LOCK : WAIT_SEMAPHORE;
    }
    return resource;
}

static void settle(struct go_look *look, struct loan *loan)
{
    enum go_park park = loan->waiters->goroutine->trace->park;
    if (park == PARK_GROUP) {
        go_object(look, loan->address)->enders = loan->holders[false];
        return;
    }
    /* A waiter will give back what it is about to get, and so may only seem to hold one. */
    if (loan->counts[false] >= (size_t)loan->size)
        loan->holders[true] = NULL, loan->counts[true] = 0;
    size_t held = loan->counts[false] + loan->counts[true];
    uint64_t type = go_get(look->go, loan->address, CHANNEL_TYPE);
    bool is_lock = park < PARK_GROUP;
    if (!is_lock && !held && (loan->takes != ACTION_SEND || go_type_size(look->go, type)))
        return;
    struct resource *resource =
        add_resource(look, loan, held, is_lock ? "sync.Mutex" : "channel of permits");
    if (!resource)
        return;
    resource->is_lock = is_lock;
    resource->inferred_from = held ? "the holders' code gives it back before it takes it" : NULL;
    FOR_EACH_LISTED(waiter, is_lock ? loan->waiters : NULL)
    if (waiter->goroutine->trace->park != PARK_MUTEX)
        resource->name = "sync.RWMutex";
}

static bool is_full_database(struct go_program *go, uint64_t g, uint64_t word)
{
    (void)g;
    uint64_t most = go_get(go, word, DB_MOST_OPEN), open = go_get(go, word, DB_OPEN);
    return most && most <= open && open <= INT32_MAX &&
           go_is_channel(go, go_get(go, word, DB_OPENER));
}

struct borrowing {
    struct loan *loan;
    struct goroutine *goroutine;
    bool waits, queries;
    struct id_table connections;
};

/* A Tx or a Conn drops its connection when it is done, and Rows say when they are closed. A pointer
 * to the connection itself may be left from an earlier query, unless one is under way. */
static void note_connection(struct go_search *search, uint64_t object, int depth)
{
    struct go_program *go = search->look->go;
    struct borrowing *borrowing = search->context;
    uint64_t db = borrowing->loan->address;
    const uint64_t connections[] = {
        depth == 1 && borrowing->queries ? object : 0,
        go_word(go, object) == db ? go_get(go, object, TX_CONNECTION) : 0,
        go_get(go, object, ROWS_CLOSED) ? 0 : go_get(go, object, ROWS_CONNECTION),
    };
    FOR_EACH(connection, connections, COUNT_OF(connections))
        if (go_get(go, *connection, CONNECTION_DB) == db &&
            go_get(go, *connection, CONNECTION_IN_USE) == 1 &&
            go_heap_object(search->look, *connection) == *connection) {
            ID_TABLE_GET(&borrowing->connections, *connection, bool);
            add_holder(search->look, borrowing->loan, borrowing->goroutine, borrowing->waits);
        }
}

static bool awaits_connection(const struct go_trace *trace)
{
    return trace->park == PARK_SELECT && trace->caller < trace->count &&
           matches(trace->sites[trace->caller]->name, "database/sql.*DB).conn");
}

static void settle_database(struct go_look *look, struct loan *loan)
{
    struct borrowing borrowing = {.loan = loan};
    FOR_EACH_GOROUTINE(goroutine, look)
    {
        /* Each Tx has a goroutine of the library's own, which only watches its context. */
        if (!goroutine->thread || !goroutine->trace->is_own)
            continue;
        borrowing.goroutine = goroutine;
        borrowing.waits = awaits_connection(goroutine->trace);
        borrowing.queries =
            !borrowing.waits && stack_find(goroutine->thread->stack, "database/sql.");
        struct go_search search = {look, CONNECTION_DEPTH, CONNECTION_SEARCH_BYTES,
                                   .visit = note_connection, .context = &borrowing};
        /* The library's large frames have slots that still hold what an earlier query left. */
        struct range frames = goroutine->stack;
        for (struct go_site **site = goroutine->trace->sites;
             borrowing.waits && matches((*site)->name, "@(runtime.*|database/sql.*)") &&
             site + 1 < goroutine->trace->sites + goroutine->trace->count;
             site++)
            frames.start = go_caller_sp(frames.start, (*site)->frame_bytes);
        go_search_stack(&search, &(struct goroutine){goroutine->g, .stack = frames});
    }
    size_t held = id_table_count(&borrowing.connections);
    id_table_clear(&borrowing.connections, NULL);
    struct resource *resource = add_resource(look, loan, held, "sql.DB");
    if (!resource)
        return;
    resource->library = "database/sql";
    resource->stopgap = "db.SetMaxOpenConns";
    resource->all_holders_known |= !held && go_heap_object(look, loan->address);
    resource->inferred_from = "each holder has a transaction, a connection or rows that are open";
}

void go_add_resources(struct go_look *look)
{
    struct id_table loans = {0}, databases = {0};
    FOR_EACH_GOROUTINE(goroutine, look)
    {
        uint64_t db = goroutine->thread && awaits_connection(goroutine->trace)
                          ? go_find_on_stack(look, goroutine, is_full_database)
                          : 0;
        if (db && (id_table_count(&databases) < MOST_DATABASES || id_table_find(&databases, db)))
            await_loan(look, &databases, goroutine,
                       (struct loan){db, .size = (int)go_get(look->go, db, DB_OPEN)});
        else
            add_waiter(look, &loans, goroutine);
    }
    FOR_EACH(goroutine, look->goroutines, id_table_count(&loans) ? look->count : 0)
        if (goroutine->thread)
            find_loans_of(look, &loans, goroutine);
    ID_TABLE_FOR_EACH(struct loan, loan, &databases)
        settle_database(look, loan);
    ID_TABLE_FOR_EACH(struct loan, loan, &loans)
        settle(look, loan);
    id_table_clear(&loans, NULL);
    id_table_clear(&databases, NULL);
}
