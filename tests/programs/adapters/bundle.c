/* A plugin that brings its own copy of a pool library, as a Python wheel does. */
#include <stdio.h>

int g_thread_pool_push(void *pool, void *data, void *error)
{
    (void)pool, (void)data, (void)error;
    return COPY;
}

void run(void)
{
    printf("copy %d reaches copy %d\n", COPY, g_thread_pool_push(NULL, NULL, NULL));
}
