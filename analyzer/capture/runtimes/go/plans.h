/* What will a frame do next with locks and channels?
 *
 * Go records no owner of a lock, and nothing says which channel a busy worker will go back to. But
 * no register survives a call in Go, so all that a frame will use is in the frame or is reached
 * from it. Following its code from the return address, without running it, so shows each lock and
 * channel that it will use: "it unlocks what lies 8 bytes into the object at sp + 40". Whoever will
 * unlock a lock before locking it holds it, and whoever will receive in a loop is a worker. */
#pragma once

#include "capture/runtimes/go/program.h"

/* Each undoes the one that differs from it in the last bit. Adding to a WaitGroup is a lock. */
enum go_action { ACTION_LOCK, ACTION_UNLOCK, ACTION_SEND, ACTION_RECEIVE, ACTION_CALL };

struct go_deed {
    enum go_action action; /* never a call */
    uint64_t object;       /* 0 if it cannot be told */
    uint64_t pc;           /* that it returns to */
    bool loops;            /* from there the frame may come back to where it is now */
    bool discards;         /* a receive that does not keep the value */
};

struct go_deeds {
    struct go_deed list[64]; /* the nearest first */
    size_t count;
};

/* With `follows_calls`, also what the frame has deferred, and the small functions that it calls. */
void go_foresee(struct go_program *go, struct go_site *site, uint64_t sp, bool follows_calls,
                struct go_deeds *deeds);
/* The deferred calls that the runtime keeps for a goroutine. */
void go_foresee_deferred(struct go_program *go, uint64_t g, struct go_deeds *deeds);
