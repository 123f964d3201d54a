#include "capture/threads/thread_table.h"

#include "capture/threads/glibc.h"
#include "capture/threads/recorded_waits.h"
#include "capture/threads/syscalls.h"
#include "processor.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <sys/syscall.h>

/* CPU time fills a bucket that leaks at a quarter of real time, so that a burst does not fill it.
 */
enum { LEAK_DIVISOR = 4, COMPUTING_LEVEL_US = 40000, BUCKET_US = 60000 };
/* Threads name themselves when they start, and seldom later. */
enum { YOUNG_LOOKS = 4, LOOKS_BETWEEN_NAMES = 16 };

struct thread_entry {
    unsigned looks;
    char name[32];
    bool name_is_old; /* it has run since that was read */
    struct kernel_state kernel;
    uint32_t hooked_waits; /* by the record, when it was last inspected */
    int64_t still_ms;
    int64_t wanted_us, used_us; /* buckets of CPU time: with and without the waits for a CPU */
    struct native_progress progress;
    uint64_t last_sp, stack_end;

    bool was_stopped; /* by us, since the last look */
    bool was_asked;   /* for its registers, in this wait */
    struct capture *capture;
};

static void forget_capture(void *thread_entry)
{
    struct thread_entry *entry = thread_entry;
    if (entry->capture)
        free(entry->capture->stack);
    free(entry->capture);
    entry->capture = NULL;
    entry->was_asked = false;
}

void thread_table_deinit(struct thread_table *table)
{
    id_table_clear(&table->by_tid, forget_capture);
}

static const struct thread_record *record_of(const struct record_cache *records,
                                             const struct thread *thread)
{
    const struct thread_record *recorded = record_cache_find(records, thread->inner_tid);
    return recorded && recorded->alive ? recorded : NULL;
}

static bool has_not_run(const struct kernel_state *before, const struct kernel_state *now)
{
    return now->wakeups == before->wakeups && now->cpu_ns == before->cpu_ns;
}

/* Opening files in /proc is most of the cost of a look. */
static bool is_known_unchanged(const struct thread_entry *entry, struct look_context *look,
                               const struct thread_record *recorded, struct thread *thread)
{
    /* The first thread is always inspected, to tell whether the process is stopped. */
    if (entry->kernel.state != RUN_WAITING || entry->was_stopped ||
        thread == look->snapshot->threads)
        return false;
    if (recorded && thread_record_is_waiting(recorded) &&
        recorded->slot.calls.waits == entry->hooked_waits && entry->still_ms)
        return true;
    return (!recorded || recorded->slot.calls.waits == entry->hooked_waits) &&
           target_time_thread(look->target, thread) && has_not_run(&entry->kernel, &thread->kernel);
}

static bool inspect(struct thread_entry *entry, struct look_context *look,
                    const struct thread_record *recorded, struct thread *thread)
{
    struct arena *arena = &look->snapshot->arena;
    bool needs_name = entry->looks < YOUNG_LOOKS || entry->looks % LOOKS_BETWEEN_NAMES == 0;
    if (thread->kernel.state != RUN_UNKNOWN) { /* it came inspected */
        entry->name_is_old = false;
    } else if (!(needs_name && entry->name_is_old) &&
               is_known_unchanged(entry, look, recorded, thread)) {
        thread->kernel = entry->kernel;
    } else {
        if (!target_inspect_thread(look->target, needs_name ? arena : NULL, thread))
            return false;
        entry->name_is_old = !needs_name;
    }
    if (thread->name)
        *stpncpy(entry->name, thread->name, sizeof entry->name - 1) = '\0';
    else
        thread->name = arena_strdup(arena, entry->name);
    return true;
}

static bool may_be_between_polls(const struct thread_entry *entry, const struct look_context *look,
                                 const struct thread *thread)
{
    return thread->kernel.state == RUN_RUNNING && entry->used_us < COMPUTING_LEVEL_US &&
           (entry->progress.rule.has_waited ? entry->progress.will_rewait || entry->was_stopped
                                            : look->thorough);
}

/* Of many pollers, one or another is awake at any moment. */
static void catch_pollers(struct thread_table *table, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        struct thread_entry *entry = id_table_find(&table->by_tid, thread->tid);
        if (may_be_between_polls(entry, look, thread)) {
            target_await_rest(look->target, thread, NULL);
            entry->name_is_old = true;
        }
    }
}

static int64_t fill(int64_t level_us, uint64_t before_ns, uint64_t now_ns, int64_t elapsed_ms)
{
    int64_t added_us = now_ns > before_ns ? (now_ns - before_ns) / 1000 : 0;
    return MIN(MAX(level_us + added_us - elapsed_ms * 1000 / LEAK_DIVISOR, 0), BUCKET_US);
}

/* A stop wakes a thread twice, and turns a timed call into restart_syscall. */
static bool is_only_restarted(const struct thread_entry *entry, const struct kernel_state *now)
{
    enum { WAKEUPS_OF_A_STOP = 2, PREEMPTIONS = 2 };
    const struct kernel_state *before = &entry->kernel;
    return entry->was_stopped && kernel_is_in_same_call(now, before) &&
           !memcmp(now->arguments, before->arguments, sizeof now->arguments) &&
           now->wakeups - before->wakeups <= WAKEUPS_OF_A_STOP + PREEMPTIONS;
}

