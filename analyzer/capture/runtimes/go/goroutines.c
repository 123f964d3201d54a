/* Each goroutine's stack, and what it waits on. */
#include "capture/runtimes/go/look.h"

#include "base/hash.h"
#include "capture/runtimes/go/machine.h"
#include "capture/runtimes/pattern.h"

enum { MOST_GOROUTINES = 1 << 22, DEEPEST_STACK = 512, MOST_CASES = 32, SEARCHED_BYTES = 4096 };
/* Of alike goroutines, these many more than there are clients are enough to judge by. */
enum { MOST_ALIKE = 1024 };

/* The runtime's numbers for these have never changed, unlike those of its reasons to wait. */
enum { RUNNING = 2, IN_SYSCALL, WAITING, DEAD = 6, LEAKED = 10, SPARE, BEING_SCANNED = 0x1000 };

static const struct {
    const char *function;
    enum wait_kind kind;
    enum go_field semaphore; /* in the object */
} PARKS[] = {
    [PARK_POLLER] = {"internal/poll.runtime_pollWait*", WAIT_READ},
    [PARK_SLEEP] = {"time.Sleep", WAIT_SLEEP},
    [PARK_FOR_EVER] = {"runtime.block", WAIT_SLEEP},
    [PARK_MUTEX] = {"?(internal/)sync.*Mutex).lockSlow", WAIT_LOCK, MUTEX_SEMAPHORE},
    [PARK_WRITER] = {"sync.*RWMutex).Lock", WAIT_LOCK, RW_WRITER_SEMAPHORE},
    [PARK_READER] = {"sync.*RWMutex).RLock", WAIT_LOCK, RW_READER_SEMAPHORE},
    [PARK_FILE] = {"internal/poll.*FD).writeLock", WAIT_LOCK, FILE_SEMAPHORE},
    [PARK_GROUP] = {"sync.*WaitGroup).Wait", WAIT_ALL, GROUP_SEMAPHORE},
    [PARK_COND] = {"sync.*Cond).Wait", WAIT_CONDVAR},
    [PARK_RECEIVE] = {"runtime.chanrecv[12]", WAIT_RESULT},
    [PARK_SEND] = {"runtime.chansend1", WAIT_ROOM},
    [PARK_SELECT] = {"runtime.selectgo", WAIT_ANY},
};

/* Leaves out the runtime's frames above the one that says how it waits. */
static enum go_park find_park(struct stack *stack)
{
    for (size_t i = 0; i < stack->depth && stack->frames[i].library; i++)
        for (enum go_park park = PARK_POLLER; park < COUNT_OF(PARKS); park++)
            if (matches(stack->frames[i].function, PARKS[park].function)) {
                *stack = (struct stack){stack->frames + i, stack->depth - i};
                return park;
            }
    return PARK_NONE;
}

static void describe_trace(struct go_look *look, struct go_trace *trace, uint64_t status)
{
    size_t depth = 0;
    FOR_EACH(each, trace->frames, trace->count)
        depth += each->site->stack.depth;
    struct frame *frames = ARENA_ARRAY(&look->snapshot->arena, struct frame, depth), *end = frames;
    FOR_EACH(each, trace->frames, trace->count - 1) /* the last is runtime.goexit */
        end = mempcpy(end, each->site->stack.frames, each->site->stack.depth * sizeof *frames);
    bool is_main = end > frames && matches(end[-1].function, "runtime.main");
    trace->stack = ARENA_NEW(&look->snapshot->arena, struct stack);
    *trace->stack = (struct stack){frames, end - frames - is_main};
    while (trace->caller < trace->count && trace->frames[trace->caller].site->is_runtime)
        trace->caller++;
    FOR_EACH(frame, frames, trace->stack->depth)
        trace->is_own |= !frame->library;
    trace->is_awaited = is_main || (trace->is_own && end[-1].library);
    bool is_parked = status == WAITING || status == LEAKED;
    trace->park = status == IN_SYSCALL ? PARK_SYSCALL : PARK_NONE;
    trace->park = is_parked ? find_park(trace->stack) : trace->park;
}

/* A stack that leads nowhere has changed while it was read, and so counts as running. */
static struct go_trace *unwind(struct go_look *look, struct goroutine *goroutine, uint64_t status)
{
    struct go_program *go = look->go;
    uint64_t start = go_get(go, goroutine->g, status == IN_SYSCALL ? G_SYSCALL_SP : G_SP);
    uint64_t pc = go_get(go, goroutine->g, status == IN_SYSCALL ? G_SYSCALL_PC : G_PC);
    struct go_frame frames[DEEPEST_STACK];
    size_t count = 0;
    uint64_t hash = status;
    for (uint64_t sp = start;; sp = go_caller_sp(sp, frames[count - 1].site->frame_bytes)) {
        bool is_inside = sp >= goroutine->stack.start && sp <= goroutine->stack.end;
        struct go_site *site = status != RUNNING && is_inside ? go_site_at(go, pc) : NULL;
        if (!site)
            return NULL;
        frames[count++] = (struct go_frame){site, sp - start};
        hash = hash_number(hash, pc);
        if (site->is_outermost || count == DEEPEST_STACK)
            break;
        pc = go_word(go, go_return_slot(sp, site->frame_bytes));
    }
    goroutine->stack.start = start;
    struct go_trace *trace = ID_TABLE_GET(&look->traces, hash, struct go_trace);
    if (!trace->count) {
        trace->frames = obstack_copy(&look->arena.blocks, frames, count * sizeof *frames);
        trace->count = count;
        describe_trace(look, trace, status);
    }
    return trace;
}

