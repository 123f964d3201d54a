/* oneTBB's private state. Each structure is accepted only if its pointers lead back to it. */
#pragma once

#include "pools/native/backlog.h"

enum { TBB_MAX_ARENAS = 64 };

/* A thread's place in an arena. */
struct tbb_seat {
    uint64_t arena;
    bool is_worker;
    bool dispatching; /* it runs or seeks tasks, as an application's thread does only in a wait */
    uint64_t slots;   /* the arena's array */
    size_t slot_size, dispatcher_offset;
};

struct tbb_arena {
    int slots, occupied;
    struct backlog backlog;
};

/* `root` if it is the thread_data of a thread in an arena; else 0. */
uint64_t tbb_recognise_thread(struct target *target, const struct member *member, uint64_t root);

/* False if the thread is in no arena now. */
bool tbb_read_seat(struct target *target, uint64_t thread_data, struct tbb_seat *seat);

bool tbb_read_arena(struct target *target, const struct tbb_seat *seat, struct tbb_arena *arena);

/* Adds the tasks that were enqueued to an arena. False if `arena` is none. */
bool tbb_read_enqueued(struct target *target, uint64_t arena, struct backlog *backlog);

/* What is linked with `arena`: other arenas, and the head of their list. Returns the count. */
size_t tbb_list_neighbours(struct target *target, uint64_t arena,
                           uint64_t neighbours[static TBB_MAX_ARENAS]);
