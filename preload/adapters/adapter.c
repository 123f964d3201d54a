#include "adapters/adapter.h"

#include <dlfcn.h>
#include <errno.h>

void *adapter_find(const char *soname, const char *name)
{
    int saved_errno = errno;
    /* The handle is kept, so that the address stays good. */
    void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    void *function = dlsym(RTLD_NEXT, name);
    if (!function && library)
        function = dlsym(library, name);
    errno = saved_errno;
    return function;
}
