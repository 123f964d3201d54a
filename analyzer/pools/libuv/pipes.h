/* Workers that wait on a pipe whose other end is a request in the queue behind them. */
#pragma once

#include "pools/libuv/queue.h"
#include "pools/source.h"

/* Gives each such worker of `pool` its need. */
void uv_match_pipe_ends(struct look_context *look, struct pool *pool, const struct uv_queue *queue);
