/* The wait-for graph of a finding, cut down to what a picture can hold, and laid out.
 *
 * Each party is a box in the left column, with a row for each group of its threads. A pool's queue
 * stands to its right. Edges run in the gap between the columns, or left of the boxes from one
 * group to another, so none crosses a box. */
#pragma once

#include "judge/finding.h"

enum {
    MOST_BOXES = 6,
    MOST_ROWS = 4, /* in a box */
    BOX_HEAD = 50,
    ROW_HEIGHT = 50,
    ROW_FOOT = 26, /* counts the groups without a row */
    QUEUE_HEIGHT = BOX_HEAD + ROW_HEIGHT,
};

struct box;

/* A group of threads, or a queue. */
struct vertex {
    const struct box *box;
    const struct waiters *waiters; /* NULL for a queue */
    const struct vertex *awaited;  /* by a group; a queue waits for any row of its box */
    int y;                         /* of its top */
    bool on_cycle;
};

struct box {
    const struct party *party;
    struct vertex queue, rows[MOST_ROWS];
    size_t row_count, other_threads;
    bool has_queue; /* that is worth drawing */
    int y, height;
};

struct diagram {
    struct box boxes[MOST_BOXES];
    size_t box_count, other_parties;
    int height;
    bool has_cycle;
};

void diagram_init(struct diagram *diagram, const struct finding *finding);
