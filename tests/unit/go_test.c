/* The facts that the reader of Go gives, from sound memory and from damaged. */
#include "base/macros.h"
#include "capture/sources.h"
#include "capture/target/backend.h"
#include "stacks_probe.h"

struct subject {
    struct process *host;
    struct target *target;
    void *state;
    struct snapshot snapshot;
    bool (*is_ready)(const struct snapshot *snapshot);
};

static void look(struct subject *subject, bool goes_deep)
{
    snapshot_deinit(&subject->snapshot);
    snapshot_init(&subject->snapshot, subject->host->pid, "host");
    struct look_context context = {subject->target, .snapshot = &subject->snapshot,
                                   .goes_deep = goes_deep};
    cr_assert(target_list_threads(subject->target, &subject->snapshot, NULL));
    FOR_EACH(thread, subject->snapshot.threads, subject->snapshot.thread_count)
        target_inspect_thread(subject->target, &subject->snapshot.arena, thread);
    subject->state = subject->state ?: go_source.open(&context);
    if (subject->state)
        go_source.look(subject->state, &context);
}

static void forget(struct subject *subject)
{
    snapshot_deinit(&subject->snapshot);
    snapshot_init(&subject->snapshot, 0, "");
    if (subject->state)
        go_source.close(subject->state);
    subject->state = NULL;
}

static bool has_come_to_rest(struct process *host, void *context)
{
    (void)host;
    struct subject *subject = context;
    target_refresh_mappings(subject->target);
    if (target_take_misreading(subject->target)) /* as every caller of a source does */
        forget(subject);
    look(subject, true);
    return subject->is_ready(&subject->snapshot);
}

static void start(struct subject *subject, const char *build, const char *shape,
                  bool (*is_ready)(const struct snapshot *))
{
    *subject =
        (struct subject){START(.argv = ARGS(fixture(build), shape, "2")), .is_ready = is_ready};
    subject->target = open_live(subject->host->pid, OWN_ACCESS);
    snapshot_init(&subject->snapshot, 0, "");
    await_condition(subject->host, has_come_to_rest, subject, shape);
}

static void finish(struct subject *subject)
{
    forget(subject);
    snapshot_deinit(&subject->snapshot);
    target_close(subject->target);
    process_kill(subject->host);
}

static bool has_full_pool(const struct snapshot *snapshot)
{
    return snapshot->pools && snapshot->pools->queued == 2 && pool_is_all_blocked(snapshot->pools);
}

static bool has_held_resource(const struct snapshot *snapshot)
{
    return snapshot->resources && snapshot->resources->all_holders_known;
}

static bool reads_sockets(const struct snapshot *snapshot)
{
    return has_full_pool(snapshot) && snapshot->pools->workers->wait.kind == WAIT_READ;
}

static bool has_worker_that_runs(const struct snapshot *snapshot)
{
    const struct pool *pool = snapshot->pools;
    return pool && pool->queued == 1 && pool_count(pool, ACTIVITY_BLOCKED) == 1;
}

/* Until a new thread has run, it has neither taken its name nor told the runtime its id. */
static bool claims_all_but_the_native_thread(const struct snapshot *snapshot)
{
    size_t native = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        cr_assert_eq(thread->managed, thread->is_housekeeping);
        if (thread->managed == (strcmp(thread->name, "native") == 0))
            return false;
        native += !thread->managed;
    }
    return native == 1 && has_full_pool(snapshot);
}

Test(go, only_its_own_threads_are_claimed_and_goroutines_wait_for_a_deep_look)
{
    struct subject subject;
    start(&subject, "go_newest_cgo", "nested-jobs", claims_all_but_the_native_thread);
    cr_assert(!subject.snapshot.has_unread_coroutines);
    look(&subject, false);
    cr_assert(subject.snapshot.has_unread_coroutines && !subject.snapshot.coroutines);
    cr_assert_null(subject.snapshot.unread_runtime);
    cr_assert(snapshot_thread(&subject.snapshot, subject.host->pid)->managed);
    finish(&subject);
}

