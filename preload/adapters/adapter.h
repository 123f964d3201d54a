/* What every adapter needs. Its library may be loaded late, privately, or not at all. */
#pragma once

#include "host.h"

/* Calls bind to `name@POOLWATCH_ADAPTER`, but dlsym() does not find it, so a host that probes for
 * the library is not misled. The function itself is adapt_NAME. */
#define ADAPTER(type, name, parameters)                                      \
    static type(*real_##name) parameters;                                    \
    EXPORT type adapt_##name parameters;                                     \
    __asm__(".symver adapt_" #name ", " #name "@POOLWATCH_ADAPTER, remove"); \
    type adapt_##name parameters

/* NULL if the library is not there. */
void *adapter_find(const char *soname, const char *name);

#define ADAPTED(soname, name) LAZILY(real_##name, adapter_find(soname, #name))
