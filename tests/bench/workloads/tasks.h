/* The part of the `tasks` workload that each pool library supplies. */
#pragma once

enum { WORKERS = 4, BATCH = 1000 };

void start_pool(void);
/* Has the pool call run_task() BATCH times, and waits for that. */
void run_batch(void);

void run_task(void);
/* For pools with no way to wait: returns once run_task() has ended BATCH more times. */
void await_batch(void);
