/* What a source remembers about each thread from one look to the next. */
#pragma once

#include "model/snapshot.h"

/* The first member of whatever is remembered. The rest starts out zero. */
struct memo {
    struct thread *thread; /* in the current look */
    pid_t tid;
    unsigned looks; /* that have shown it, this one included */
    bool woke;      /* it is known to have run since the last look */
    bool unchanged; /* it is known not to have, so what was read of it still holds */
    uint64_t cpu_ns, wakeups;
};

struct memos {
    size_t entry_size;
    size_t count;
    void *entries; /* parallel to the snapshot's threads */
};

/* Once per look: drops threads that have ended and adds new ones. Entries may move. */
void memos_update(struct memos *memos, struct snapshot *snapshot);
void memos_deinit(struct memos *memos);

/* True ever more rarely as the thread ages: when to ask again what a young thread is for. */
static inline bool memo_is_due(const struct memo *memo)
{
    return (memo->looks & (memo->looks - 1)) == 0;
}
