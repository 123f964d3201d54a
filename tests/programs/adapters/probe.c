/* Looks for pool libraries that are not there. */
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) void *g_thread_pool_new(void *function, void *data, int maximum,
                                              int exclusive, void *error);

void run(void)
{
    static const char *const names[] = {
        "g_thread_pool_new",
        "refpool_create",
        "_ZN11QThreadPool17setMaxThreadCountEi",
        "_ZN3tbb6detail2r110initializeERNS0_2d115task_arena_baseE",
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        printf("%s: %p\n", names[i], dlsym(RTLD_DEFAULT, names[i]));
    dlerror();
    printf("pool: %p\n", g_thread_pool_new ? g_thread_pool_new(run, NULL, 1, 0, NULL) : NULL);
}
