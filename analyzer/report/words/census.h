/* An overview as the cells of a table, for the text and the page alike. */
#pragma once

#include "model/finding.h"

enum census_column {
    CENSUS_NAME,
    CENSUS_THREADS,
    CENSUS_RUNNING,
    CENSUS_BLOCKED,
    CENSUS_IDLE,
    CENSUS_QUEUED,
    CENSUS_WHERE,
    CENSUS_COLUMNS
};

struct census_row {
    const char *cells[CENSUS_COLUMNS]; /* printable */
    uint64_t threads;
};

struct census {
    struct census_row *rows;
    size_t count;
};

extern const struct census_row census_heading;
/* Pools first, and those with the most blocked threads first. Groups that read alike are one row.
 */
struct census census_of(struct arena *arena, const struct overview *overview);

/* "thumbd (pid 30356): 73 threads, 2 pools" */
const char *say_census(struct arena *arena, const struct overview *overview);

int party_running(const struct party *party);
