#include "pools/inferred/backlog.h"

#include "pools/inferred/hints.h"
#include "pools/native/pending.h"

static bool is_harmless(const struct doubt *doubt, struct look_context *look)
{
    enum hint hint = hint_of_call(look, doubt->tally->caller);
    return hint != HINT_REMOVES && ((hint != HINT_NONE && hint != HINT_BORROWS) ||
                                    doubt->tally->polls || doubt->presumed_harmless);
}

int64_t queue_length(const struct queue *queue, struct look_context *look)
{
    const struct muster *muster = &queue->muster;
    const struct books *books = &queue->books;
    uint64_t object = UNTAGGED(muster->resource->subject);
    if (muster->idle_count)
        return 0;
    if (muster->resource->event == EVENT_READ || muster->resource->event == EVENT_ACCEPT)
        return pending_on(look->target, (int)object);
    int64_t not_due = muster->dismissals;
    if (muster->last_words && call_winds_down(look, muster->last_words->caller))
        not_due += muster->last_words->site.count;
    FOR_EACH(site, muster->submit_sites, SUBMIT_SITES)
        if (*site && books->balance > 0 && call_is_deferred(look, (*site)->caller))
            not_due += (*site)->site.count;
    int64_t length = books->balance - not_due;
    /* Permits that a semaphore was created with are room for more users, not work. */
    if (muster->resource->event == EVENT_SEM_WAIT) {
        int64_t permits = permits_of(look->target, object);
        return MIN(permits, MAX(length, 0));
    }

    /* Whoever waits for room has work waiting, even if the queue itself holds none. */
    length = MAX(length - muster->turned_away, MIN(length, 1));
    bool exact = books->submits && !books->written_off && !books->loose && !not_due;
    for (const struct doubt *doubt = muster->doubts; doubt; doubt = doubt->next) {
        int64_t submitted_since = books->submits - doubt->tally->submits_before;
        if (submitted_since < length && !is_harmless(doubt, look)) {
            length = submitted_since;
            exact = false;
        }
        /* It may be a submit that needed to wake nobody. */
        exact &= !doubt->tally->may_feed || !doubt->recorded->home ||
                 doubt->tally->site.last < doubt->recorded->task_began;
    }
    return length > 0 || (length == 0 && exact) ? length : QUEUE_UNKNOWN;
}

static bool learn_silent_submits(struct queue *queue, struct look_context *look)
{
    size_t known = queue->named_count;
    for (const struct doubt *doubt = queue->muster.doubts; doubt; doubt = doubt->next) {
        const struct tally *tally = doubt->tally;
        bool is_new = tally->may_feed && queue->named_count < SUBMIT_SITES;
        FOR_EACH(caller, queue->named_submits, queue->named_count)
            is_new &= *caller != tally->caller;
        if (is_new && hint_of_call(look, tally->caller) == HINT_SUBMITS)
            queue->named_submits[queue->named_count++] = tally->caller;
    }
    return queue->named_count > known;
}

bool queue_learn_submits(struct queue *queue, struct look_context *look)
{
    const struct muster *muster = &queue->muster;
    if (muster->idle_count)
        return false;
    queue->owns_wrapper = call_is_in_pool(look, muster->resource->takers->head->caller);
    FOR_EACH(site, muster->submit_sites, SUBMIT_SITES)
        if (*site && muster->hushes && call_may_refuse(look, (*site)->caller))
            books_count_signals_only(&queue->books);
    if (!learn_silent_submits(queue, look))
        return false;
    queue->discredited = 0;
    if (!queue->books.submits)
        queue->books = (struct books){.loose = queue->books.loose};
    return true;
}
