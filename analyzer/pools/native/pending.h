/* The length of a queue that the kernel or glibc holds, or QUEUE_UNKNOWN. */
#pragma once

#include "target/target.h"

int64_t pending_on(struct target *target, int fd);
int64_t permits_of(struct target *target, uint64_t semaphore);
