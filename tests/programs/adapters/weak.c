/* Uses GLib only if it is there. */
#include <stdio.h>

__attribute__((weak)) void *g_thread_pool_new(void *function, void *data, int maximum,
                                              int exclusive, void *error);
static __typeof__(g_thread_pool_new) *volatile stored = g_thread_pool_new;

int main(void)
{
    puts(g_thread_pool_new && stored ? "present" : g_thread_pool_new || stored ? "half" : "absent");
    puts("done");
    return 0;
}
