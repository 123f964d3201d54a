#include "pools/native/roster.h"

#include "base/clock.h"
#include "base/macros.h"
#include "pools/native/native.h"

#include <libiberty/libiberty.h>
#include <unistd.h>

struct roster *roster_open(struct look_context *look)
{
    struct roster *roster = xcalloc(1, sizeof *roster);
    roster->has_layout = pthreads_find_layout(look, &roster->layout);
    return roster;
}

static struct member *find(const struct roster *roster, pid_t inner_tid)
{
    struct member *member;
    HASH_FIND_INT(roster->members, &inner_tid, member);
    return member;
}

static void forget_absent(struct roster *roster)
{
    struct member *member, *next;
    HASH_ITER(hh, roster->members, member, next) {
        if (member->look != roster->look) {
            HASH_DEL(roster->members, member);
            free(member);
        }
    }
    struct ledger *ledger, *next_ledger;
    HASH_ITER(hh, roster->ledgers, ledger, next_ledger) {
        if (roster->look - ledger->look > 1) {
            HASH_DEL(roster->ledgers, ledger);
            free(ledger);
        }
    }
}

void roster_close(void *roster)
{
    ((struct roster *)roster)->look += 2;
    forget_absent(roster);
    free(roster);
}

struct census {
    struct roster *roster;
    size_t missing;
};

static bool note_birth(void *context, pid_t inner_tid, const struct pthread_birth *birth)
{
    struct census *census = context;
    struct member *member = find(census->roster, inner_tid);
    if (member && !member->birth.self) {
        member->birth = *birth;
        census->missing--;
    }
    return census->missing > 0;
}

/* It is awake, or went on to another wait before its stack could be read. */
static bool has_slipped_away(const struct roster *roster, struct look_context *look,
                             struct thread *thread)
{
    if (thread->pool || thread->managed || thread->hook_frame)
        return false;
    if (thread->kernel.state != RUN_RUNNING)
        return look->thorough && thread->kernel.pc && !look_stack(look, thread);
    const struct motion *motion = &find(roster, thread->inner_tid)->motion;
    return thread->wait.kind == WAIT_NONE &&
           (roster->look == 1 || motion->timed || motion->rewaits);
}

/* A poller's turns on a CPU are short. */
static bool has_computed(const struct kernel_state *before, const struct kernel_state *now)
{
    enum { LONG_TURN_NS = 300000 };
    return now->run_ns - before->run_ns > LONG_TURN_NS * (1 + now->wakeups - before->wakeups);
}

/* Of many pollers, one or another is awake at any moment, and on a busy machine it may stand in
 * line for a CPU most of the time. This waits for each until it has had time to go back to sleep.
 */
static void catch_pollers(const struct roster *roster, struct look_context *look)
{
    enum { PAUSE_US = 300, ROUTINE_MS = 2, ASKED_MS = 200 };
    struct snapshot *snapshot = look->snapshot;
    struct chase {
        struct thread *thread;
        struct kernel_state before;
    } *chases = ARENA_ARRAY(&snapshot->arena, struct chase, snapshot->thread_count);
    size_t count = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (has_slipped_away(roster, look, thread))
            chases[count++] = (struct chase){thread, thread->kernel};

    int64_t deadline = monotonic_ms() + (look->thorough ? ASKED_MS : ROUTINE_MS);
    while (count && monotonic_ms() < deadline) {
        usleep(PAUSE_US);
        for (size_t i = count; i--;) {
            struct thread *thread = chases[i].thread;
            bool alive = target_inspect_thread(look->target, NULL, thread);
            native_classify_wait(look, thread);
            if (!alive || !has_slipped_away(roster, look, thread) ||
                has_computed(&chases[i].before, &thread->kernel))
                chases[i] = chases[--count];
        }
    }
}

void roster_call(struct roster *roster, struct look_context *look)
{
    /* A walk can lose its way when a thread ends under it, and some threads are not glibc's. */
    enum { RETRY_LOOKS = 8 };

    struct census census = {.roster = roster};
    bool newcomers = false;
    roster->look++;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        struct member *member = find(roster, thread->inner_tid);
        if (!member) {
            member = xcalloc(1, sizeof *member);
            member->inner_tid = thread->inner_tid;
            HASH_ADD_INT(roster->members, inner_tid, member);
            newcomers = true;
        }
        member->look = roster->look;
        census.missing += !member->birth.self;
    }
    forget_absent(roster);
    if (target_is_live(look->target))
        catch_pollers(roster, look);
    if (roster->has_layout && census.missing && (newcomers || roster->look % RETRY_LOOKS == 0))
        pthreads_walk(look, &roster->layout, note_birth, &census);
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        if (thread->routine) {
            struct pthread_birth *birth = &find(roster, thread->inner_tid)->birth;
            *birth = (struct pthread_birth){birth->self, thread->routine, thread->argument};
        }
}

struct member *roster_member(const struct roster *roster, const struct thread *thread)
{
    return find(roster, thread->inner_tid);
}

static bool is_due(const struct roster *roster, const struct member *member,
                   const struct thread *thread)
{
    enum { EAGER_SEARCHES = 3, LOOKS_BETWEEN_SEARCHES = 4 };
    if (member->searches && member->searched_at == thread->kernel.wakeups)
        return false;
    return member->searches < EAGER_SEARCHES || thread->still_ms > 0 ||
           roster->look % LOOKS_BETWEEN_SEARCHES == 0;
}

uint64_t roster_tie(struct roster *roster, struct look_context *look, const struct thread *thread,
                    uint64_t (*recognise)(struct target *, const struct member *, uint64_t root))
{
    struct member *member = roster_member(roster, thread);
    if (member->tie || !member->birth.self || !is_due(roster, member, thread))
        return member->tie;
    member->searches++;
    member->searched_at = thread->kernel.wakeups;
    uint64_t roots[MAX_ROOTS];
    size_t count = pthreads_roots(look->target, &roster->layout, &member->birth, roots);
    for (size_t i = 0; i < count && !member->tie; i++)
        member->tie = recognise(look->target, member, roots[i]);
    return member->tie;
}

void roster_add_busy(struct roster *roster, struct look_context *look, struct pool *pool,
                     struct thread *thread)
{
    struct member *member = roster_member(roster, thread);
    motion_observe(&member->motion, look, thread, member->birth.self);
    bool running = thread->wait.kind == WAIT_NONE || motion_is_steady(&member->motion);
    pool_add_worker(pool, thread, running ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED);
    pool->progress += member->motion.moves;
}

struct ledger *roster_ledger(struct roster *roster, uint64_t id)
{
    struct ledger *ledger;
    HASH_FIND(hh, roster->ledgers, &id, sizeof id, ledger);
    if (!ledger) {
        ledger = xcalloc(1, sizeof *ledger);
        ledger->id = id;
        HASH_ADD(hh, roster->ledgers, id, sizeof id, ledger);
    }
    ledger->look = roster->look;
    return ledger;
}

void roster_check_layout(const struct roster *roster, struct look_context *look,
                         const char *library)
{
    if (!roster->has_layout && look->snapshot->thread_count > 1)
        snapshot_add_caveat(look->snapshot,
                            arena_printf(&look->snapshot->arena,
                                         "the queues of %s cannot be read: that takes glibc 2.34 "
                                         "or later",
                                         library),
                            false);
}
