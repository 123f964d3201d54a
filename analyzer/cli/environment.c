#include "cli/environment.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "cli/option_types.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sched.h>
#include <string.h>

#define LIBRARY "libpoolwatch.so"
#define PRELOAD_SEPARATORS " :"

enum { LIBUV_DEFAULT_WORKERS = 4 };

/* In place, of an absolute path. */
static const char *cut_to_directory(char *path)
{
    *strrchr(path, '/') = '\0';
    return path;
}

static char *find_library(struct error *error)
{
    SCOPED_FREE char *executable = realpath("/proc/self/exe", NULL);
    if (!executable) {
        fail(error, "cannot read /proc/self/exe: %m");
        return NULL;
    }
    const char *home = cut_to_directory(executable);
    const char *const places[] = {".", "../lib"};
    FOR_EACH(place, places, COUNT_OF(places)) {
        SCOPED_FREE char *candidate = xasprintf("%s/%s/" LIBRARY, home, *place);
        if (access(candidate, R_OK) == 0)
            return lrealpath(candidate);
    }
    fail(error, "cannot find " LIBRARY " in %s or %s/../lib", home, home);
    return NULL;
}

/* After what is there, since a sanitizer's runtime insists on coming first. */
static void append(const char *variable, char separator, const char *addition)
{
    const char *old = getenv(variable);
    SCOPED_FREE char *value =
        old && *old ? xasprintf("%s%c%s", old, separator, addition) : xstrdup(addition);
    setenv(variable, value, true);
}

static bool is_preloaded(void)
{
    SCOPED_FREE char *list = xstrdup(getenv("LD_PRELOAD") ?: "");
    for (char *rest = list, *entry; (entry = strsep(&rest, PRELOAD_SEPARATORS));)
        if (strcmp(lbasename(entry), LIBRARY) == 0 && access(entry, R_OK) == 0)
            return true;
    return false;
}

bool environment_preload(struct error *error)
{
    /* The library's own word on this is hidden by a program that sets default options itself. */
    append("ASAN_OPTIONS", ':', "verify_asan_link_order=0");
    if (is_preloaded())
        return true;
    SCOPED_FREE char *library = find_library(error);
    if (!library)
        return false;
    if (!strpbrk(library, PRELOAD_SEPARATORS)) {
        append("LD_PRELOAD", ':', library);
        return true;
    }
    /* LD_PRELOAD has no quoting, so the directory goes by a descriptor that stays open. */
    int directory = open(cut_to_directory(library), O_PATH | O_CLOEXEC);
    if (directory < 0)
        return fail(error, "cannot open %s: %m", library);
    SCOPED_FREE char *alias = xasprintf("/proc/%d/fd/%d/" LIBRARY, getpid(), directory);
    append("LD_PRELOAD", ':', alias);
    return true;
}

/* A cap never makes a pool larger than it would have been. */
static void cap(const char *variable, int workers, int if_unset)
{
    int otherwise = parse_positive(getenv(variable) ?: "") ?: if_unset;
    SCOPED_FREE char *value = xasprintf("%d", MIN(workers, otherwise));
    setenv(variable, value, true);
}

void environment_squeeze(int workers)
{
    static const char *const sized_by_cpus[] = {
        "DOTNET_PROCESSOR_COUNT", "PYTHON_CPU_COUNT",       "RAYON_NUM_THREADS",
        "TOKIO_WORKER_THREADS",   "ASYNC_STD_THREAD_COUNT",
    };
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : workers;

    cap("POOLWATCH_SQUEEZE", workers, workers);
    cap("UV_THREADPOOL_SIZE", workers, LIBUV_DEFAULT_WORKERS);
    FOR_EACH(variable, sized_by_cpus, COUNT_OF(sized_by_cpus))
        cap(*variable, workers, cpus);
    SCOPED_FREE char *java = xasprintf("-XX:ActiveProcessorCount=%d", MIN(workers, cpus));
    append("JAVA_TOOL_OPTIONS", ' ', java);
}
