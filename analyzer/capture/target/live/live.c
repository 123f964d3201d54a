#include "capture/target/live/live.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"
#include "capture/target/live/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <signal.h>

/* What the kernel told the program at its start. It tells one exec from the next. */
struct start {
    uint64_t hash; /* 0 if it cannot be read */
    uint64_t entry;
};

static struct start read_start(struct live *live)
{
    Elf64_auxv_t entries[64];
    SCOPED_FD int fd = proc_open(live, "auxv", O_RDONLY);
    ssize_t size = fd < 0 ? 0 : read(fd, entries, sizeof entries);
    if (size <= 0)
        return (struct start){0};
    struct start start = {.hash = hash_bytes(HASH_SEED, entries, size)};
    FOR_EACH(entry, entries, size / sizeof *entries)
        if (entry->a_type == AT_ENTRY)
            start.entry = entry->a_un.a_val;
    return start;
}

/* The kernel cuts the name short; the command line usually has the rest. */
static void name_program(struct live *live)
{
    char *program = live->target.program;
    char command[PATH_MAX];
    if (!proc_read_name(live, live->target.pid, program, sizeof live->target.program))
        return;
    size_t length = strlen(program);
    if (length == THREAD_NAME_BYTES - 1 &&
        proc_read(live, live->delegate, "cmdline", command, sizeof command) &&
        strncmp(lbasename(command), program, length) == 0)
        snprintf(program, sizeof live->target.program, "%s", lbasename(command));
}

static void note_start(struct live *live, struct start start)
{
    live->start_hash = start.hash;
    live->target.program_address = start.entry ?: live->target.program_address;
    name_program(live);
}

/* Both descriptors belong to one program image. Its start is read first, so that an exec between
 * the two shows at the next reading of the map. */
static bool open_image(struct live *live)
{
    /* Of a main thread that has exited, "root" is sure to fail, which finds us a living one. */
    SCOPED_FD int root = proc_open(live, "root", O_PATH);
    struct start start = read_start(live);
    SCOPED_FD int mem_fd = proc_open(live, "mem", O_RDONLY);
    SCOPED_FD int maps_fd = mem_fd < 0 ? -1 : proc_open(live, "maps", O_RDONLY);
    if (maps_fd < 0)
        return false;
    scoped_close(&live->mem_fd);
    scoped_close(&live->maps_fd);
    scoped_close(&live->pagemap_fd);
    live->pagemap_fd = -1;
    live->mem_fd = take_fd(&mem_fd);
    live->maps_fd = take_fd(&maps_fd);
    note_start(live, start);
    return true;
}

static struct memory_map *read_map_once(const struct live *live)
{
    char *text = read_whole(live->maps_fd);
    if (text && *text)
        return memory_map_parse(text);
    free(text);
    return NULL;
}

/* As a rule the descriptors die at an exec. After a vfork they live on, and show the parent. */
static bool has_new_image(struct live *live)
{
    uint64_t hash = live->handed_over ? 0 : read_start(live).hash;
    return hash && hash != live->start_hash;
}

static struct memory_map *live_read_map(struct target *target)
{
    struct live *live = live_of(target);
    struct memory_map *map = has_new_image(live) ? NULL : read_map_once(live);
    if (map || live->handed_over || !open_image(live))
        return map;
    map = read_map_once(live);
    target->has_misread |= map != NULL;
    return map;
}

/* Not those that report the process's own faults, nor the two that glibc keeps for itself. */
static bool live_catches_signals(struct target *target)
{
    enum { GLIBC_CANCEL = 32, GLIBC_SETXID = 33 };
    static const int own[] = {SIGILL,  SIGTRAP, SIGABRT, SIGBUS,       SIGFPE,
                              SIGSEGV, SIGPIPE, SIGSYS,  GLIBC_CANCEL, GLIBC_SETXID};
    struct live *live = live_of(target);
    char status[STATUS_BYTES];
    proc_read(live, live->delegate, "status", status, sizeof status);
    uint64_t caught = strtoull(status_field(status, "SigCgt"), NULL, 16);
    FOR_EACH(signal, own, COUNT_OF(own))
        caught &= ~(UINT64_C(1) << (*signal - 1));
    return caught != 0;
}

