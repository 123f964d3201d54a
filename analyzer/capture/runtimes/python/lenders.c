#include "capture/runtimes/python/lenders.h"

#include "base/hash.h"
#include "capture/runtimes/python/loans.h"
#include "capture/runtimes/python/reach.h"
#include "capture/runtimes/python/work.h"

enum { NEARBY_OBJECTS = 128, SEARCHES_LIMIT = 4 };

struct py_lender {
    py_ref object;
    enum py_lending lending;
    struct py_loans loans;
    struct py_stock stock;
    int blocks_found;
    uint64_t wrapper;          /* the kind that a waiter is entering, or 0 */
    bool is_global;            /* that wrapper has no variable that leads here */
    bool is_entered;           /* a waiter is entering a block, on the lender or a wrapper */
    struct pool *pool;         /* of threads, if it is the limit of one */
    struct resource *resource; /* NULL until something shows that it lends */
};

/* A call that has been given a connection waits for something else. */
static bool has_been_served(struct py_heap *heap, const struct py_frame *frame,
                            struct py_items connections)
{
    struct py_reach reach;
    py_reach_init(&reach, heap, NEARBY_OBJECTS);
    for (; frame; frame = frame->inner) {
        struct py_items locals = py_slots(heap, frame, PY_LOCALS);
        for (size_t i = 0; i < locals.count; i++)
            py_reach_add(&reach, py_slot_item(heap, locals, i), NULL);
    }
    for (size_t i = 0; i < connections.count && heap->reads_left > 0; i++)
        if (py_reach_find(&reach, py_item(heap, connections, i)))
            return true;
    return false;
}

static const struct py_frame *entering_frame(const struct py_frame *frame)
{
    while (frame && !strstr(frame->code->name, "__aenter__"))
        frame = frame->outer;
    return frame;
}

void py_describe_borrowing(struct py_reader *reader, const struct py_task *task,
                           enum wait_kind kind, bool takes_item)
{
    struct py_heap *heap = &reader->heap;
    struct py_site *site = task->site;
    const struct py_frame *call = py_task_frame(task, site->call_at), *frame = task->frames;
    site->lender_at = site->call_at;
    if (kind == WAIT_LOCK || kind == WAIT_SEMAPHORE) {
        site->lending = PY_LENDS_PERMITS;
        return;
    }
    bool in_package = false;
    for (int at = 0; frame && frame->code->is_library; frame = frame->outer, at++) {
        if (frame->code->in_stdlib)
            continue;
        in_package = true;
        struct py_stock stock = py_full_stock(reader, py_self(heap, frame));
        if (stock.size && !has_been_served(heap, frame, stock.connections)) {
            site->lending = PY_LENDS_ITS_OWN;
            site->lender_at = at;
            return;
        }
    }
    const struct py_frame *entering = entering_frame(task->frames);
    if (takes_item && in_package &&
        py_count(heap, py_attribute(heap, py_self(heap, call), "_maxsize"))) {
        site->lending = PY_LENDS_RETURNED;
    } else if (entering || (takes_item && py_gives_back(heap, call))) {
        site->lending = PY_LENDS_PERMITS;
        for (site->lender_at = takes_item ? site->call_at : 0;
             !takes_item && py_task_frame(task, site->lender_at) != entering;)
            site->lender_at++;
    }
}

static struct resource *resource_of(struct py_search *search, struct py_lender *lender)
{
    if (lender->resource || lender->pool)
        return lender->resource;
    struct py_heap *heap = search->heap;
    struct arena *arena = &search->snapshot->arena;
    py_ref named = lender->loans.owners[PY_OWNERS - 1] ?: lender->object;
    const char *type = arena_strdup(arena, py_type_name(heap, py_type(heap, named)));
    bool is_lock = py_is_instance(heap, named, "Lock");
    const char *name = is_lock                                    ? "lock"
                       : py_is_instance(heap, named, "Semaphore") ? "semaphore"
                                                                  : type;
    struct resource *resource = lender->resource =
        snapshot_add_resource(search->snapshot, hash_text(lender->object, type), name);
    resource->library =
        arena_printf(arena, "%s.%s", py_package_of(&search->process->reader, named), type);
    resource->is_lock = is_lock;
    resource->size = is_lock ? 1 : lender->stock.size;
    const char *limit = lender->stock.limit;
    if (limit)
        resource->stopgap =
            arena_printf(arena, "raise the %s of the %s", limit + strspn(limit, "_"), type);
    else if (!is_lock)
        resource->stopgap = arena_printf(arena, "make the %s larger", name);
    return resource;
}

