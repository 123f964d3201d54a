/* Whether a finding may be on its way, which sets the pace of looks and tells `attach` to wait. */
#pragma once

#include "watch/episodes.h"

struct outlook {
    int64_t youngest_stall_ms; /* of the pools and resources that are stalled; or -1 */
    bool strained;             /* somewhere, work waits behind mostly blocked workers */
    bool is_inconclusive;      /* as the snapshot was */
    bool undecided;            /* and it is too early to say whether either is a finding */
};

/* Of a snapshot that has been through the clocks. */
struct outlook outlook_of(const struct clocks *clocks, const struct episodes *episodes,
                          const struct snapshot *snapshot, bool suspects);
