/* Whether a waiting thread waits for work or inside it, from one look. Where the evidence is even,
 * it is blocked: a needless suspect costs less than a hung pool that is called healthy. */
#pragma once

#include "model/wait.h"
#include "pools/native/groups/anatomy.h"

enum idleness {
    IDLENESS_BLOCKED,
    IDLENESS_LIKELY, /* by the shape of its stack, with no name to confirm it */
    IDLENESS_IDLE,
};

enum channel {
    CHANNEL_NONE,
    CHANNEL_EVENTS,     /* epoll, a listener, or many descriptors */
    CHANNEL_CONNECTION, /* a socket */
    CHANNEL_LOCAL,      /* a pipe, an eventfd or a file */
};

struct circumstances {
    enum wait_kind wait;
    enum channel channel;
    bool shared;        /* a sibling waits on the same object or descriptor */
    bool at_home;       /* it waits on a part of the object that the workers were given */
    bool dispatches;    /* a sibling has been seen to call a task through a pointer */
    bool named_as_pool; /* by its functions or its thread */
};

enum idleness idleness_of(const struct anatomy *anatomy, struct circumstances circumstances);
