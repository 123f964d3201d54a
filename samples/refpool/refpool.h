/* refpool: a small task runtime with the habits of .NET's thread pool.
 *
 * Every call that returns a future gives the caller one reference to release. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct refpool;
struct future;

/* A task returns NULL when it is done, or hands over a future: then it is done when that one is. */
typedef struct future *refpool_task(void *argument);

/* Starts `min_workers`. While work waits it slowly adds more, up to `max_workers`. */
struct refpool *refpool_create(const char *name, int min_workers, int max_workers);
/* One thread that runs whatever is tied to it, like a UI thread. */
struct refpool *refpool_create_context(const char *name);
/* Runs what is queued, then joins the workers. */
void refpool_destroy(struct refpool *pool);
/* How many more tasks could run at once: the maximum less the busy workers. */
int refpool_available(struct refpool *pool);

struct future *refpool_submit(struct refpool *pool, refpool_task *task, void *argument);
void refpool_release(struct future *future);

/* These hold the calling thread. */
void refpool_wait(struct future *future);
bool refpool_wait_for(struct future *future, long milliseconds);
void refpool_wait_all(struct future *const *futures, size_t count);
size_t refpool_wait_any(struct future *const *futures, size_t count);

/* These do not. */
struct future *refpool_then(struct future *first, struct refpool *pool, refpool_task *task,
                            void *argument);
struct future *refpool_yield(struct refpool *pool); /* done when a worker gets to it */
struct future *refpool_delay(long milliseconds);
struct future *refpool_when_all(struct future *const *futures, size_t count);
struct future *refpool_when_any(struct future *const *futures, size_t count);

/* The primitives that all of the above are made of, for building more. */
struct future *refpool_promise(void);
void refpool_complete(struct future *promise);
void refpool_follow(struct future *promise, struct future *leader); /* completes when it does */
void refpool_schedule(struct refpool *pool, struct future *task); /* queues a task that is ready */
void refpool_execute(struct refpool *pool, struct future *task);  /* runs it on this thread */
