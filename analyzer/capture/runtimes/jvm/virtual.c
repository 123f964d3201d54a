/* The JDK keeps its virtual threads in sets, for its own thread dumps, so the heap is not searched.
 * There may be 100,000 of them, but with few different stacks and waits. Each of those is worked
 * out once, and a further thread costs only a comparison. */
#include "capture/runtimes/jvm/virtual.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/scoped.h"
#include "capture/runtimes/jvm/calls.h"
#include "processor.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

/* These bound a look at about a second and 200 MB. Beyond them, threads are left unread. */
enum { MAX_THREADS = 1 << 18, MAX_WORK = 1 << 26, WORK_OF_A_FRAME = 128 };
/* Finding a thread's socket takes a walk of its stack. */
enum { MAX_SOCKETS_OF_A_SHAPE = 256 };
enum { WORD = sizeof(uint64_t), MAX_STACK_WORDS = 1 << 17, STATES = 128, RECENT_CROWDS = 1021 };

enum virtual_state { ON_A_CARRIER, RUNNABLE, PARKED, ENTERS_MONITOR, IN_WAIT, IN_TIMED_WAIT };

struct mark {
    size_t at;
    uint64_t word;
};

/* A stack, known by the words that say where each of its frames is in its code. */
struct shape {
    const struct stack *stack;
    const struct blocking_call *call;
    uint64_t hash;
    struct mark *marks;
    size_t mark_count;
    size_t program_at; /* the first word of the program's own frames */
    bool is_timed, borrows;
    int sockets;
    struct java_thread *waiters;
    struct shape *next_of_all;
    struct shape *next; /* that is as deep, and has the same first word */
};

struct census {
    struct jvm *jvm;
    struct runtime_view *view;
    struct snapshot *snapshot;
    int64_t work_left; /* in words read or compared */
    uint8_t states[STATES];
    int waiting, unread; /* how many wait, and those of them whose stacks made no sense */

    uint64_t *nodes; /* the addresses of the entries of the sets */
    size_t node_count;
    uint64_t *words; /* of the stack at hand */
    size_t depth;
    struct id_table shapes, containers;
    struct shape *all_shapes;
    /* The first thread of each recent crowd. One that is forgotten is only worked out again. */
    struct crowd {
        uint64_t key;
        struct java_thread *first;
    } crowds[RECENT_CROWDS];
};

bool virtual_threads_exist(struct jvm *jvm)
{
    struct hotspot *vm = &jvm->vm;
    return vm->structs.thread_current &&
           hotspot_static(vm, hotspot_boot_class(vm, "java/lang/VirtualThread"),
                          "DEFAULT_SCHEDULER")
               .type;
}

/* Their numbers differ even between updates of one JDK. */
static void learn_states(struct census *census)
{
    static const char *const NAMES[] = {
        [RUNNABLE] = "@(STARTED|RUNNABLE|UNPARKED|YIELDED|UNBLOCKED)",
        [PARKED] = "?(TIMED_)PARKED",
        [ENTERS_MONITOR] = "BLOCKED",
        [IN_WAIT] = "WAIT",
        [IN_TIMED_WAIT] = "TIMED_WAIT",
    };
    struct hotspot *vm = &census->jvm->vm;
    const struct type *type = hotspot_boot_class(vm, "java/lang/VirtualThread");
    uint64_t statics = hotspot_mirror(vm, type).address;
    FOR_EACH(field, type->fields, type->field_count)
        for (size_t state = RUNNABLE; state < COUNT_OF(NAMES); state++)
            if (field->is_static && matches(field->name, NAMES[state]))
                census->states[heap_number(&vm->heap, statics + field->offset, 1) % STATES] = state;
}

/* The entries in the table of a ConcurrentHashMap's key set; those that follow each are found when
 * it is read. Nothing but the table is read here. */
static size_t list_entries(struct census *census, struct object set, uint64_t *nodes, size_t room)
{
    struct object map = object_get(set, "map");
    const struct object tables[] = {object_get(map, "table"), object_get(map, "nextTable")};
    size_t count = 0;
    FOR_EACH(table, tables, COUNT_OF(tables)) {
        uint32_t length = object_length(*table);
        census->work_left -= length;
        for (uint32_t i = 0; i < length && census->work_left > 0; i++) {
            uint64_t node = object_element_address(*table, i);
            if (node && count == room)
                census->work_left = 0;
            else if (node)
                nodes[count++] = node;
        }
    }
    return count;
}

