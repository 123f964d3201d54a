/* adapters_loader local|global PLUGIN...: loads each, and then calls its run(). */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    int scope = strcmp(argv[1], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
    for (int i = 2; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW | scope);
        void (*run)(void) = plugin ? dlsym(plugin, "run") : NULL;
        if (run)
            run();
        /* oneTBB leaves errors of its own behind. An adapter's would name a function of a pool. */
        const char *error = dlerror();
        if (error && (!run || strcasestr(error, "pool_") || strstr(error, "_ZN"))) {
            puts(error);
            return 1;
        }
    }
    puts("done");
    return 0;
}