Test(go, a_wait_in_the_poller_has_its_descriptor_and_inlined_frames)
{
    const char *const builds[] = {"go_oldest", "go_newest"};
    FOR_EACH(build, builds, COUNT_OF(builds)) {
        struct subject subject;
        start(&subject, *build, "silent-peer", reads_sockets);
        const struct thread *worker = subject.snapshot.pools->workers;
        struct descriptor descriptor;
        cr_assert(target_describe_fd(subject.target, worker->wait.fd, &descriptor));
        cr_assert_eq(descriptor.kind, DESCRIPTOR_SOCKET);
        cr_assert(!worker->wait.expires);
        const struct frame *inlined = stack_find(worker->stack, "(*pollDesc).waitRead");
        cr_assert(inlined && inlined->inlined && inlined->library, "%s",
                  describe_stack(worker->stack));
        assert_line(stack_culprit(worker->stack), SOURCE_DIR "/tests/programs/go/shapes.go",
                    "reads a socket");
        finish(&subject);
    }
}

Test(go, a_worker_that_computes_has_no_stack_and_still_counts)
{
    struct subject subject;
    start(&subject, "go_oldest", "one-computes", has_worker_that_runs);
    cr_assert_eq(pool_count(subject.snapshot.pools, ACTIVITY_RUNNING), 1);
    finish(&subject);
}

static bool both_wait_for_the_database(const struct snapshot *snapshot)
{
    size_t waiting = 0;
    for (const struct thread *each = snapshot->coroutines; each; each = each->next_coroutine)
        waiting += each->wait.resource && strcmp(each->wait.resource->name, "sql.DB") == 0;
    return waiting == 2;
}

/* What a stack has left from earlier calls differs from run to run. */
Test(go, nothing_else_on_a_stack_passes_for_a_database)
{
    for (int run = 0; run < 50; run++) {
        struct subject subject;
        start(&subject, "go_oldest", "nested-queries", both_wait_for_the_database);
        finish(&subject);
    }
}

static const struct target_backend *true_backend;
static struct random randomness = {.state = 22};
static size_t one_word_in;

/* A word from nearby is the worst damage, as it passes for a pointer and makes cycles. */
static size_t read_damaged(struct target *target, uint64_t address, void *buffer, size_t size)
{
    size_t got = true_backend->read(target, address, buffer, size), count = got / WORD_BYTES;
    char *words = buffer;
    for (size_t i = random_below(&randomness, one_word_in); i < count;
         i += 1 + random_below(&randomness, 2 * one_word_in)) {
        if (random_below(&randomness, 2))
            mutate(&randomness, words + i * WORD_BYTES, WORD_BYTES);
        else
            memmove(words + i * WORD_BYTES, words + random_below(&randomness, count) * WORD_BYTES,
                    WORD_BYTES);
    }
    return got;
}

static void assert_sound(const struct snapshot *snapshot)
{
    size_t workers = 0;
    for (const struct thread *each = snapshot->coroutines; each; each = each->next_coroutine)
        workers += each->pool != NULL;
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        cr_assert(pool->name && pool->worker_count > 0 && pool->queued >= 0);
        workers -= pool->worker_count;
    }
    cr_assert_eq(workers, 0);
    for (const struct resource *each = snapshot->resources; each; each = each->next)
        FOR_EACH(holder, each->holders, each->holder_count)
            cr_assert(each->size > 0 && (*holder)->kind == THREAD_GOROUTINE);
}

/* In every second round the binary is learned first, or heavy damage would reach nothing else. */
static void assert_survives_damage(const char *build, const char *shape,
                                   bool (*is_ready)(const struct snapshot *))
{
    enum { ROUNDS = 120, RAREST_DAMAGE_BITS = 9 };
    struct subject subject;
    start(&subject, build, shape, is_ready);
    struct target_backend damaged = *(true_backend = subject.target->backend);
    damaged.read = read_damaged;
    size_t goroutines = 0;
    for (int round = 0; round < ROUNDS; round++) {
        forget(&subject);
        if (round % 2)
            look(&subject, round % 4 == 1);
        one_word_in = (size_t)8 << round % RAREST_DAMAGE_BITS;
        subject.target->backend = &damaged;
        look(&subject, true);
        subject.target->backend = true_backend;
        assert_sound(&subject.snapshot);
        goroutines += subject.snapshot.coroutine_count;
    }
    cr_assert_geq(goroutines, ROUNDS / 2);
    finish(&subject);
}

Test(go, damaged_memory_yields_sound_facts)
{
    assert_survives_damage("go_oldest", "deadline", has_full_pool);
    assert_survives_damage("go_newest", "condition", has_full_pool);
    assert_survives_damage("go_newest", "permits", has_held_resource);
    assert_survives_damage("go_oldest", "nested-queries", has_held_resource);
}
