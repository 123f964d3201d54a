/* An overview as the cells of a table, for the text and the page alike. */
#pragma once

#include "judge/finding.h"

enum column {
    COLUMN_NAME,
    COLUMN_THREADS,
    COLUMN_RUNNING,
    COLUMN_BLOCKED,
    COLUMN_IDLE,
    COLUMN_QUEUED,
    COLUMN_DELAY,
    COLUMN_THROUGHPUT,
    COLUMN_WHERE,
    COLUMN_WHY, /* its threads are called idle, blocked or unknown */
    COLUMNS
};

struct table_row {
    const char *cells[COLUMNS]; /* printable */
    uint64_t threads;
};

struct overview_table {
    struct table_row *rows;
    size_t count;
};

extern const struct table_row table_heading;
/* Pools first, then threads in the user's code, and among each those with the most blocked threads
 * first. Groups that read alike are one row. */
struct overview_table table_of(struct arena *arena, const struct overview *overview);

/* "thumbd (pid 30356): 73 threads, 2 pools" */
const char *say_table_title(struct arena *arena, const struct overview *overview);

int party_running(const struct party *party);
