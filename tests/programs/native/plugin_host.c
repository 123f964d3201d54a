/* Runs run_pools() of the library in its last argument, whose own libraries stay private to it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *plugin = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    int (*run_pools)(int, char **) = plugin ? dlsym(plugin, "run_pools") : NULL;
    if (!run_pools) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return run_pools(argc, argv);
}