static void compare(struct thread_entry *entry, struct look_context *look,
                    const struct thread_record *recorded, struct thread *thread, int64_t elapsed_ms)
{
    const struct kernel_state *before = &entry->kernel, *now = &thread->kernel;
    bool is_still = now->state == RUN_WAITING && before->state == RUN_WAITING &&
                    (has_not_run(before, now) || is_only_restarted(entry, now));
    if (now->syscall == SYS_sched_yield) { /* it uses a CPU only to wait */
        entry->wanted_us = entry->used_us = 0;
    } else if (entry->looks) {
        entry->wanted_us = fill(entry->wanted_us, before->cpu_ns, now->cpu_ns, elapsed_ms);
        entry->used_us = fill(entry->used_us, before->run_ns, now->run_ns, elapsed_ms);
    }
    entry->still_ms = is_still ? entry->still_ms + elapsed_ms : 0;
    if (!is_still)
        forget_capture(entry);
    native_progress_observe(&entry->progress, look->target, thread,
                            recorded ? &recorded->slot : NULL,
                            is_still ? 0 : MAX(now->wakeups - before->wakeups, 1), elapsed_ms);

    entry->looks++;
    entry->kernel = *now;
    entry->was_stopped = false;
    entry->last_sp = now->sp ? now->sp : entry->last_sp;
    entry->hooked_waits = recorded ? recorded->slot.calls.waits : 0;
}

static void describe(const struct thread_entry *entry, const struct thread_record *recorded,
                     struct thread *thread)
{
    thread->still_ms = entry->still_ms;
    thread->progress = entry->progress.rule.count;
    thread->polls = entry->progress.polls;
    /* On a crowded machine, a poller waits for a CPU after each of its sleeps. */
    thread->computes = (thread->polls ? entry->used_us : entry->wanted_us) >= COMPUTING_LEVEL_US;
    thread->thread_pointer = recorded ? recorded->slot.thread_pointer : 0;
}

void thread_table_update(struct thread_table *table, struct look_context *look,
                         const struct record_cache *records, int64_t elapsed_ms)
{
    struct snapshot *snapshot = look->snapshot;
    size_t kept = 0;
    table->records = records;
    table->now_ms += elapsed_ms;
    FOR_EACH(listed, snapshot->threads, snapshot->thread_count) {
        struct thread *thread = &snapshot->threads[kept];
        *thread = *listed;
        kept += inspect(ID_TABLE_GET(&table->by_tid, thread->tid, struct thread_entry), look,
                        record_of(records, thread), thread);
    }
    snapshot->thread_count = kept;
    id_table_sweep(&table->by_tid, forget_capture);
    if (target_is_live(look->target))
        catch_pollers(table, look);

    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct thread_entry *entry = id_table_find(&table->by_tid, thread->tid);
        const struct thread_record *recorded = record_of(records, thread);
        native_classify_wait(look, thread);
        if (recorded && thread->kernel.state == RUN_WAITING && thread->wait.kind == WAIT_NONE)
            thread_record_show_wait(recorded, thread);
        compare(entry, look, recorded, thread, elapsed_ms);
        describe(entry, recorded, thread);
    }
}

bool thread_table_capture(struct thread_table *table, struct target *target,
                          const struct thread *thread, struct capture *capture)
{
    struct thread_entry *entry = id_table_find(&table->by_tid, thread->tid);
    if (!entry->was_asked && target_capture_sleeper(target, thread, capture)) {
        entry->capture = xmemdup(capture, sizeof *capture, sizeof *capture);
        entry->was_stopped = capture->was_stopped;
    }
    entry->was_asked = true;
    if (entry->capture)
        *capture = *entry->capture;
    return entry->capture;
}

/* The kernel puts the first thread's stack above all else that is anonymous. */
static uint64_t first_stack_end(const struct memory_map *map)
{
    const uint64_t user_space_end = UINT64_C(1) << USER_ADDRESS_BITS;
    for (size_t i = map->count; i--;) {
        const struct mapping *mapping = &map->mappings[i];
        if (!*mapping->path && !mapping->read_only && mapping->end <= user_space_end)
            return mapping->end;
    }
    return 0;
}

uint64_t thread_table_stack_end(struct thread_table *table, struct target *target,
                                const struct thread *thread)
{
    struct thread_entry *entry = id_table_find(&table->by_tid, thread->tid);
    if (entry->stack_end)
        return entry->stack_end;
    const struct memory_map *map = target_memory_map(target, true);
    const struct mapping *seen = memory_map_find(map, entry->last_sp);
    if (thread->tid == target_pid(target))
        entry->stack_end = seen ? seen->end : first_stack_end(map);
    else if (thread->thread_pointer)
        entry->stack_end = thread->thread_pointer;
    else
        entry->stack_end = seen ? seen->end : glibc_find_thread(target, thread->inner_tid);
    return entry->stack_end;
}

struct native_progress *thread_table_progress(struct thread_table *table,
                                              const struct thread *thread)
{
    return &((struct thread_entry *)id_table_find(&table->by_tid, thread->tid))->progress;
}