static void each_key(struct census *census, uint64_t address,
                     void (*visit)(struct census *census, struct object key))
{
    enum { MAX_CHAIN = 256 };
    struct object node = object_at(&census->jvm->vm.heap, address);
    if (object_number(node, "hash") < 0) /* the head of a tree, or a note that they have moved */
        node = object_get(node, "first");
    for (int i = 0; node.type && i < MAX_CHAIN && census->work_left-- > 0; i++) {
        visit(census, object_get(node, "key"));
        node = object_get(node, "next");
    }
}

static void add_set(struct census *census, struct object set)
{
    if (set.type && !(*ID_TABLE_GET(&census->containers, set.address, int))++)
        census->node_count += list_entries(census, set, census->nodes + census->node_count,
                                           MAX_THREADS - census->node_count);
}

static void add_container(struct census *census, struct object reference)
{
    struct object container = object_get(reference, "referent");
    add_set(census, object_get(container, "threads"));
    add_set(census, object_get(container, "virtualThreads"));
}

/* The threads of a StructuredTaskScope are listed only by the thread that opened it. */
static void add_scopes(struct census *census, struct object thread)
{
    enum { MAX_SCOPES = 64 };
    struct object scope = object_get(thread, "headStackableScopes");
    for (int i = 0; scope.type && i < MAX_SCOPES; i++, scope = object_get(scope, "previous"))
        add_set(census, object_get(object_get(scope, "flock"), "threads"));
}

static void list_threads(struct census *census)
{
    struct hotspot *vm = &census->jvm->vm;
    const struct type *all = hotspot_boot_class(vm, "jdk/internal/vm/ThreadContainers");
    struct object root = hotspot_static(vm, all, "ROOT_CONTAINER");
    struct object loose = hotspot_static(vm, root.type, "VTHREADS");
    if (root.type && !loose.type) {
        census->snapshot->has_unread_coroutines = true;
        snapshot_add_caveat(census->snapshot,
                            "virtual threads of no executor cannot be seen: jdk.trackAllThreads "
                            "is off",
                            false);
    }
    add_set(census, loose);
    SCOPED_FREE uint64_t *entries = XNEWVEC(uint64_t, MAX_THREADS);
    size_t count =
        list_entries(census, hotspot_static(vm, all, "CONTAINER_REGISTRY"), entries, MAX_THREADS);
    FOR_EACH(entry, entries, count)
        each_key(census, *entry, add_container);
    ID_TABLE_FOR_EACH(struct java_thread, java, &census->jvm->threads)
        add_scopes(census, java->object);
}

static bool has_shape(const struct census *census, const struct shape *shape)
{
    FOR_EACH(mark, shape->marks, shape->mark_count)
        if (census->words[mark->at] != mark->word)
            return false;
    return true;
}

static struct shape *new_shape(struct census *census, const struct java_frames *frames)
{
    struct arena *arena = &census->snapshot->arena;
    struct shape *shape = ARENA_NEW(arena, struct shape);
    shape->stack = frames_stack(&census->jvm->vm, arena, frames);
    shape->call = blocking_call_in(JAVA_CALLS, shape->stack);
    shape->hash = stack_hash(shape->stack);
    shape->is_timed = stack_find(shape->stack, "VirtualThread.parkNanos");
    shape->borrows = frames_borrowing_depth(frames);
    census->work_left -= (int64_t)frames->count * WORK_OF_A_FRAME;

    struct id_table places = {0}; /* whether each is in the program's own code */
    FOR_EACH(frame, frames->frames, frames->count)
        *ID_TABLE_GET(&places, frame->place, bool) |= !frame->method->is_library;
    shape->marks = ARENA_ARRAY(arena, struct mark, 2 * frames->count);
    for (size_t at = 0; at < census->depth && shape->mark_count < 2 * frames->count; at++) {
        const bool *is_own = id_table_find(&places, plain_code_address(census->words[at]));
        if (is_own)
            shape->marks[shape->mark_count++] = (struct mark){at, census->words[at]};
        if (is_own && *is_own && !shape->program_at)
            shape->program_at = at;
    }
    id_table_clear(&places, NULL);
    return shape;
}

/* NULL if it has no frames: it is yet to start, or has just been given a carrier. */
static struct shape *shape_of(struct census *census, struct java_thread *java)
{
    census->depth =
        frames_copy_saved(&census->jvm->vm, java->object, census->words, MAX_STACK_WORDS);
    census->work_left -= (int64_t)census->depth;
    if (!census->depth)
        return NULL;
    uint64_t key = hash_number(*census->words, census->depth);
    struct shape *shape, **alike = ID_TABLE_GET(&census->shapes, key, struct shape *);
    LL_FOREACH(*alike, shape)
        if (census->work_left-- <= 0 || has_shape(census, shape))
            return census->work_left >= 0 ? shape : NULL;
    const struct java_frames *frames = java_thread_frames(census->jvm, java);
    if (!frames)
        return NULL;
    shape = new_shape(census, frames);
    LL_PREPEND(*alike, shape);
    LL_PREPEND2(census->all_shapes, shape, next_of_all);
    return shape;
}

