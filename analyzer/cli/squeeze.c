#include "cli/squeeze.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/target.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/option_types.h"

#include <libiberty/libiberty.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"

enum { LIBUV_DEFAULT_WORKERS = 4 };

/* A cap never makes a pool larger than it would have been. True if it makes it smaller. */
static bool cap(const char *variable, int workers, int if_unset)
{
    int otherwise = parse_positive(getenv(variable) ?: "") ?: if_unset;
    SCOPED_FREE char *value = xasprintf("%d", MIN(workers, otherwise));
    setenv(variable, value, true);
    return workers < otherwise;
}

static void note_lowered(struct squeeze *squeeze, const char *variable)
{
    squeeze->lowered[squeeze->lowered_count++] = variable;
}

void squeeze_init(struct squeeze *squeeze, int workers)
{
    static const char *const sized_by_cpus[] = {
        "DOTNET_PROCESSOR_COUNT", "PYTHON_CPU_COUNT",       "RAYON_NUM_THREADS",
        "TOKIO_WORKER_THREADS",   "ASYNC_STD_THREAD_COUNT",
    };
    _Static_assert(COUNT_OF(sized_by_cpus) + 2 <= MOST_SQUEEZED_VARIABLES, "all may be lowered");
    *squeeze = (struct squeeze){.workers = workers};
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : workers;

    cap("POOLWATCH_SQUEEZE", workers, workers);
    if (cap("UV_THREADPOOL_SIZE", workers, LIBUV_DEFAULT_WORKERS))
        note_lowered(squeeze, "UV_THREADPOOL_SIZE");
    FOR_EACH(variable, sized_by_cpus, COUNT_OF(sized_by_cpus))
        if (cap(*variable, workers, cpus))
            note_lowered(squeeze, *variable);
    SCOPED_FREE char *java = xasprintf("-XX:ActiveProcessorCount=%d", MIN(workers, cpus));
    environment_append(JAVA_VARIABLE, ' ', java);
    if (workers < cpus)
        note_lowered(squeeze, JAVA_VARIABLE);
}

void squeeze_deinit(struct squeeze *squeeze)
{
    id_table_clear(&squeeze->searched, NULL);
}

/* A binary that reads a variable holds its name. */
static bool names_lowered_variable(const struct squeeze *squeeze, int binary)
{
    struct stat file;
    if (binary < 0 || fstat(binary, &file) != 0)
        return false;
    void *bytes = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, binary, 0);
    if (bytes == MAP_FAILED)
        return false;
    bool names = false;
    FOR_EACH(name, squeeze->lowered, squeeze->lowered_count)
        names = names || memmem(bytes, file.st_size, *name, strlen(*name));
    munmap(bytes, file.st_size);
    return names;
}

static bool reads_lowered_variable(struct squeeze *squeeze, struct target *target)
{
    size_t count;
    target_refresh_mappings(target);
    const struct mapping *mappings = target_mappings(target, &count);
    FOR_EACH(mapping, mappings, count) {
        if (!mapping->executable || id_table_find(&squeeze->searched, mapping->inode))
            continue;
        id_table_get(&squeeze->searched, mapping->inode, 1);
        SCOPED_FD int binary = target_open_file(target, mapping->path);
        if (names_lowered_variable(squeeze, binary))
            return true;
    }
    return false;
}

void squeeze_note_process(struct squeeze *squeeze, pid_t pid, bool was_squeezed)
{
    squeeze->has_capped |= was_squeezed;
    if (squeeze->has_capped || !squeeze->lowered_count)
        return;
    struct live_access access = {.mem_fd = -1, .maps_fd = -1};
    struct target *target = target_open_live(pid, access, NULL);
    if (target) {
        squeeze->has_capped = reads_lowered_variable(squeeze, target);
        target_close(target);
    }
}

void squeeze_conclude(const struct squeeze *squeeze)
{
    if (squeeze->workers && !squeeze->has_capped)
        complain("--squeeze %d capped nothing: a pool whose size is fixed in the code keeps it",
                 squeeze->workers);
}
