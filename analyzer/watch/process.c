#include "watch/process.h"

#include "base/clock.h"
#include "base/fiber.h"
#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "capture/target/machine.h"

#include <libiberty/libiberty.h>
#include <string.h>
#include <sys/syscall.h>
#include <utlist.h>

enum { MOST_CAVEATS = 32 };

int open_pidfd(pid_t pid)
{
    bool usable = syscall_probe(SYS_pidfd_open, -1) == SYSCALL_ALLOWED;
    return usable ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

static struct process *create(pid_t pid, int pidfd, const struct watch_settings *settings,
                              const struct watch_listener *listener)
{
    struct process *process = xmalloc(sizeof *process);
    *process =
        (struct process){pid, pidfd, settings, listener, .access = {.mem_fd = -1, .maps_fd = -1}};
    arena_init(&process->memory);
    return process;
}

static void set_target(struct process *process, struct target *target)
{
    process->target = target;
    process->stacks = stacks_open(target, process->settings->debug_dirs);
}

struct process *process_register(pid_t pid, int pidfd, struct reader *reader,
                                 struct live_access access, const struct watch_settings *settings,
                                 const struct watch_listener *listener)
{
    struct process *process = create(pid, pidfd, settings, listener);
    process->registered = true;
    process->reader = reader;
    process->access = access;
    process->evidence = evidence_create(reader);
    pace_init(&process->pace, true, true);
    return process;
}

static void adopt_target(struct process *process, struct target *target)
{
    set_target(process, target);
    process->reader = reader_find(target);
    if (process->evidence)
        evidence_destroy(process->evidence);
    process->evidence = evidence_create(process->reader);
    process->pace.has_record = process->reader;
}

struct process *process_adopt(struct target *target, int pidfd,
                              const struct watch_settings *settings,
                              const struct watch_listener *listener)
{
    struct process *process = create(target_pid(target), pidfd, settings, listener);
    adopt_target(process, target);
    pace_init(&process->pace, false, process->reader != NULL);
    return process;
}

/* Only where somebody has asked, as it takes a thread, which a side process may be denied. */
static int64_t locked_ms(pid_t pid, const struct watch_settings *settings)
{
    return settings->asked ? machine_memory_locked_ms(pid) : 0;
}

struct process *process_open(pid_t pid, const struct watch_settings *settings,
                             const struct watch_listener *listener, struct error *error)
{
    if (locked_ms(pid, settings)) { /* it is opened once the lock is free */
        struct process *process = create(pid, open_pidfd(pid), settings, listener);
        task_stat_read(pid, &process->stat);
        process->evidence = evidence_create(NULL);
        pace_init(&process->pace, false, false);
        return process;
    }
    struct live_access access = {.mem_fd = -1, .maps_fd = -1, .ptrace = settings->ptrace};
    struct target *target = target_open_live(pid, access, error);
    return target ? process_adopt(target, open_pidfd(target_pid(target)), settings, listener)
                  : NULL;
}

void process_destroy(struct process *process)
{
    evidence_destroy(process->evidence);
    reader_close(process->reader);
    if (process->target) {
        stacks_close(process->stacks);
        target_close(process->target);
    }
    scoped_close(&process->access.mem_fd);
    scoped_close(&process->access.maps_fd);
    scoped_close(&process->pidfd);
    arena_deinit(&process->memory);
    free(process);
}

static bool has_exited(const struct process *process)
{
    bool is_core = process->target && !target_is_live(process->target);
    return !is_core && pid_has_exited(process->pid, process->pidfd);
}

static const char *program_of(const struct process *process)
{
    if (process->reader && !(process->target && target_is_live(process->target)))
        return reader_header(process->reader)->program;
    return process->target ? target_program(process->target) : process->stat.name;
}

/* An agent takes a process up again and again, and meets many copies of one program. What does not
 * leave it blind is told once for them all. */
static bool is_known_of_program(const struct process *process, struct caveat caveat)
{
    enum { MOST_KNOWN = 4096 };
    static struct id_table known;
    if (!process->settings->asked || !process->settings->stays ||
        (caveat.blind && !caveat.threads_seen))
        return false;
    if (id_table_count(&known) == MOST_KNOWN)
        id_table_clear(&known, NULL);
    uint64_t id = hash_text(hash_text(HASH_SEED, program_of(process)), caveat.text);
    return (*ID_TABLE_GET(&known, id, uint64_t))++;
}

/* Passes on a caveat, unless it has been before. */
static void tell(struct process *process, struct caveat caveat)
{
    int count = 0;
    struct caveat *told;
    DL_FOREACH(process->told, told)
        if (strcmp(told->text, caveat.text) == 0 || ++count == MOST_CAVEATS)
            return;
    if (process->is_witness)
        return;
    told = ARENA_NEW(&process->memory, struct caveat);
    *told = caveat;
    told->text = arena_strdup(&process->memory, caveat.text);
    DL_APPEND(process->told, told);
    if (process->listener->caveat && !is_known_of_program(process, caveat))
        process->listener->caveat(process->listener->context, process->pid, program_of(process),
                                  told);
}

static void tell_blindness(struct process *process, const char *text)
{
    tell(process, (struct caveat){.text = text, .blind = true});
}

struct glance process_glance(struct process *process)
{
    if (process->is_locked)
        return (struct glance){0};
    struct glance glance = evidence_glance(process->evidence, monotonic_ms());
    if (glance.damaged && process->registered)
        tell_blindness(process, "its record is damaged");
    if (glance.overflow)
        tell_blindness(process, glance.overflow);
    return glance;
}

static void open_target(struct process *process)
{
    struct live_access access = {.mem_fd = take_fd(&process->access.mem_fd),
                                 .maps_fd = take_fd(&process->access.maps_fd),
                                 .ptrace = process->settings->ptrace};
    struct error error;
    struct target *target = target_open_live(process->pid, access, &error);
    if (target)
        (process->registered ? set_target : adopt_target)(process, target);
    else if (!has_exited(process))
        tell_blindness(process, error.message);
    process->gone = !target;
}

/* The new program registers by itself if it makes a thread. */
static bool has_executed(struct process *process)
{
    uint64_t magic = 0;
    bool was_mapped = process->record_mapped;
    if (process->registered)
        target_read(process->target, reader_header(process->reader)->address, &magic, sizeof magic);
    process->record_mapped = magic == RECORD_MAGIC;
    return was_mapped && !process->record_mapped;
}

void process_await_memory(struct process *process, bool may_wait)
{
    /* Enough for a fork or an unmapping of many gigabytes. */
    enum { RETRY_MS = 50, LONGEST_WAIT_MS = 2000 };
    bool is_live = !process->gone && (!process->target || target_is_live(process->target));
    for (int64_t waited_ms = 0;; waited_ms += RETRY_MS) {
        int64_t so_far_ms = is_live ? locked_ms(process->pid, process->settings) : 0;
        process->is_locked = so_far_ms;
        if (is_live && !process->is_locked && !process->target && !process->registered)
            open_target(process);
        if (!process->is_locked || !may_wait)
            return;
        if (MAX(so_far_ms, waited_ms) >= LONGEST_WAIT_MS)
            break;
        fiber_wait(-1, RETRY_MS);
    }
    tell_blindness(process, "the kernel keeps its memory locked, as when a page of it waits for a "
                            "disk or a file server");
}

/* Most processes end before they are worth opening. */
static bool is_there(struct process *process)
{
    if (process->is_locked)
        return false;
    if (!process->target && !process->gone)
        open_target(process);
    process->gone = process->gone || has_executed(process);
    return !process->gone;
}

static struct look_context context_of(struct process *process, struct snapshot *snapshot,
                                      struct look_plan plan)
{
    return (struct look_context){
        .target = process->target,
        .stacks = process->stacks,
        .snapshot = snapshot,
        .thorough = plan.is_thorough,
        .goes_deep = plan.goes_deep,
        .budget_us = plan.budget_us,
        .stall_ms = process->settings->stall_ms,
    };
}

static void tell_caveats(struct process *process, const struct snapshot *snapshot)
{
    for (const struct caveat *caveat = snapshot->caveats; caveat; caveat = caveat->next)
        tell(process, *caveat);
    if (stacks_trouble(process->stacks))
        tell_blindness(process, stacks_trouble(process->stacks));
}

void process_seek_sources(struct process *process)
{
    if (!is_there(process))
        return;
    struct snapshot snapshot;
    snapshot_init(&snapshot, process->pid, program_of(process));
    struct look_context look =
        context_of(process, &snapshot, (struct look_plan){.is_thorough = process->settings->asked});
    process->pace.has_sources = evidence_open_sources(process->evidence, &look);
    tell_caveats(process, &snapshot);
    snapshot_deinit(&snapshot);
}

static void open_remains(struct process *process)
{
    SCOPED_FREE char *maps = xcalloc(1, RECORD_MAPS_BYTES + 1);
    reader_copy(process->reader, offsetof(struct record, maps), maps, RECORD_MAPS_BYTES);
    struct target *remains = target_open_remains(process->pid, maps, NULL);
    if (remains)
        set_target(process, remains);
}

/* Then some of what the look failed to read was just gone. A process gives up its memory before its
 * pidfd tells of the end, so its threads are asked. */
static bool has_ended_meanwhile(const struct process *process, const struct snapshot *snapshot)
{
    struct task_stat stat;
    if (!target_is_live(process->target))
        return false;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (task_stat_read(thread->tid, &stat) && !stat.is_exiting)
            return false;
    return true;
}

void process_look(struct process *process, struct snapshot *snapshot, struct look_plan plan,
                  int64_t elapsed_ms)
{
    bool is_alive = is_there(process);
    if (!process->target && process->registered && process->gone)
        open_remains(process);
    snapshot_init(snapshot, process->pid, program_of(process));
    snapshot->is_witness = process->is_witness;
    snapshot->is_paused = true; /* until its threads are seen */
    if (!process->target || process->is_locked)
        return;
    snapshot->user = target_user(process->target);
    stacks_trim(process->stacks);
    plan.is_thorough &= is_alive;
    struct look_context look = context_of(process, snapshot, plan);
    struct error error;
    snapshot->for_report = plan.is_for_report && is_alive;
    if (!is_alive)
        evidence_look_at_remains(process->evidence, &look);
    else if (target_list_threads(process->target, snapshot, &error))
        evidence_look(process->evidence, &look, elapsed_ms);
    else if (!has_exited(process))
        snapshot_add_caveat(snapshot, error.message, true);
    snapshot->is_paused |= snapshot->for_report && has_ended_meanwhile(process, snapshot);
    tell_caveats(process, snapshot);
}
