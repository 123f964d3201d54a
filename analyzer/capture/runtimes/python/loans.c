#include "capture/runtimes/python/loans.h"

#include "capture/runtimes/managed/holders.h"
#include "capture/runtimes/python/reach.h"
#include "capture/runtimes/python/tasks.h"

enum { PARTS_LIMIT = 96 };

static bool holds_instances(struct py_heap *heap, struct py_items items)
{
    py_ref item = 0;
    for (size_t i = 0; i < items.count && heap->reads_left > 0 && !py_has_parts(heap, item); i++)
        item = py_item(heap, items, i);
    return py_has_parts(heap, item) && !py_items(heap, item).first &&
           !py_is_instance(heap, item, "_asyncio.Future");
}

/* Python declares nothing but names, so only its name tells a limit from a count. */
struct py_stock py_full_stock(struct py_reader *reader, py_ref pool)
{
    enum { ATTRIBUTES_LIMIT = 64, SET_LENGTH = 24 };
    struct py_heap *heap = &reader->heap;
    py_ref parts[ATTRIBUTES_LIMIT];
    size_t count = py_parts(heap, pool, parts, ATTRIBUTES_LIMIT);
    FOR_EACH(limit, parts, count) {
        int size = py_count(heap, *limit);
        FOR_EACH(part, parts, size ? count : 0) {
            struct py_items items = py_items(heap, *part);
            uint32_t length_at = py_is(heap, *part, "set") ? SET_LENGTH : PY_SIZE_FIELD;
            if (!items.first || py_field(heap, *part, length_at) != (uint64_t)size ||
                !holds_instances(heap, items))
                continue;
            const char *name =
                py_attribute_name(heap, reader->arena, pool, *limit, "*@(max|limit|total)*");
            if (name)
                return (struct py_stock){items, size, name};
        }
    }
    return (struct py_stock){0};
}

const char *py_package_of(struct py_reader *reader, py_ref object)
{
    enum { TYPE_DICT = 264 };
    struct py_heap *heap = &reader->heap;
    py_ref variables = py_field(heap, py_type(heap, object), TYPE_DICT);
    const char *module =
        py_string(heap, reader->arena, py_dict_value(heap, variables, "__module__")) ?: "";
    return arena_printf(reader->arena, "%.*s", (int)strcspn(module, "."), module);
}

/* A pool that runs in a greenlet has no frames in the task, only a way there from their objects. */
void py_find_owners(struct py_heap *heap, const struct py_frame *frames, struct py_loans *loans)
{
    struct py_reach reach;
    py_reach_init(&reach, heap, PY_REACH_LIMIT);
    for (; frames && frames->code->is_library; frames = frames->outer)
        if (!frames->code->in_stdlib)
            py_reach_add(&reach, py_self(heap, frames), NULL);
    PY_FOR_EACH_REACHED(at, &reach)
    py_reach_expand(&reach, at);
    const struct py_reached *at = py_reach_find(&reach, *loans->owners);
    for (int i = 1; i < PY_OWNERS && at && (at = at->from); i++)
        loans->owners[i] = at->object;
    loans->borrower_type = at && at->from ? py_type(heap, at->from->object) : 0;
}

struct loan_search {
    struct py_process *process;
    struct py_heap *heap;
    const struct py_loans *loans;
    struct id_table listed; /* a set */
    struct id_table tasks;  /* of pointers, by the id of their coroutines */
};

static bool is_owner(const struct py_loans *loans, py_ref object)
{
    FOR_EACH(owner, loans->owners, PY_OWNERS)
        if (*owner == object)
            return true;
    return false;
}

static bool is_loan(void *context, uint64_t object)
{
    const struct loan_search *search = context;
    struct py_reader *reader = &search->process->reader;
    const struct py_loans *loans = search->loans;
    if (loans->listed.first)
        return id_table_find(&search->listed, object);
    if (loans->link)
        return py_attribute(search->heap, object, loans->link) == *loans->owners;
    py_ref parts[PARTS_LIMIT];
    size_t count = py_parts(search->heap, object, parts, PARTS_LIMIT);
    int fd;
    FOR_EACH(part, parts, count)
        if (is_owner(loans, *part))
            return py_type(search->heap, object) != loans->borrower_type &&
                   strcmp(py_package_of(reader, object), py_package_of(reader, *part)) == 0 &&
                   py_leads_to_socket(search->heap, object, &fd);
    return false;
}

static void visit(const struct loan_search *search, py_ref object, struct holder_search *holders)
{
    if (py_has_parts(search->heap, object) && !is_owner(search->loans, object))
        holders_visit(holders, object);
}

static void visit_frame(const struct loan_search *search, const struct py_frame *frame,
                        struct holder_search *holders)
{
    struct py_items locals = py_slots(search->heap, frame, PY_LOCALS);
    for (size_t i = 0; i < locals.count; i++)
        visit(search, py_slot_subject(search->heap, locals, i), holders);
    uint8_t slots[PY_BLOCKS_LIMIT];
    size_t count = py_find_open_blocks(&search->process->reader, frame, slots);
    FOR_EACH(slot, slots, count)
        visit(search, py_block_subject(search->heap, frame, *slot), holders);
}

static bool each_variable(void *context, const struct thread *waiter, struct holder_search *holders)
{
    const struct loan_search *search = context;
    const struct py_task **task = id_table_find(&search->tasks, waiter->id);
    struct py_thread *thread = id_table_find(&search->process->threads, waiter->inner_tid);
    const struct py_frame *frame = thread ? py_thread_frames(search->process, thread) : NULL;
    for (frame = task ? (*task)->frames : frame; frame; frame = frame->outer)
        visit_frame(search, frame, holders);
    return search->heap->reads_left > 0;
}

static void each_reference(void *context, uint64_t object, struct holder_search *holders)
{
    enum { ITEMS_LIMIT = 16 }; /* a larger collection holds data, and not the parts of a session */
    const struct loan_search *search = context;
    const struct py_frame *generator = py_coroutine_frame(&search->process->reader, object);
    py_ref parts[PARTS_LIMIT];
    if (generator)
        visit_frame(search, generator, holders);
    else if (py_items(search->heap, object).count <= ITEMS_LIMIT)
        for (size_t count = py_parts(search->heap, object, parts, PARTS_LIMIT); count-- > 0;)
            visit(search, py_unwrap_cell(search->heap, parts[count]), holders);
}

int py_find_holders(struct py_search *search, const struct py_loans *loans,
                    struct resource *resource)
{
    struct py_process *process = search->process;
    struct loan_search context = {process, search->heap, loans, {0}, {0}};
    for (size_t i = 0; i < loans->listed.count && search->heap->reads_left > 0; i++)
        ID_TABLE_GET(&context.listed, py_item(search->heap, loans->listed, i), bool);
    PY_FOR_EACH_TASK(task, process)
    *ID_TABLE_GET(&context.tasks, task->coroutine->id, struct py_task *) = task;
    int held =
        holders_search(process->view, resource,
                       &(struct object_graph){&context, each_variable, each_reference, is_loan});
    FOR_EACH(holder, resource->holders, resource->holder_count) {
        struct py_task **task = id_table_find(&context.tasks, (*holder)->id);
        if (task)
            (*task)->holds = true;
    }
    id_table_clear(&context.listed, NULL);
    id_table_clear(&context.tasks, NULL);
    return held;
}
