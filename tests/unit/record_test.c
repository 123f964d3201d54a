/* The analyzer on records that no library would write. They describe this very process. */
#include "base/macros.h"
#include "capture/evidence.h"
#include "judge/judge.h"
#include "support/harness.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOTS = 6, SEEDS = 400, GLANCES = 6, OBJECTS = 4, BASE = 0x10000 };
#define SIZE (sizeof(struct record) + SLOTS * sizeof(struct slot))

static struct record *record;

static int make_record(int seals)
{
    int fd = memfd_create(RECORD_NAME, MFD_ALLOW_SEALING);
    cr_assert(ftruncate(fd, SIZE) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0);
    record = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    record->header = (struct record_header){RECORD_MAGIC, RECORD_VERSION, .slots_used = SLOTS};
    return fd;
}

Test(record, one_that_could_shrink_is_refused)
{
    struct error error;
    cr_assert_null(reader_map(make_record(0), &error));
    assert_contains(error.message, "not a record");
}

Test(record, one_of_another_version_is_refused)
{
    struct error error;
    int fd = make_record(F_SEAL_SHRINK);
    record->header.version++;
    cr_assert_null(reader_map(fd, &error));
    assert_contains(error.message, "another version");
}

Test(record, one_that_is_overwritten_is_said_to_be_damaged)
{
    struct reader *reader = reader_map(make_record(F_SEAL_SHRINK), NULL);
    struct evidence *evidence = evidence_create(reader);
    cr_assert(!evidence_glance(evidence, 0).damaged);
    memset(record, 0xff, sizeof record->header);
    cr_assert(evidence_glance(evidence, 1).damaged);
    evidence_destroy(evidence);
    reader_close(reader);
}

static void invent_slot(struct random *random, struct slot *slot, pid_t tid)
{
    *slot = (struct slot){
        .calls.waits = slot->calls.waits + random_below(random, 2),
        .state = random_below(random, 8) ? SLOT_LIVE : SLOT_ENDED,
        .generation = slot->generation + !random_below(random, 3),
        .tid = tid,
        .routine = random_below(random, 5) != 0,
        .wait = {BASE + 64 * random_below(random, OBJECTS), .event = random_below(random, EVENTS),
                 .waiting = random_below(random, 4) != 0},
    };
    if (!random_below(random, 4))
        slot->assignment =
            (struct assignment){1, 1, 1, BASE, .await = {random_below(random, 3), BASE}};
}

static void invent(struct random *random)
{
    for (int i = 0; i < SLOTS; i++) {
        invent_slot(random, &record->slots[i], i + 1);
        if (!random_below(random, 3))
            mutate(random, &record->slots[i], sizeof(struct slot));
    }
    struct task_entry *task = &record->tasks[table_index(BASE, 0, RECORD_TASKS)];
    *task = (struct task_entry){BASE, .needs = {BASE, BASE}, 2, 1, 1, random_below(random, 4)};
    record->pools[0] =
        (struct pool_entry){BASE, 1, .max_workers = 1, .counters[0].by_owner[COUNT_QUEUED] = 1};
    mutate(random, &record->pools[0].created_at, offsetof(struct pool_entry, dropped) - 16);

    struct latch *latch = &record->latches[0];
    memset(latch, 0, offsetof(struct latch, stacks));
    latch->tid = 1;
    latch->spare_tid = 2;
    mutate(random, latch, offsetof(struct latch, stacks));
    FOR_EACH(copy, latch->stacks, STACK_MOMENTS)
        mutate(random, copy, offsetof(struct stack_copy, bytes[64]));
    record->header.latch_states[0] = LATCH_FULL;
}

static size_t look(struct evidence *evidence, struct target *target, struct stacks *stacks)
{
    struct snapshot snapshot;
    snapshot_init(&snapshot, getpid(), "host");
    snapshot.threads = ARENA_ARRAY(&snapshot.arena, struct thread, SLOTS);
    for (pid_t tid = 1; tid <= SLOTS; tid++)
        snapshot.threads[snapshot.thread_count++] =
            (struct thread){.tid = tid, tid, "worker", .kernel = {RUN_WAITING, SYSCALL_UNKNOWN}};
    struct look_context look = {target, stacks, &snapshot, .stall_ms = 0};
    look.goes_deep = true;
    evidence_look(evidence, &look, 0);
    struct clocks clocks = {0};
    struct verdict verdict;
    const struct snapshot *facts = &snapshot;
    judge_round(&verdict, &snapshot.arena, &clocks, &(struct round){.snapshots = &facts, 1});
    verdict_deinit(&verdict);
    clocks_deinit(&clocks);

    int workers = 0;
    for (const struct pool *pool = snapshot.pools; pool; pool = pool->next) {
        cr_assert_geq(pool->queued, QUEUE_UNKNOWN);
        workers += pool->worker_count;
    }
    cr_assert_leq(workers, SLOTS, "no thread is in two pools");
    size_t pools = snapshot.pool_count;
    snapshot_deinit(&snapshot);
    return pools;
}

Test(record, nonsense_is_survived)
{
    struct reader *reader = reader_map(make_record(F_SEAL_SHRINK), NULL);
    struct target *target = target_open_live(getpid(), (struct live_access){-1, -1, false}, NULL);
    struct stacks *stacks = stacks_open(target, NULL);
    size_t pools = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        struct evidence *evidence = evidence_create(reader);
        for (int glance = 0; glance < GLANCES; glance++) {
            invent(&random);
            cr_assert(!evidence_glance(evidence, glance).damaged);
            pools += look(evidence, target, stacks);
        }
        evidence_destroy(evidence);
    }
    cr_assert_gt(pools, SEEDS, "the nonsense is near enough to be taken for pools");
    stacks_close(stacks);
    target_close(target);
    reader_close(reader);
}