/* The frame of the generator that an object is, or that contextlib has made it of; or NULL. */
static struct py_frame *generator_of(struct py_reader *reader, py_ref object)
{
    struct py_heap *heap = &reader->heap;
    bool is_made = py_is_instance(heap, object, "_GeneratorContextManagerBase");
    return py_coroutine_frame(reader, is_made ? py_attribute(heap, object, "gen") : object);
}

/* Starts a search from a wrapper, and returns its kind: its class, or else its generator's code. */
static uint64_t open_wrapper(struct py_reader *reader, py_ref wrapper, struct py_reach *reach)
{
    py_reach_init(reach, &reader->heap, NEARBY_OBJECTS);
    const struct py_frame *generator = generator_of(reader, wrapper);
    py_reach_add(reach, wrapper, NULL);
    struct py_items locals =
        generator ? py_slots(&reader->heap, generator, PY_LOCALS) : (struct py_items){0};
    for (size_t i = 0; i < locals.count; i++)
        py_reach_add(reach, py_slot_item(&reader->heap, locals, i), NULL);
    PY_FOR_EACH_REACHED(at, reach)
    if (!py_items(&reader->heap, at->object).first)
        py_reach_expand(reach, at);
    return generator ? generator->code->address : py_type(&reader->heap, wrapper);
}

static void describe_lender(struct py_search *search, struct py_lender *lender,
                            const struct py_task *task)
{
    struct py_heap *heap = search->heap;
    *lender->loans.owners = lender->object;
    lender->lending = task->site->lending;
    lender->pool = py_pool_behind_limiter(search->process, lender->object);
    lender->stock.size = py_count(heap, py_attribute(heap, lender->object, "_bound_value")
                                            ?: py_attribute(heap, lender->object, "_maxsize"));
    if (lender->lending == PY_LENDS_ITS_OWN) {
        lender->stock = py_full_stock(&search->process->reader, lender->object);
        lender->loans.listed = lender->stock.connections;
    }
    /* A library may have a bounded queue of messages for each client, and a search takes long. */
    if (lender->lending == PY_LENDS_RETURNED && task->site->owners_sought++ < SEARCHES_LIMIT)
        py_find_owners(heap, task->frames, &lender->loans);
}

void py_note_borrower(struct py_lenders *lenders, struct py_task *task)
{
    struct py_reader *reader = &lenders->search->process->reader;
    struct py_heap *heap = &reader->heap;
    struct py_site *site = task->site;
    const struct py_frame *frame = py_task_frame(task, site->lender_at);
    py_ref object = site->lending ? py_self(heap, frame) : 0;
    if (!object)
        return;
    struct py_lender *lender = task->lender =
        ID_TABLE_GET(&lenders->by_object, object, struct py_lender);
    if (!lender->object) {
        lender->object = object;
        describe_lender(lenders->search, lender, task);
    }
    if (site->noted == object || lender->lending == PY_LENDS_ITS_OWN)
        return;
    site->noted = object;

    /* A semaphore that nobody is seen to give back may be a signal, or keep to a rate. */
    const struct py_frame *entering = entering_frame(frame);
    bool is_semaphore = py_is_instance(heap, object, "Semaphore");
    if (py_is_instance(heap, object, "Lock") ||
        (is_semaphore && (lender->stock.size || (entering && py_self(heap, entering) == object))) ||
        (!entering && lender->lending == PY_LENDS_PERMITS && py_gives_back(heap, frame)))
        resource_of(lenders->search, lender);
    lender->is_entered |= entering != NULL;
    if (entering && py_self(heap, entering) != object) {
        struct py_reach reach;
        lender->wrapper = open_wrapper(reader, py_self(heap, entering), &reach);
        lender->is_global = !py_reach_find(&reach, object);
        *ID_TABLE_GET(&lenders->by_wrapper, lender->wrapper, struct py_lender *) = lender;
    }
}

static void add_block(struct py_lenders *lenders, struct py_lender *lender, struct py_task *task)
{
    struct resource *resource =
        lender && lender->lending != PY_LENDS_ITS_OWN ? resource_of(lenders->search, lender) : NULL;
    if (!resource)
        return;
    lender->blocks_found++;
    task->holds = true;
    if (!resource->holder_count || resource->holders[resource->holder_count - 1] != task->coroutine)
        resource_add_holder(lenders->search->snapshot, resource, task->coroutine);
}

static void note_wrapper(struct py_lenders *lenders, struct py_task *task, py_ref subject,
                         const struct py_frame *generator)
{
    struct py_reader *reader = &lenders->search->process->reader;
    uint64_t kind = generator ? generator->code->address : py_type(&reader->heap, subject);
    struct py_lender **entered = id_table_find(&lenders->by_wrapper, kind);
    if (!entered || (*entered)->is_global) {
        add_block(lenders, entered ? *entered : NULL, task);
        return;
    }
    struct py_reach reach;
    open_wrapper(reader, subject, &reach);
    PY_FOR_EACH_REACHED(at, &reach)
    {
        struct py_lender *lender = id_table_find(&lenders->by_object, at->object);
        if (lender && lender->wrapper == kind)
            add_block(lenders, lender, task);
    }
}