/* A thread that has run has other words in its stack. One whose wait times out may only have tried
 * again, so there the program's own variables must differ. A collection changes the words too. */
static void note_progress(struct census *census, struct java_thread *java,
                          const struct shape *shape)
{
    uint64_t variables = 0;
    bool may_retry = shape->is_timed && shape->call && shape->call->kind != WAIT_SLEEP;
    for (size_t at = may_retry ? shape->program_at : 0; at < census->depth; at++)
        variables = variables * HASH_SEED + census->words[at];
    java->steps += java->epoch == census->view->heap_epoch && java->variables != variables;
    java->variables = variables;
    java->thread->progress = shape->hash + java->steps;
}

/* A blocked virtual thread points to a record of the JVM's, which points to the monitor. */
static uint64_t monitor_of(struct hotspot *vm, struct object thread)
{
    enum { WORDS_OF_A_RECORD = 8 };
    uint64_t record = heap_pointer(&vm->heap, object_field_address(thread, LAST_HIDDEN_FIELD));
    for (uint64_t i = 0; record && i < WORDS_OF_A_RECORD; i++) {
        uint64_t monitor = heap_pointer(&vm->heap, record + i * WORD);
        if (monitor_object(vm, monitor).type)
            return monitor;
    }
    return 0;
}

struct wait_parts {
    int64_t due_ns;
    int fd;
};

static void note_part(void *context, struct object object)
{
    struct wait_parts *parts = context;
    struct object descriptor = object_get(object, "fd");
    if (parts->fd < 0 && object_is(descriptor, "java/io/FileDescriptor"))
        parts->fd = (int)object_number(descriptor, "fd");
    if (!parts->due_ns && object_is(object, "*$ScheduledFutureTask"))
        parts->due_ns = object_number(object, "time");
}

/* The timer and the socket of a wait are among the variables of the JDK's frames. */
static struct wait_parts find_parts(struct census *census, struct java_thread *java)
{
    struct wait_parts parts = {.fd = -1};
    const struct java_frames *frames = java_thread_frames(census->jvm, java);
    for (size_t i = 0; frames && i < frames->count; i++) {
        frame_each_object(&census->jvm->vm, &frames->frames[i], note_part, &parts);
        census->work_left -= WORK_OF_A_FRAME;
        if (!frames->frames[i].method->holder->is_of_jdk)
            break;
    }
    return parts;
}

/* From JDK 24 a thread keeps its timeout. Before, only what is left of it is known. */
static bool expires(struct census *census, struct java_thread *java, enum virtual_state state)
{
    enum { NS_PER_US = 1000, MS_PER_S = 1000, NS_PER_S = 1000000000 };
    if (object_field_address(java->object, "timeout"))
        return object_number(java->object, "timeout") / (state == PARKED ? NS_PER_S : MS_PER_S) <
               ENDLESS_TIMEOUT_S;
    return find_parts(census, java).due_ns / NS_PER_US - monotonic_us() <
           (int64_t)ENDLESS_TIMEOUT_S * (NS_PER_S / NS_PER_US);
}

static void wait_for_carrier(struct census *census, struct java_thread *java)
{
    struct work_queue *queue;
    uint64_t scheduler = object_get(java->object, "scheduler").address;
    LL_SEARCH_SCALAR(census->view->queues, queue, address, scheduler);
    java->carriers = queue ? queue->pool : NULL;
    if (java->carriers)
        java->thread->wait = (struct wait){.kind = WAIT_RESULT,
                                           .fd = -1,
                                           .detail = "a free carrier thread",
                                           .need = need_pool(census->snapshot, queue->pool, NULL)};
}

static void start_wait(struct census *census, struct java_thread *java, struct shape *shape,
                       enum virtual_state state)
{
    struct wait *wait = &java->thread->wait;
    wait->kind = shape->call ? shape->call->kind : WAIT_FUTEX;
    wait->advice = shape->call ? shape->call->advice : NULL;
    if (wait_is_io(wait->kind)) {
        if (shape->sockets++ < MAX_SOCKETS_OF_A_SHAPE)
            wait->fd = find_parts(census, java).fd;
        return;
    }
    java->monitor = state == PARKED ? 0 : monitor_of(&census->jvm->vm, java->object);
    java->enters_monitor = state == ENTERS_MONITOR;
    java->borrows = shape->borrows;
    uint64_t subject = java->monitor ?: object_get(java->object, "parkBlocker").address;
    uint64_t key = hash_number((uintptr_t)shape + state, subject);
    struct crowd *crowd = &census->crowds[key % RECENT_CROWDS];
    if (crowd->first && crowd->key == key) {
        java->like = crowd->first;
    } else {
        *crowd = (struct crowd){key, java};
        wait->expires = (shape->is_timed || state == IN_TIMED_WAIT) && expires(census, java, state);
        LL_PREPEND2(shape->waiters, java, next_waiter);
    }
    crowd->first->crowd++;
}

