#include "hooks/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#pragma weak dlvsym /* which musl lacks */

#define DEFINE_REAL(name) __typeof__(name) *real_##name;
HOOKED_FUNCTIONS(DEFINE_REAL)

void *real_find(const char *name)
{
    int saved_errno = errno;
    void *next = dlsym(RTLD_NEXT, name);
    /* Before glibc 2.36, dlsym() yields the old condvar. Asking for the version outright would pass
     * over a sanitizer's interceptor. */
    bool is_condvar = strncmp(name, "pthread_cond_", strlen("pthread_cond_")) == 0;
    if (dlvsym && is_condvar && strcmp(name, "pthread_cond_clockwait") != 0 &&
        next == dlvsym(RTLD_NEXT, name, OLD_CONDVAR_VERSION))
        next = dlvsym(RTLD_NEXT, name, CONDVAR_VERSION);
    errno = saved_errno;
    return next;
}

void real_find_all(void)
{
#define FIND_REAL(name) (void)REAL(name);
    HOOKED_FUNCTIONS(FIND_REAL)
}
