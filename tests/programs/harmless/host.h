/* harmless_host WAIT [COMPANY]: both workers of a pool wait, in that way, for tasks that are queued
 * behind them. The company is something else in the process that a careless watcher would upset. */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WORKERS = 2 };

void enqueue(void (*run)(long), long argument);

/* waits.c; a slot is the number of a worker. */

void choose_wait(const char *name);
void await_slot(long slot);
void fill_slot(long slot);

/* Each of these starts before the awaited tasks are queued. */

void start_bystanders(void);
void start_ring_worker(void);
void queue_sparse_scans(void);
void queue_remote_read(void);
void map_data_file(void);

/* Once all threads have started. */
void release_signals(void);
