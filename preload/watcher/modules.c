#include "watcher/modules.h"

#include "host.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <link.h>
#include <string.h>

#pragma weak dladdr1 /* which musl lacks */

static const struct link_map *own_module;
static char own_path[PATH_MAX];

void modules_begin(void)
{
    Dl_info info;
    if (!dladdr1(own_path, &info, (void **)&own_module, RTLD_DL_LINKMAP))
        return;
    /* The host may change directory before it makes a thread. */
    long length = *info.dli_fname == '/' ? 0 : SYSCALL(getcwd, own_path, sizeof own_path);
    if (length < 0 || length + strlen(info.dli_fname) >= sizeof own_path)
        return;
    if (length)
        own_path[length - 1] = '/';
    strcpy(own_path + length, info.dli_fname);
}

const char *modules_own_path(void)
{
    return own_path;
}

static bool names_thread_creation(const struct link_map *module)
{
    uintptr_t names = 0, size = 0;
    for (const Elf64_Dyn *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
        size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
    /* The loader relocates this address only where it can write. */
    const void *text = (const void *)(names < module->l_addr ? names + module->l_addr : names);
    return text && (memmem(text, size, "pthread_create", sizeof "pthread_create") ||
                    memmem(text, size, "thrd_create", sizeof "thrd_create"));
}

bool modules_make_threads(void)
{
    const struct link_map *module = own_module;
    while (module && module->l_prev)
        module = module->l_prev;
    for (; module; module = module->l_next)
        if (module != own_module && !strstr(module->l_name, "/" LIBC_SO) &&
            names_thread_creation(module))
            return true;
    return false;
}