/* The collector's, the finalizers' and the one that hands out signals. Main has the number 1. */
static bool is_housekeeping(struct go_program *go, uint64_t g)
{
    const struct go_site *creator = go_site_at(go, go_get(go, g, G_CREATED_AT));
    return creator && !creator->is_outermost && go_get(go, g, G_ID) != 1 &&
           matches(creator->name, "@(runtime.*|os/signal.Notify.*)");
}

bool go_read_goroutines(struct go_look *look)
{
    static const struct go_trace running;
    struct go_program *go = look->go;
    struct slice all = go_slice(go, go->all_goroutines);
    size_t most_alike = MOST_ALIKE;
    for (const struct waiting_clients *each = look->snapshot->clients; each; each = each->next)
        most_alike += each->unanswered;
    if (all.length > MOST_GOROUTINES)
        return false;
    look->goroutines = ARENA_ARRAY(&look->arena, struct goroutine, all.length);
    for (uint64_t i = 0; i < all.length && go->reads_left > 0; i++) {
        uint64_t g = go_word(go, all.array + i * WORD_BYTES);
        uint64_t status = go_get(go, g, G_STATUS) & ~BEING_SCANNED;
        struct goroutine *goroutine = &look->goroutines[look->count];
        struct range stack = {go_get(go, g, G_STACK_LOW), go_get(go, g, G_STACK_HIGH)};
        *goroutine = (struct goroutine){g, .stack = stack};
        if (!status || status == DEAD || status == SPARE)
            continue;
        struct go_trace *trace = unwind(look, goroutine, status);
        if (!(trace && trace->is_own) && is_housekeeping(go, g))
            continue;
        look->count++;
        look->running += !trace;
        goroutine->trace = trace ?: &running;
        if (trace ? trace->goroutines++ < most_alike : look->running < most_alike)
            go_thread(look, goroutine);
    }
    return look->count && go->reads_left > 0;
}

uint64_t go_find_on_stack(struct go_program *go, const struct goroutine *goroutine,
                          bool (*test)(struct go_program *go, uint64_t word, uint64_t g))
{
    uint64_t end = MIN(goroutine->stack.end, goroutine->stack.start + SEARCHED_BYTES);
    for (uint64_t at = goroutine->stack.start; at < end; at += WORD_BYTES)
        if (go_word(go, at) >= LOWEST_ADDRESS && test(go, go_word(go, at), goroutine->g))
            return go_word(go, at);
    return 0;
}

static bool is_its_sudog(struct go_program *go, uint64_t word, uint64_t g)
{
    return go_get(go, word, SUDOG_G) == g && go_get(go, word, SUDOG_ELEMENT);
}

static bool is_its_descriptor(struct go_program *go, uint64_t word, uint64_t g)
{
    return go_get(go, word, POLL_SELF) == word &&
           (go_get(go, word, POLL_READER) == g || go_get(go, word, POLL_WRITER) == g);
}

/* A Cond keeps its own address, to notice when it is copied. */
static bool is_cond(struct go_program *go, uint64_t word, uint64_t g)
{
    (void)g;
    return go_word(go, word + go_offset(go, COND_SELF)) == word + go_offset(go, COND_SELF);
}

bool go_is_channel(struct go_program *go, uint64_t address)
{
    uint64_t type = go_get(go, address, CHANNEL_TYPE),
             capacity = go_get(go, address, CHANNEL_CAPACITY);
    return type >= go->types.start && type < go->types.end && capacity <= INT32_MAX &&
           go_get(go, address, CHANNEL_LENGTH) <= capacity;
}

bool go_is_due(const struct go_look *look, int64_t when_ns)
{
    return when_ns > 0 && when_ns - ENDLESS_TIMEOUT_S * INT64_C(1000000000) < look->now_ns;
}

static void read_poller_wait(struct go_look *look, struct goroutine *goroutine, struct wait *wait)
{
    uint64_t poll = go_find_on_stack(look->go, goroutine, is_its_descriptor);
    bool writes = go_get(look->go, poll, POLL_WRITER) == goroutine->g;
    if (writes || stack_find(goroutine->trace->stack, "poll.(*FD).Accept"))
        wait->kind = writes ? WAIT_WRITE : WAIT_ACCEPT;
    wait->fd = poll ? (int)go_get(look->go, poll, POLL_FD) : -1;
    wait->expires = go_is_due(look, go_get(look->go, poll, writes ? POLL_WRITE_BY : POLL_READ_BY));
}

