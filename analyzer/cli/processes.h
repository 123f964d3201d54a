/* What /proc tells anyone about a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_facts {
    pid_t parent;
    char state;
    int threads;
    uint64_t started; /* tells it from an earlier process with its id */
    char name[64];
};

/* False if there is no such process. */
bool process_read_facts(pid_t pid, struct process_facts *facts);

static inline bool process_has_ended(const struct process_facts *facts)
{
    /* A process whose first thread has ended shows as a zombie, but lives on. */
    return (facts->state == 'Z' || facts->state == 'X') && facts->threads <= 1;
}
