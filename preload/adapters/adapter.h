/* What every adapter needs. Its library may be loaded late, privately, twice, or not at all. */
#pragma once

#include "host.h"

struct adapted {
    const char *symbol;
    const char *version; /* NULL if the library has none */
    void *shared;        /* the real function, if every caller gets the same */
    bool is_private;
} __attribute__((aligned(32)));

/* Calls bind to a version that is not the default one, but dlsym() does not find it, so a host that
 * probes for the library is not misled. The function itself is adapt_NAME. */
#define ADAPTER_AS(type, name, parameters, symbol, exported_version, real_version)     \
    static struct adapted adapted_##name                                               \
        __attribute__((used, section("adapted"))) = {symbol, .version = real_version}; \
    EXPORT type adapt_##name parameters;                                               \
    __asm__(".symver adapt_" #name ", " symbol "@" exported_version ", remove");       \
    type adapt_##name parameters

/* For a library without symbol versions. */
#define CXX_ADAPTER(type, name, parameters, symbol) \
    ADAPTER_AS(type, name, parameters, symbol, "POOLWATCH_ADAPTER", NULL)
#define ADAPTER(type, name, parameters) CXX_ADAPTER(type, name, parameters, #name)

void *adapter_find(struct adapted *function, uintptr_t caller);

/* In an adapter: the function that its caller would have reached without it. NULL if there is none,
 * which a plugin that probes with a weak symbol does not know. */
#define ADAPTED(name) \
    ((__typeof__(&adapt_##name))(adapted_##name.shared ?: adapter_find(&adapted_##name, CALLER())))
