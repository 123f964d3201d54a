/* What is each thread doing? One table follows every thread from look to look: whether it runs at
 * all, whether it computes, and whether it gets on with its work or only polls. It asks the kernel,
 * and the record if the library is preloaded. */
#pragma once

#include "base/id_table.h"
#include "capture/target/raw.h"
#include "capture/threads/look_context.h"
#include "capture/threads/native_progress.h"
#include "capture/threads/record_cache.h"

struct thread_table {
    struct id_table by_tid;
    const struct record_cache *records; /* of the latest update */
    int64_t now_ms; /* watched time: it stands still while the watcher or the host does */
};

void thread_table_deinit(struct thread_table *table);

/* Inspects the snapshot's threads and drops those that are gone. Sets what `struct thread` says of
 * each alone: its `wait` as far as the system call tells, `still_ms`, `computes`, `progress`, and
 * `polls`. */
void thread_table_update(struct thread_table *table, struct look_context *look,
                         const struct record_cache *records, int64_t elapsed_ms);

/* All the registers of a waiting thread. If --ptrace has it stopped for them, that is at most once
 * in each wait, and does not count as its having run. The copy of its stack stays the table's. */
bool thread_table_capture(struct thread_table *table, struct target *target,
                          const struct thread *thread, struct capture *capture);

/* Where its stack ends, even if it has only been seen running; 0 if that cannot be found. */
uint64_t thread_table_stack_end(struct thread_table *table, struct target *target,
                                const struct thread *thread);

/* For the source of its pool to add what it knows of the thread's wait. */
struct native_progress *thread_table_progress(struct thread_table *table,
                                              const struct thread *thread);
