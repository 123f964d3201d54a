/* How well a pool keeps up, and who is kept waiting. Results are printable; "" says nothing. */
#pragma once

#include "judge/finding.h"

/* Of a saturation: "new work waits 6.2 s; 25 arriving and 8 served a second; workers blocked 98% of
 * the time" */
const char *say_load(struct arena *arena, const struct finding *finding);
/* "8.3", "1,200"; "?" if unknown */
const char *say_rate(struct arena *arena, double per_s);
/* "6.2 s"; "?" if unknown */
const char *say_delay(struct arena *arena, int64_t delay_ms);
/* "82%" */
const char *say_share(struct arena *arena, double share);

/* -1 if the kernel keeps no times. */
int64_t longest_client_wait_ms(const struct waiting_clients *clients);
/* "37 clients on port 8080 have waited up to 9.8 s", for the listeners that have any. */
const char *say_clients(struct arena *arena, const struct waiting_clients *list);

struct site_share {
    const char *place; /* "query (db.c:40) < handle" */
    double share;
};

struct site_shares {
    struct site_share *sites;
    size_t count;
};

/* Where the cause's blocked time goes, largest share first, with sites that read alike added up.
 * After `limit` places, one more stands for the rest. */
struct site_shares site_shares_of(struct arena *arena, const struct finding *finding, size_t limit);
