#include "cli/environment.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <string.h>

#define LIBRARY "libpoolwatch.so"
#define PRELOAD_SEPARATORS " :"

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

void environment_append(const char *variable, char separator, const char *addition)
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
    environment_append("ASAN_OPTIONS", ':', "verify_asan_link_order=0");
    if (is_preloaded())
        return true;
    SCOPED_FREE char *library = find_library(error);
    if (!library)
        return false;
    if (!strpbrk(library, PRELOAD_SEPARATORS)) {
        environment_append("LD_PRELOAD", ':', library);
        return true;
    }
    /* LD_PRELOAD has no quoting, so the directory goes by a descriptor that stays open. */
    int directory = open(cut_to_directory(library), O_PATH | O_CLOEXEC);
    if (directory < 0)
        return fail(error, "cannot open %s: %m", library);
    SCOPED_FREE char *alias = xasprintf("/proc/%d/fd/%d/" LIBRARY, getpid(), directory);
    environment_append("LD_PRELOAD", ':', alias);
    return true;
}
