/* Passes for a threaded Python of a version whose layout is unknown. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

const unsigned long Py_Version = 0x036300f0;

static void *rest(void *unused)
{
    puts("ready");
    fflush(stdout);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, rest, NULL) || pause();
}
