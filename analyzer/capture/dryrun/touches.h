/* Which threads that wait on descriptors would the kernel wake, after what a run has done? */
#pragma once

#include "capture/dryrun/dryrun.h"

/* A wait on more than so many is taken to be on all that a run writes to. */
enum { MOST_CHANNELS = 8 };

/* What a thread waits on, other than a futex. */
struct waited_on {
    uint64_t channels[MOST_CHANNELS]; /* its pipes and eventfds */
    size_t channel_count;
    bool has_more;
    bool hears_outside; /* also a socket, a timer or a FIFO, so no task is its only way out */
    uint64_t opening;   /* the subject of the EFFECT_OPENED that would end its open(); or 0 */
    int own_listener;   /* that its socket is connected to; or -1 */
    bool is_unread;     /* and nobody has read what it sent there */
};

struct waited_on waited_on_by(struct target *target, const struct thread *thread);

enum touch { TOUCH_NONE, TOUCH_PERHAPS, TOUCH_WAKES };

/* `used` describes the descriptor of the effect, if it has one. */
enum touch touch_of(const struct thread *thread, const struct waited_on *waited,
                    const struct effect *effect, const struct descriptor *used);
