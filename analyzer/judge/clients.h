/* What do the clients that wait for a service say about it, and about which of its pools?
 *
 * A request that nobody has read waits for a worker. One that was read and is not yet answered may
 * be a long poll or a slow asynchronous call, so it counts only beside other evidence. */
#pragma once

#include "judge/scene.h"

/* A busy service always has a few clients that have only just arrived. */
static inline int64_t clients_notable_ms(int64_t stall_ms)
{
    return stall_ms / 8;
}

/* Those that the queue could be keeping waiting. */
struct waiting_clients clients_of(const struct queue *queue);

/* Whether it has no worker to spare, and is the likeliest reason for clients to wait. */
bool holds_up_clients(const struct queue *queue);

/* Whether the requests that nobody has read can be taken to wait for it. */
bool clients_wait_for(const struct queue *queue, int64_t stall_ms);

/* The clients that stand in for a queue that cannot be read; 0 if none do. */
int64_t clients_as_backlog(const struct queue *queue, int64_t stall_ms);

/* For how long a quiet link's peer has waited for a file's lock, or for its request to be read. */
int64_t helper_held_ms(const struct scene *scene, const struct link *link);

/* A service's clients over the last stall time. All zeroes to begin with. */
enum { CLIENT_SAMPLES = 16 };
struct client_history {
    struct client_sample {
        int64_t at_ms;
        int unanswered;
        uint64_t answers, gave_up, turned_away;
    } ring[CLIENT_SAMPLES];
    size_t count;
};

/* Takes in the present counts, and says for how long the complaint has been seen to hold, if that
 * is known from the history alone. */
enum complaint clients_complain(struct client_history *history, const struct scene *scene,
                                const struct service *service, int64_t *held_ms);
/* After that: whether looks were too far apart to show a trend, and the counts have moved as fast
 * as in one. */
bool clients_may_have_trend(const struct client_history *history, const struct scene *scene,
                            const struct service *service);