static void read_objects(struct go_look *look, struct goroutine *goroutine)
{
    struct go_program *go = look->go;
    enum go_park park = goroutine->trace->park;
    uint64_t objects[MOST_CASES];
    size_t count = 0;
    if (park == PARK_COND) {
        objects[0] = go_find_on_stack(look->go, goroutine, is_cond);
        count = objects[0] != 0;
    } else if (park < PARK_COND) {
        uint64_t sudog = goroutine->sudog = go_find_on_stack(go, goroutine, is_its_sudog);
        objects[0] = go_get(go, sudog, SUDOG_ELEMENT) - go_offset(go, PARKS[park].semaphore);
        count = sudog != 0;
    } else {
        uint64_t sudog = goroutine->sudog = go_get(go, goroutine->g, G_WAITING);
        for (; sudog && count < MOST_CASES; sudog = go_get(go, sudog, SUDOG_NEXT_CASE))
            objects[count++] = go_get(go, sudog, SUDOG_CHANNEL);
        /* With a case left out, nothing could be said of what ends the wait. */
        goroutine->thread->wait.need = sudog ? need_new(look->snapshot, NEED_OUTSIDE) : NULL;
    }
    FOR_EACH(address, objects, count)
        go_object(look, *address);
    goroutine->objects = obstack_copy(&look->arena.blocks, objects, count * sizeof *objects);
    goroutine->object_count = count;
    goroutine->thread->wait.object = count ? objects[0] : 0;
}

/* It waits as the thread that carries it does. */
static void read_carrier(struct go_look *look, struct goroutine *goroutine, struct thread *thread)
{
    pid_t tid = (pid_t)go_get(look->go, go_get(look->go, goroutine->g, G_M), M_TID);
    const struct thread *carrier = snapshot_thread(look->snapshot, tid);
    thread->computes = carrier && carrier->computes;
    if (!carrier || goroutine->trace->park != PARK_SYSCALL)
        return;
    thread->kernel = carrier->kernel;
    thread->wait = carrier->wait;
    thread->progress += carrier->progress;
    if (!wait_is_io(thread->wait.kind) && thread->wait.kind != WAIT_NONE)
        thread->wait.need = need_new(look->snapshot, NEED_OUTSIDE); /* a C library's affair */
}

struct thread *go_thread(struct go_look *look, struct goroutine *goroutine)
{
    if (goroutine->thread)
        return goroutine->thread;
    struct go_program *go = look->go;
    const struct go_trace *trace = goroutine->trace;
    uint64_t id = go_get(go, goroutine->g, G_ID);
    struct thread *thread = goroutine->thread =
        snapshot_add_coroutine(look->snapshot, THREAD_GOROUTINE, id, (pid_t)(id & INT32_MAX));
    go_append(look, &look->shown, goroutine);
    thread->stack = trace->stack && trace->stack->depth ? trace->stack : NULL;
    thread->name = thread->stack ? thread->stack->frames[thread->stack->depth - 1].function : NULL;
    thread->is_awaited = trace->is_awaited;
    thread->wait.kind = PARKS[trace->park].kind;
    if (trace->park == PARK_POLLER)
        read_poller_wait(look, goroutine, &thread->wait);
    else if (trace->park == PARK_SLEEP)
        thread->wait.expires =
            go_is_due(look, go_get(go, go_get(go, goroutine->g, G_TIMER), TIMER_WHEN));
    else if (trace->park >= PARK_MUTEX)
        read_objects(look, goroutine);
    /* The runtime counts how often it has run, though only up to 255. */
    thread->progress = hash_number(hash_number(stack_hash(thread->stack), goroutine->sudog),
                                   go_get(go, goroutine->g, G_WAKES));
    if (trace->park <= PARK_SYSCALL)
        read_carrier(look, goroutine, thread);
    else if (trace->park > PARK_POLLER && !goroutine->object_count && !thread->wait.expires)
        thread->wait.need = need_new(look->snapshot, NEED_OUTSIDE); /* it means to wait so long */
    return thread;
}

struct go_object *go_object(struct go_look *look, uint64_t address)
{
    struct go_object *object = ID_TABLE_GET(&look->objects, address, struct go_object);
    object->address = address;
    return object;
}

void go_append(struct go_look *look, struct go_list *list, struct goroutine *goroutine)
{
    size_t count = list->count;
    if (count && list->items[count - 1] == goroutine)
        return;
    if ((count & (count - 1)) == 0) { /* the array is full at each power of two */
        struct goroutine **larger = ARENA_ARRAY(&look->arena, struct goroutine *, 2 * count + 1);
        list->items = count ? memcpy(larger, list->items, count * sizeof *larger) : larger;
    }
    list->items[list->count++] = goroutine;
}