static void note_block(struct py_lenders *lenders, struct py_task *task, py_ref subject, int depth)
{
    enum { NESTING_LIMIT = 4 };
    struct py_reader *reader = &lenders->search->process->reader;
    struct py_heap *heap = &reader->heap;
    if (py_is(heap, subject, "Condition")) {
        if (py_self(heap, task->frames) == subject)
            return; /* it has let go of the lock, to wait */
        subject = py_attribute(heap, subject, "_lock");
    }
    struct py_lender *lender = id_table_find(&lenders->by_object, subject);
    if (lender || depth == NESTING_LIMIT) {
        add_block(lenders, lender, task);
        return;
    }
    const struct py_frame *generator = generator_of(reader, subject);
    note_wrapper(lenders, task, subject, generator);
    uint8_t slots[PY_BLOCKS_LIMIT];
    size_t count = generator ? py_find_open_blocks(reader, generator, slots) : 0;
    FOR_EACH(slot, slots, count)
        note_block(lenders, task, py_block_subject(heap, generator, *slot), depth + 1);

    /* An AsyncExitStack keeps each exit in a tuple, after a flag. */
    bool is_stack = py_is_instance(heap, subject, "_BaseExitStack");
    struct py_queue exits =
        py_queue(heap, is_stack ? py_attribute(heap, subject, "_exit_callbacks") : 0);
    while (exits.length && heap->reads_left > 0) {
        py_ref exit = py_item(heap, py_items(heap, py_queue_next(heap, &exits)), 1);
        note_block(lenders, task, py_bound_to(heap, exit), depth + 1);
    }
}

void py_note_holder(struct py_lenders *lenders, struct py_task *task)
{
    struct py_heap *heap = lenders->search->heap;
    FOR_EACH(block, task->site->blocks,
             id_table_count(&lenders->by_object) ? task->site->block_count : 0)
        note_block(lenders, task,
                   py_block_subject(heap, py_task_frame(task, block->frame), block->slot), 0);
}

static void set_borrowers(struct py_process *process, const struct py_lender *lender,
                          struct resource *resource)
{
    PY_FOR_EACH_TASK(task, process)
    if (task->lender == lender)
        task->coroutine->wait.resource = resource;
}

/* A queue holds connections, and not messages, only if some are found to be out. */
static void find_connections(struct py_search *search, struct py_lender *lender)
{
    struct resource trial = {.size = lender->stock.size};
    set_borrowers(search->process, lender, &trial);
    if (py_find_holders(search, &lender->loans, &trial) || lender->loans.listed.first) {
        struct resource *resource = resource_of(search, lender);
        FOR_EACH(holder, trial.holders, trial.holder_count)
            view_add_holder(search->process->view, resource, *holder);
        resource->all_holders_known = trial.all_holders_known;
        resource->inferred_from = trial.inferred_from;
    }
    set_borrowers(search->process, lender, NULL);
}

void py_count_holders(struct py_lenders *lenders)
{
    int searches = 0;
    ID_TABLE_FOR_EACH(struct py_lender, lender, &lenders->by_object) {
        bool has_connections = lender->loans.listed.first || lender->loans.owners[1];
        if (has_connections && !lender->pool && searches++ < SEARCHES_LIMIT * SEARCHES_LIMIT)
            find_connections(lenders->search, lender);
        struct resource *resource = lender->resource;
        if (!lender->blocks_found || resource->all_holders_known)
            continue;
        /* A semaphore forgets its size. With no permit left, that is how many are out. */
        resource->size = resource->size ?: lender->is_entered ? lender->blocks_found : 0;
        resource->all_holders_known = resource->size && lender->blocks_found >= resource->size &&
                                      lenders->search->heap->reads_left > 0;
        resource->inferred_from = "the holders are inside an `async with` block on it";
    }
}

bool py_complete_borrowing(struct py_search *search, const struct py_task *task)
{
    const struct py_lender *lender = task->lender;
    struct wait *wait = &task->coroutine->wait;
    if (!lender || (!lender->resource && !lender->pool))
        return false;
    wait->resource = lender->resource;
    wait->kind = wait->resource && wait->resource->is_lock ? WAIT_LOCK : WAIT_SEMAPHORE;
    wait->need = lender->pool ? need_pool(search->snapshot, lender->pool, NULL) : NULL;
    return true;
}

void py_lenders_deinit(struct py_lenders *lenders)
{
    id_table_clear(&lenders->by_object, NULL);
    id_table_clear(&lenders->by_wrapper, NULL);
}
