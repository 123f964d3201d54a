/* A deadlock in which every name holds markup, quotes, an escape code and invalid UTF-8. */
#include <refpool.h>
#include <stdio.h>
#include <sys/prctl.h>

#define ODD "<hr>'&\"\033[2J\xff"

static struct refpool *pool;

static struct future *child(void *unused)
{
    return unused;
}

/* The assembler takes any byte between quotes but a quote. */
struct future *parent(void *unused) __asm__("\"f<hr>'&\033[2J\xff\"");

#line 1 "<hr>'&\"\033[2J\377,.c"
struct future *parent(void *unused)
{
    prctl(PR_SET_NAME, ODD);
    struct future *task = refpool_submit(pool, child, NULL);
    puts("waiting");
    fflush(stdout);
    refpool_wait(task);
    return unused;
}

int main(void)
{
    prctl(PR_SET_NAME, ODD);
    pool = refpool_create(ODD, 1, 1);
    /* An old assembler does not take its odd name as an operand. */
    static struct future *(*volatile task)(void *) = parent;
    refpool_wait(refpool_submit(pool, task, NULL));
}