static void read_thread(struct census *census, struct object object)
{
    struct hotspot *vm = &census->jvm->vm;
    add_scopes(census, object);
    enum virtual_state state = census->states[(uint64_t)object_number(object, "state") % STATES];
    uint64_t id = object_number(object, "tid");
    if (state == ON_A_CARRIER || !object_field_address(object, "carrierThread"))
        return;
    struct java_thread *java = ID_TABLE_GET(&census->jvm->virtual_threads, id, struct java_thread);
    if (java->thread)
        return; /* a set that is growing holds it twice */
    java->thread = snapshot_add_coroutine(census->snapshot, THREAD_VIRTUAL, id, (pid_t)id);
    java->thread->name = hotspot_text(vm, &census->snapshot->arena, object_get(object, "name"));
    java->object = java->current = object;
    struct shape *shape = shape_of(census, java);
    if (shape) {
        java->thread->stack = shape->stack;
        note_progress(census, java, shape);
    }
    java->epoch = census->view->heap_epoch;
    if (state == RUNNABLE)
        wait_for_carrier(census, java);
    else if (shape)
        start_wait(census, java, shape, state);
    census->waiting += state != RUNNABLE;
    census->unread += state != RUNNABLE && !shape;
}

static int compare_addresses(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static int compare_shapes(const struct shape *a, const struct shape *b)
{
    return compare_addresses(&a->hash, &b->hash);
}

/* A resource is named after its first waiter, which must not depend on where that lies. */
static void list_waiters(struct census *census)
{
    struct shape *shape;
    LL_SORT2(census->all_shapes, compare_shapes, next_of_all);
    LL_FOREACH2(census->all_shapes, shape, next_of_all) {
        for (struct java_thread *java; (java = shape->waiters);) {
            shape->waiters = java->next_waiter;
            LL_PREPEND2(census->jvm->waiters, java, next_waiter);
        }
    }
}

void virtual_threads_read(struct jvm *jvm, struct runtime_view *view)
{
    SCOPED_FREE uint64_t *nodes = XNEWVEC(uint64_t, MAX_THREADS);
    SCOPED_FREE uint64_t *words = XNEWVEC(uint64_t, MAX_STACK_WORDS);
    struct census census = {.jvm = jvm,
                            .view = view,
                            .snapshot = view->look->snapshot,
                            .work_left = MAX_WORK,
                            .nodes = nodes,
                            .words = words};
    census.snapshot->has_unread_coroutines = false;
    learn_states(&census);
    heap_read_ahead(&jvm->vm.heap, true);
    list_threads(&census);
    /* By address, so that one read of the heap serves many. Reading them may list more. */
    for (size_t done = 0, count; census.work_left > 0 && (count = census.node_count - done);
         done += count) {
        qsort(nodes + done, count, sizeof *nodes, compare_addresses);
        for (size_t i = 0; i < count && census.work_left > 0; i++)
            each_key(&census, nodes[done + i], read_thread);
    }
    heap_read_ahead(&jvm->vm.heap, false);
    /* If objects have moved meanwhile, some threads may have been missed. */
    census.snapshot->has_unread_coroutines |= hotspot_epoch(&jvm->vm) != view->heap_epoch;
    /* A few may have been given a carrier while they were read. */
    if (census.work_left <= 0 || census.unread > census.waiting / 2 + 1) {
        census.snapshot->has_unread_coroutines = true;
        snapshot_add_doubt(census.snapshot, census.work_left <= 0
                                                ? "it has too many virtual threads to read"
                                                : "its virtual threads' stacks could not be read");
    }
    list_waiters(&census);
    id_table_sweep(&jvm->virtual_threads, java_thread_release);
    id_table_clear(&census.shapes, NULL);
    id_table_clear(&census.containers, NULL);
}

void virtual_threads_share_waits(struct jvm *jvm, struct snapshot *snapshot)
{
    if (!snapshot->coroutines)
        return;
    ID_TABLE_FOR_EACH(struct java_thread, java, &jvm->virtual_threads) {
        if (!java->like)
            continue;
        struct wait *wait = &java->thread->wait;
        *wait = java->like->thread->wait;
        if (wait->need)
            wait->need =
                memcpy(ARENA_NEW(&snapshot->arena, struct need), wait->need, sizeof *wait->need);
    }
}
