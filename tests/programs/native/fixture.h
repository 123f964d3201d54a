/* For programs, in C or C++, that get into the state that their argument names, print "ready" and
 * stay there until they are killed. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __clang__
#define OWN_FRAME __attribute__((noinline, disable_tail_calls))
#else
#define OWN_FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

enum { SLOW_S = 50 };

static const char *mode = "";

static inline void select_mode(int argc, char **argv)
{
    mode = argc > 1 ? argv[1] : "";
}

static inline int mode_is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static inline void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

/* Like a service's main thread, this one might go on at any time, so that the process as a whole is
 * not at a standstill. */
static inline void serve_forever(void)
{
    say_ready();
    for (;;)
        sleep(SLOW_S);
}

static inline void compute_forever(void)
{
    for (volatile unsigned turns = 0;;)
        turns = turns + 1;
}
