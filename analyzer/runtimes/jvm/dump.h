/* HotSpot's thread dump, as jstack prints it. */
#pragma once

#include "model/snapshot.h"

struct dumped_thread {
    pid_t tid; /* inner */
    const char *name;
    struct stack stack;
    pid_t monitor_owner; /* the thread that holds the monitor which this one wants, or 0 */
    struct dumped_thread *next;
};

/* Cuts `text` up, and points into it. Lines that make no sense are skipped. */
struct dumped_thread *dump_parse(struct arena *arena, char *text);
