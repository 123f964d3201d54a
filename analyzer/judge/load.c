#include "judge/load.h"

#include "base/macros.h"

enum {
    /* Rates are taken over at most so many stall times: enough to hold several of the longest
     * tasks that are no stall, and few enough to notice a change. */
    WINDOW_STALLS = 4,
    /* Closer samples would only shorten the timeline. */
    LEAST_SPACING_MS = 100,
    /* A queue and its counter are not read at the same instant, so one arrival may be no more than
     * a task that was seen twice. */
    LEAST_ARRIVALS = 2,
};

/* A backlog that is replaced at this rate or more is not draining, only varying. */
static const double REPLACED_SHARE = 0.9;

static size_t oldest_index(const struct load_window *window)
{
    return window->count - MIN(window->count, LOAD_SAMPLES);
}

void load_add(struct load_window *window, const struct load_reading *reading, int64_t now_ms,
              int64_t stall_ms)
{
    struct load_sample *latest = &window->latest;
    int64_t elapsed_ms = window->count ? now_ms - latest->at_ms : 0;
    latest->at_ms = now_ms;
    latest->client_rises += reading->waiting_clients > latest->reading.waiting_clients;
    /* A backlog that was not counted in full says nothing of its trend. */
    int64_t outstanding =
        reading->capped && window->count ? latest->reading.outstanding : reading->outstanding;
    latest->rises += outstanding > latest->reading.outstanding;
    latest->reading = *reading;
    latest->reading.outstanding = outstanding;
    latest->served += reading->served;
    latest->worker_ms += reading->workers * elapsed_ms;
    latest->blocked_ms += reading->blocked * elapsed_ms;

    int64_t spacing_ms = MAX(WINDOW_STALLS * stall_ms / LOAD_SAMPLES, LEAST_SPACING_MS);
    const struct load_sample *last = &window->ring[(window->count - 1) % LOAD_SAMPLES];
    if (!window->count || now_ms - last->at_ms >= spacing_ms)
        window->ring[window->count++ % LOAD_SAMPLES] = *latest;
}

/* The oldest sample of the last `span_ms`. */
static const struct load_sample *sample_within(const struct load_window *window, int64_t span_ms)
{
    for (size_t i = oldest_index(window); i < window->count; i++)
        if (window->latest.at_ms - window->ring[i % LOAD_SAMPLES].at_ms <= span_ms)
            return &window->ring[i % LOAD_SAMPLES];
    return &window->latest;
}

/* Clients that each send their next request on getting an answer keep their number level, but for
 * those that are between two requests. */
static bool clients_persist(const struct load_sample *from, const struct load_sample *to)
{
    int64_t fall = from->reading.waiting_clients - to->reading.waiting_clients;
    if (!from->reading.waiting_clients || !to->reading.waiting_clients)
        return false;
    if (to->client_rises > from->client_rises)
        return fall <= to->reading.workers;
    return fall == 0 && to->served > from->served;
}

static bool persists(const struct load_sample *from, const struct load_sample *to)
{
    const struct load_reading *before = &from->reading, *after = &to->reading;
    int64_t served = (int64_t)(to->served - from->served);
    if (clients_persist(from, to))
        return true;
    int64_t growth = after->outstanding - before->outstanding, arrivals = growth + served;
    /* Wakeups may be the steps of long tasks, so then only growth shows that anything arrives. */
    if (!before->counted || !after->counted || before->capped || after->capped)
        return growth > 0;
    return arrivals >= LEAST_ARRIVALS && (double)arrivals >= REPLACED_SHARE * (double)served;
}

static double blocked_share(const struct load_sample *from, const struct load_sample *to)
{
    if (to->worker_ms > from->worker_ms)
        return (double)(to->blocked_ms - from->blocked_ms) /
               (double)(to->worker_ms - from->worker_ms);
    return to->reading.workers ? (double)to->reading.blocked / to->reading.workers : 0;
}

static int64_t delay_ms(const struct load_sample *from, const struct load_sample *to,
                        const struct timing *timing)
{
    const struct load_reading *now = &to->reading;
    uint64_t served = to->served - from->served;
    if (now->backlog <= 0)
        return now->backlog == 0 ? 0 : -1;
    /* With nothing served, the first in line has waited all the while. */
    double estimate =
        served ? (double)now->backlog * (double)(to->at_ms - from->at_ms) / (double)served
               : (double)timing->behind_ms;
    /* Wakeups may be many to a task, which makes the estimate too low, never too high. */
    return MAX((int64_t)MIN(estimate, (double)INT32_MAX), now->longest_wait_ms);
}

void load_assess(const struct load_window *window, struct timing *timing, int64_t stall_ms)
{
    int64_t least_ms = MAX(stall_ms, 2 * LEAST_SPACING_MS);
    int64_t span_ms =
        timing->behind_ms ? MIN(timing->behind_ms, WINDOW_STALLS * least_ms) : least_ms;
    const struct load_sample *first = sample_within(window, span_ms), *last = &window->latest;
    const struct load_sample *middle = sample_within(window, span_ms / 2);
    /* In both halves, since a batch grows while it is being queued. */
    timing->backlog_persists = persists(first, middle) && persists(middle, last);
    timing->backlog_drains =
        first->rises == last->rises && !last->reading.waiting_clients &&
        (last->reading.capped || last->reading.outstanding < first->reading.outstanding);

    struct load *load = &timing->load;
    *load = LOAD_UNKNOWN;
    load->estimated = !last->reading.counted;
    load->blocked_share = blocked_share(sample_within(window, MIN(span_ms, least_ms)), last);
    load->delay_ms = delay_ms(first, last, timing);
    /* The wakeups of workers that have time to idle say nothing of their tasks. */
    if (first == last || first->at_ms == last->at_ms || (load->estimated && !timing->behind_ms))
        return;
    double seconds = (double)(last->at_ms - first->at_ms) / 1000;
    load->served_per_s = (double)(last->served - first->served) / seconds;
    if (first->reading.backlog != QUEUE_UNKNOWN && last->reading.backlog != QUEUE_UNKNOWN) {
        double growth = (double)(last->reading.outstanding - first->reading.outstanding);
        load->arrivals_per_s = MAX(load->served_per_s + growth / seconds, 0);
    }
}

void load_add_timeline(const struct load_window *window, struct arena *arena,
                       struct finding *finding)
{
    size_t next = oldest_index(window);
    finding->moments = window->count - next;
    finding->timeline = ARENA_ARRAY(arena, struct moment, finding->moments);
    FOR_EACH(moment, finding->timeline, finding->moments) {
        const struct load_sample *sample = &window->ring[next++ % LOAD_SAMPLES];
        *moment = (struct moment){window->latest.at_ms - sample->at_ms, sample->reading.workers,
                                  sample->reading.blocked, sample->reading.backlog};
    }
}