static void live_close(struct target *target)
{
    struct live *live = live_of(target);
    scoped_close(&live->tasks);
    scoped_close(&live->mem_fd);
    scoped_close(&live->maps_fd);
    scoped_close(&live->pagemap_fd);
    id_table_clear(&live->remote_devices, NULL);
    id_table_clear(&live->runners, NULL);
    utarray_done(&live->known_threads);
    sockets_free(live->sockets);
    free(live);
}

static const struct target_backend live_backend = {
    .read = live_read,
    .read_map = live_read_map,
    .list_threads = live_list_threads,
    .inspect_thread = live_inspect_thread,
    .time_thread = live_time_thread,
    .capture_thread = live_capture_thread,
    .capture_sleeper = live_capture_sleeper,
    .shows_registers = live_shows_registers,
    .user = live_user,
    .robust_list = live_robust_list,
    .peek_fd = live_peek_fd,
    .epoll_watches = live_epoll_watches,
    .catches_signals = live_catches_signals,
    .open_file = live_open_file,
    .open_mapped = live_open_mapped,
    .describe_fd = live_describe_fd,
    .close = live_close,
};

static bool identify(struct live *live, struct error *error)
{
    pid_t pid = live->target.pid;
    char path[32], status[STATUS_BYTES];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    live->tasks = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (live->tasks < 0 && errno != ENOENT)
        return fail(error, "cannot open %s: %m", path);
    if (live->tasks < 0 && access("/proc/self", F_OK) != 0)
        return fail(error, "cannot read process %d: /proc is not mounted", pid);
    if (live->tasks < 0 && pid > 0 && kill(pid, 0) != 0 && errno == EPERM)
        return fail(
            error, "no permission to see process %d: /proc hides it; run poolwatch with sudo", pid);
    if (live->tasks < 0)
        return fail(error, "no such process: %d", pid);

    struct task_stat stat;
    if (!proc_read_stat(live, pid, &stat) || !proc_read(live, pid, "status", status, sizeof status))
        return explain_refusal(live, error);
    if (stat.of_kernel)
        return fail(error, "%d is a kernel thread, not a process", pid);
    long process = strtol(status_field(status, "Tgid"), NULL, 10);
    if (process != pid)
        return fail(error, "%d is a thread; its process is %ld", pid, process);
    live->target.inner_pid = status_inner_id(status, pid);
    const char *ids = status_field(status, "NSpid");
    live->nested = *ids && ids[1 + strcspn(ids + 1, "\t\n")] == '\t';
    return true;
}

static bool is_32_bit(struct live *live)
{
    unsigned char identity[EI_NIDENT];
    SCOPED_FD int fd = open_located(proc_open(live, "exe", O_PATH), 0);
    return fd >= 0 && read(fd, identity, sizeof identity) == sizeof identity &&
           identity[EI_CLASS] == ELFCLASS32;
}

static bool gain_access(struct live *live, struct error *error)
{
    if (!live->handed_over && !open_image(live))
        return explain_refusal(live, error);
    struct task_stat stat;
    if (!live->handed_over &&
        (!proc_read_stat(live, live->delegate, &stat) || task_has_exited(&stat)))
        return fail(error, "process %d has exited", live->target.pid);
    if (is_32_bit(live))
        return fail(error, "process %d is a 32-bit program; only " MACHINE_NAME " is supported",
                    live->target.pid);
    return true;
}

struct target *target_open_live(pid_t pid, struct live_access access, struct error *error)
{
    struct live *live = XNEW(struct live);
    *live = (struct live){
        .target = {.backend = &live_backend, .live = true, .pid = pid},
        .tasks = -1,
        .pagemap_fd = -1,
        .user = USER_NOBODY,
        .mem_fd = access.mem_fd,
        .maps_fd = access.maps_fd,
        .handed_over = access.mem_fd >= 0 && access.maps_fd >= 0,
        .ptrace = access.ptrace,
        .delegate = pid,
    };
    live_threads_init(live);
    if (!identify(live, error) || !gain_access(live, error)) {
        live_close(&live->target);
        return NULL;
    }
    if (live->handed_over) {
        note_start(live, read_start(live));
        target_memory_map(&live->target, false); /* to name its hazards after it has gone */
    }
    return &live->target;
}
