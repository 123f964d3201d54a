/* Each goroutine's stack, and what it waits on. */
#include "capture/runtimes/go/look.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/go/machine.h"
#include "capture/runtimes/pattern.h"

enum { MOST_GOROUTINES = 1 << 22, DEEPEST_STACK = 512, MOST_CASES = 32, SEARCHED_BYTES = 4096 };
/* Of alike goroutines, these many more than there are clients are enough to judge by. */
enum { MOST_ALIKE = 1024 };

/* The runtime's numbers for these have never changed, unlike those of its reasons to wait. */
enum { RUNNING = 2, IN_SYSCALL = 3, WAITING = 4, DEAD = 6, LEAKED = 10, SPARE = 11 };
enum { BEING_SCANNED = 0x1000 };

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
    [PARK_GROUP] = {"sync.*WaitGroup).Wait", WAIT_ALL, GROUP_SEMAPHORE},
    [PARK_COND] = {"sync.*Cond).Wait", WAIT_CONDVAR},
    [PARK_RECEIVE] = {"runtime.chanrecv[12]", WAIT_RESULT},
    [PARK_SEND] = {"runtime.chansend1", WAIT_ROOM},
    [PARK_SELECT] = {"runtime.selectgo", WAIT_ANY},
};

/* Leaves out the runtime's frames above the one that says how it waits. */
static void find_park(struct go_trace *trace)
{
    for (size_t i = 0; i < trace->stack.depth && trace->stack.frames[i].library; i++)
        for (enum go_park park = PARK_POLLER; park < COUNT_OF(PARKS); park++)
            if (matches(trace->stack.frames[i].function, PARKS[park].function)) {
                trace->park = park;
                trace->stack = (struct stack){trace->stack.frames + i, trace->stack.depth - i};
                return;
            }
}

static void describe_trace(struct go_look *look, struct go_trace *trace, struct go_site **sites,
                           size_t count, uint64_t status)
{
    size_t depth = 0;
    FOR_EACH(site, sites, count)
        depth += (*site)->frame_count;
    struct frame *frames = ARENA_ARRAY(&look->snapshot->arena, struct frame, depth), *end = frames;
    FOR_EACH(site, sites, count)
        if (!(*site)->is_outermost)
            end = mempcpy(end, (*site)->frames, (*site)->frame_count * sizeof *frames);
    bool is_main = end > frames && matches(end[-1].function, "runtime.main");
    trace->stack = (struct stack){frames, end - frames - is_main};
    trace->sites =
        memcpy(ARENA_ARRAY(&look->arena, struct go_site *, count), sites, count * sizeof *sites);
    trace->count = count;
    while (trace->caller < count && sites[trace->caller]->is_runtime)
        trace->caller++;
    FOR_EACH(frame, frames, trace->stack.depth)
        trace->is_own |= !frame->library;
    trace->is_awaited = is_main || (trace->is_own && end[-1].library);
    if (status == IN_SYSCALL)
        trace->park = PARK_SYSCALL;
    else if (status == WAITING || status == LEAKED)
        find_park(trace);
}

/* A stack that leads nowhere has changed while it was read, and so counts as running. */
static struct go_trace *unwind(struct go_look *look, struct id_table *traces,
                               struct goroutine *goroutine, uint64_t status)
{
    struct go_program *go = look->go;
    uint64_t start = go_get(go, goroutine->g, status == IN_SYSCALL ? G_SYSCALL_SP : G_SP);
    uint64_t pc = go_get(go, goroutine->g, status == IN_SYSCALL ? G_SYSCALL_PC : G_PC);
    struct go_site *sites[DEEPEST_STACK];
    size_t count = 0;
    uint64_t hash = status;
    for (uint64_t sp = start;
         !count || (!sites[count - 1]->is_outermost && count < DEEPEST_STACK);) {
        bool is_inside = sp >= goroutine->stack.start && sp <= goroutine->stack.end;
        struct go_site *site = status != RUNNING && is_inside ? go_site_at(go, pc) : NULL;
        if (!site)
            return NULL;
        sites[count++] = site;
        hash = hash_number(hash, pc);
        pc = site->is_outermost ? 0 : go_word(go, go_return_slot(sp, site->frame_bytes));
        sp = go_caller_sp(sp, site->frame_bytes);
    }
    goroutine->stack.start = start;
    struct go_trace **trace = ID_TABLE_GET(traces, hash, struct go_trace *);
    if (!*trace)
        describe_trace(look, *trace = ARENA_NEW(&look->arena, struct go_trace), sites, count,
                       status);
    return *trace;
}

/* The collector's, the finalizers' and the one that hands out signals. */
static bool is_housekeeping(struct go_look *look, uint64_t g, const struct go_trace *trace)
{
    const struct go_site *creator = go_site_at(look->go, go_get(look->go, g, G_CREATED_AT));
    return creator && !creator->is_outermost && !(trace && trace->is_own) &&
           go_get(look->go, g, G_ID) != 1 && matches(creator->name, "@(runtime.*|os/signal.*1.1)");
}

