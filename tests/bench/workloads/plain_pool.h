/* The pool that everybody writes: a list behind a mutex and a condition variable. */
#pragma once

struct plain_pool;

struct plain_pool *plain_pool_start(long workers);
void plain_pool_submit(struct plain_pool *pool, void (*run)(void *argument), void *argument);
/* Runs what is queued, then joins the workers. */
void plain_pool_finish(struct plain_pool *pool);
