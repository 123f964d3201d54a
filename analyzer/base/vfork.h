/* A fork copies our page tables, which takes milliseconds once many processes are watched. */
#pragma once

#include <sys/types.h>

/* Runs `function` in a child that borrows our memory, with all signals blocked, and returns when
 * that has exited or executed a program. `flags` are further ones of clone(2). -1 on failure. */
pid_t vfork_call(int (*function)(void *), void *argument, int flags);
