/* A library in the global scope serves every caller. One that was loaded privately serves only the
 * modules that depend on it, and others may have brought a copy of their own under another name. */
#include "adapters/adapter.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/param.h>

#pragma weak dlvsym /* which musl lacks */

enum { MOST_ADAPTED = 48, MOST_CLIENTS = 64 };

extern HIDDEN struct adapted __start_adapted[], __stop_adapted[];

/* A module that calls a private library. */
static struct client {
    uintptr_t start, end;
    void *real[MOST_ADAPTED];
} clients[MOST_CLIENTS];
static unsigned client_count;

struct module_query {
    uintptr_t holding; /* the address to look for, or 0 */
    unsigned skip;     /* or else the number of modules to pass over */
    uintptr_t start, end;
    char path[PATH_MAX / 4];
};

static int match_module(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct module_query *module = context;
    module->start = UINTPTR_MAX;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD) {
            module->start = MIN(module->start, info->dlpi_addr + part->p_vaddr);
            module->end = info->dlpi_addr + part->p_vaddr + part->p_memsz;
        }
    if (module->holding ? module->holding < module->start || module->holding >= module->end
                        : module->skip-- > 0)
        return 0;
    *stpncpy(module->path, info->dlpi_name, sizeof module->path - 1) = '\0';
    return 1;
}

static void *look_up(void *scope, const struct adapted *function)
{
    void *real = function->version && dlvsym ? dlvsym(scope, function->symbol, function->version)
                                             : dlsym(scope, function->symbol);
    Dl_info library;
    if (real && dladdr(real, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD); /* so that the address stays good */
    return real;
}

static void *look_up_from(const struct module_query *module, const struct adapted *function)
{
    void *handle = *module->path ? dlopen(module->path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *real = handle ? look_up(handle, function) : NULL;
    if (handle)
        dlclose(handle);
    return real;
}

/* After a tail call, the return address says nothing of who made it. */
static void *look_up_anywhere(const struct adapted *function)
{
    for (unsigned skip = 0;; skip++) {
        struct module_query module = {.skip = skip};
        if (!dl_iterate_phdr(match_module, &module))
            return NULL;
        void *real = look_up_from(&module, function);
        if (real)
            return real;
    }
}

static struct client *client_at(uintptr_t caller)
{
    for (unsigned i = 0; i < MIN(LOAD(client_count), MOST_CLIENTS); i++)
        if (caller < LOAD(clients[i].end) && caller >= clients[i].start)
            return &clients[i];
    return NULL;
}

static struct client *add_client(const struct module_query *module)
{
    unsigned index = LOAD(client_count) < MOST_CLIENTS ? INCREMENT(client_count) - 1 : MOST_CLIENTS;
    if (index >= MOST_CLIENTS)
        return NULL;
    clients[index].start = module->start;
    STORE(clients[index].end, module->end);
    return &clients[index];
}

/* All functions at once: a worker that came for its own later could deadlock on the loader's lock,
 * if a constructor waits for it. */
static void *bind_all(struct adapted *wanted, uintptr_t caller, struct client *client)
{
    struct adapted *end = MIN(__stop_adapted, __start_adapted + MOST_ADAPTED);
    for (struct adapted *function = __start_adapted; function < end; function++)
        if (!function->shared && !function->is_private)
            function->shared = look_up(RTLD_NEXT, function);
    if (wanted->shared)
        return wanted->shared;

    struct module_query module = {.holding = caller};
    if (!dl_iterate_phdr(match_module, &module))
        module = (struct module_query){.start = caller, .end = caller + 1};
    struct client unlisted = {0};
    client = client ?: add_client(&module) ?: &unlisted;
    for (struct adapted *function = __start_adapted; function < end; function++) {
        void **real = &client->real[function - __start_adapted];
        if (!*real && !function->shared)
            *real = look_up(RTLD_NEXT, function) ?: look_up_from(&module, function);
        if (!*real && function == wanted)
            *real = look_up_anywhere(function);
        function->is_private |= *real != NULL;
    }
    return client->real[wanted - __start_adapted];
}

static __attribute__((noinline)) void *bind_quietly(struct adapted *function, uintptr_t caller,
                                                    struct client *client)
{
    int saved_errno = errno;
    void *real = bind_all(function, caller, client);
    dlerror();
    errno = saved_errno;
    return real;
}

void *adapter_find(struct adapted *function, uintptr_t caller)
{
    struct client *client = client_at(caller);
    void *real = client ? client->real[function - __start_adapted] : NULL;
    return real ?: bind_quietly(function, caller, client);
}
