#include "runtimes_damage.h"

#include "base/macros.h"
#include "capture/target/backend.h"
#include "capture/threads/syscalls.h"
#include "stacks_probe.h"

enum { ROUNDS = 60, LOOKS = 3, RAREST_DAMAGE_BITS = 12 };

static const struct target_backend *true_backend;
static struct random randomness = {.state = 1};
static size_t one_read_in, damaged_reads; /* 0 for none */

static size_t read_damaged(struct target *target, uint64_t address, void *buffer, size_t size)
{
    size_t got = true_backend->read(target, address, buffer, size);
    if (got && one_read_in && random_below(&randomness, one_read_in) == 0) {
        mutate(&randomness, buffer, got);
        damaged_reads++;
    }
    return got;
}

static void assert_sound_need(const struct need *need)
{
    cr_assert_eq(need->pool != NULL, need->kind == NEED_POOL);
    cr_assert_eq(need->thread != NULL, need->kind == NEED_THREAD);
    for (const struct need *part = need->parts; part; part = part->next)
        assert_sound_need(part);
}

static void assert_sound(const struct snapshot *snapshot)
{
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        int members = 0;
        FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
            members += thread->pool == pool;
        cr_assert(pool->name && pool->worker_count == members);
        cr_assert_geq(pool->queued, QUEUE_UNKNOWN);
        cr_assert_geq(pool->max_workers, 0);
    }
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->wait.need)
            assert_sound_need(thread->wait.need);
}

struct subject {
    const struct pool_source *source;
    struct target *target;
    struct stacks *stacks;
    int workers;
};

/* Whether it shows the stalled pool. */
static bool look(const struct subject *subject, void **state)
{
    struct snapshot snapshot;
    snapshot_init(&snapshot, target_pid(subject->target), "host");
    struct look_context look = {subject->target, subject->stacks, &snapshot, .thorough = true,
                                .goes_deep = true};
    cr_assert(target_list_threads(subject->target, &snapshot, NULL));
    FOR_EACH(thread, snapshot.threads, snapshot.thread_count) {
        target_inspect_thread(subject->target, &snapshot.arena, thread);
        native_classify_wait(&look, thread);
    }
    *state = *state ?: subject->source->open(&look);
    if (*state)
        subject->source->look(*state, &look);
    assert_sound(&snapshot);
    bool stalled = false;
    for (const struct pool *pool = snapshot.pools; pool; pool = pool->next)
        stalled |= pool->queued != 0 && pool_count(pool, ACTIVITY_BLOCKED) == subject->workers;
    snapshot_deinit(&snapshot);
    return stalled;
}

static bool look_afresh(struct process *host, void *context)
{
    (void)host;
    const struct subject *subject = context;
    void *state = NULL;
    bool stalled = false;
    target_refresh_mappings(subject->target);
    for (int i = 0; i < LOOKS; i++)
        stalled = look(subject, &state);
    if (state)
        subject->source->close(state);
    return stalled;
}

void assert_survives_damage(const struct pool_source *source, struct process *host, int workers)
{
    struct target *target = open_live(host->pid, OWN_ACCESS);
    struct subject subject = {source, target, stacks_open(target, NULL), workers};
    await_condition(host, look_afresh, &subject, "a stalled pool");

    struct target_backend backend = *(true_backend = target->backend);
    backend.read = read_damaged;
    target->backend = &backend;
    target->live = false; /* as for a core, only memory is read, and the runtime is not asked */
    for (int round = 0; round < ROUNDS; round++) {
        one_read_in = (size_t)2 << round % RAREST_DAMAGE_BITS;
        look_afresh(host, &subject);
    }
    cr_assert_geq(damaged_reads, ROUNDS);

    one_read_in = 0;
    target->live = true;
    await_condition(host, look_afresh, &subject, "the same pool again");
    stacks_close(subject.stacks);
    target_close(target);
}
