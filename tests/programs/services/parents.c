/* parents compute|sleep: each task of a pool of one starts a process and waits for it. */
#include "refpool.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TASKS = 2, CHILD_S = 1 };

static struct future *run_child(void *mode)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_S);
        for (;;)
            if (strcmp(mode, "sleep") == 0)
                pause(); /* the child sleeps */
    }
    waitpid(child, NULL, 0); /* waits for its child */
    return NULL;
}

int main(int argc, char **argv)
{
    struct refpool *pool = refpool_create("build", 1, 1);
    for (int i = 0; i < TASKS; i++)
        refpool_release(refpool_submit(pool, run_child, argv[argc - 1]));
    refpool_destroy(pool);
}