bool go_read_goroutines(struct go_look *look)
{
    static const struct go_trace running;
    struct go_program *go = look->go;
    uint64_t array = go_word(go, go->all_goroutines),
             count = go_word(go, go->all_goroutines + WORD_BYTES);
    size_t most_alike = MOST_ALIKE;
    for (const struct waiting_clients *each = look->snapshot->clients; each; each = each->next)
        most_alike += each->unanswered;
    if (count > MOST_GOROUTINES)
        return false;
    struct id_table traces = {0};
    look->goroutines = ARENA_ARRAY(&look->arena, struct goroutine, count);
    for (uint64_t i = 0; i < count && go->reads_left > 0; i++) {
        uint64_t g = go_word(go, array + i * WORD_BYTES);
        uint64_t status = go_get(go, g, G_STATUS) & ~BEING_SCANNED;
        struct goroutine *goroutine = &look->goroutines[look->count];
        *goroutine = (struct goroutine){
            g, .stack = {go_get(go, g, G_STACK_LOW), go_get(go, g, G_STACK_HIGH)}};
        if (!status || status == DEAD || status == SPARE)
            continue;
        struct go_trace *trace = unwind(look, &traces, goroutine, status);
        if (!(trace && trace->is_own) && is_housekeeping(look, g, trace))
            continue;
        look->count++;
        look->running += !trace;
        goroutine->trace = trace ?: &running;
        if (trace ? trace->goroutines++ < most_alike : look->running < most_alike)
            go_thread(look, goroutine);
    }
    id_table_clear(&traces, NULL);
    return look->count && go->reads_left > 0;
}

uint64_t go_find_on_stack(struct go_look *look, const struct goroutine *goroutine,
                          go_word_test *test)
{
    uint64_t end = MIN(goroutine->stack.end, goroutine->stack.start + SEARCHED_BYTES);
    for (uint64_t at = goroutine->stack.start; at < end; at += WORD_BYTES) {
        uint64_t word = go_word(look->go, at);
        if (word >= LOWEST_ADDRESS && word % 4 == 0 && test(look->go, goroutine->g, word))
            return word;
    }
    return 0;
}

static bool is_its_sudog(struct go_program *go, uint64_t g, uint64_t word)
{
    return go_get(go, word, SUDOG_G) == g && go_get(go, word, SUDOG_ELEMENT);
}

static bool is_its_descriptor(struct go_program *go, uint64_t g, uint64_t word)
{
    return go_get(go, word, POLL_SELF) == word &&
           (go_get(go, word, POLL_READER) == g || go_get(go, word, POLL_WRITER) == g);
}

/* A Cond keeps its own address, to notice when it is copied. */
static bool is_cond(struct go_program *go, uint64_t g, uint64_t word)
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

static void read_poller_wait(struct go_look *look, const struct goroutine *goroutine,
                             struct wait *wait)
{
    uint64_t descriptor = go_find_on_stack(look, goroutine, is_its_descriptor);
    bool writes = go_get(look->go, descriptor, POLL_WRITER) == goroutine->g;
    if (writes || stack_find(&goroutine->trace->stack, "poll.(*FD).Accept"))
        wait->kind = writes ? WAIT_WRITE : WAIT_ACCEPT;
    wait->fd = descriptor ? (int)go_get(look->go, descriptor, POLL_FD) : -1;
    wait->expires =
        go_is_due(look, go_get(look->go, descriptor, writes ? POLL_WRITE_BY : POLL_READ_BY));
}

static void read_objects(struct go_look *look, struct goroutine *goroutine)
{
    struct go_program *go = look->go;
    enum go_park park = goroutine->trace->park;
    uint64_t objects[MOST_CASES];
    size_t count = 0;
    if (park == PARK_COND) {
        objects[0] = go_find_on_stack(look, goroutine, is_cond);
        count = objects[0] != 0;
    } else if (park < PARK_COND) {
        goroutine->sudog = go_find_on_stack(look, goroutine, is_its_sudog);
        objects[0] =
            go_get(go, goroutine->sudog, SUDOG_ELEMENT) - go_offset(go, PARKS[park].semaphore);
        count = goroutine->sudog != 0;
    } else {
        uint64_t sudog = goroutine->sudog = go_get(go, goroutine->g, G_WAITING);
        for (; sudog && count < MOST_CASES; sudog = go_get(go, sudog, SUDOG_NEXT_CASE))
            objects[count++] = go_get(go, sudog, SUDOG_CHANNEL);
        /* With a case left out, nothing could be said of what ends the wait. */
        goroutine->thread->wait.need = sudog ? need_new(look->snapshot, NEED_OUTSIDE) : NULL;
    }
    goroutine->objects =
        memcpy(ARENA_ARRAY(&look->arena, uint64_t, count), objects, count * sizeof *objects);
    goroutine->object_count = count;
    goroutine->thread->wait.object = count ? objects[0] : 0;
}

/* It waits as the thread that carries it does. */
static void read_carrier(struct go_look *look, const struct goroutine *goroutine,
                         struct thread *thread)
{
    uint64_t m = go_get(look->go, goroutine->g, G_M);
    const struct thread *carrier =
        snapshot_thread(look->snapshot, (pid_t)go_get(look->go, m, M_TID));
    thread->computes = carrier ? carrier->computes : false;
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
    if (trace->stack.depth) {
        thread->stack = ARENA_NEW(&look->snapshot->arena, struct stack);
        *(struct stack *)thread->stack = trace->stack;
        thread->name = trace->stack.frames[trace->stack.depth - 1].function;
    }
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

void go_list(struct go_look *look, struct goroutine_list **list, struct goroutine *goroutine)
{
    struct goroutine_list *item = ARENA_NEW(&look->arena, struct goroutine_list);
    *item = (struct goroutine_list){goroutine, *list};
    *list = item;
}
