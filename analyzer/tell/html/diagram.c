#include "tell/html/diagram.h"

#include "base/macros.h"
#include "tell/words/blame.h"
#include "tell/words/terms.h"

#include <utlist.h>

enum { MARGIN = 4, GAP = 22 };

static void add_box(struct diagram *diagram, const struct party *party)
{
    struct box *box = &diagram->boxes[diagram->box_count++];
    *box = (struct box){party, .y = diagram->height, .height = BOX_HEAD};
    box->queue = (struct vertex){box, .y = box->y};

    size_t most_rows = party->role == ROLE_VICTIM ? 1 : MOST_ROWS;
    const struct waiters *waiters;
    DL_FOREACH(party->waiters, waiters) {
        if (box->row_count == most_rows) {
            box->other_threads += waiters->count;
            continue;
        }
        box->rows[box->row_count++] = (struct vertex){box, waiters, .y = box->y + box->height};
        box->height += ROW_HEIGHT;
    }
    box->height = MAX(box->height + (box->other_threads ? ROW_FOOT : 0), QUEUE_HEIGHT);
    diagram->height += box->height + GAP;
}

/* NULL if it is unknown or not in the picture. */
static const struct vertex *find_awaited(const struct diagram *diagram, const struct vertex *from)
{
    const struct waiters *waiters = from->waiters;
    if (waiters->awaits == AWAITS_OWN_POOL)
        return from->box->party->is_pool ? &from->box->queue : NULL;
    FOR_EACH(box, diagram->boxes, diagram->box_count) {
        if ((waiters->awaits == AWAITS_OTHER_POOL || waiters->awaits == AWAITS_RESOURCE) &&
            party_has_queue(box->party) && box->party->id == waiters->awaited_id)
            return &box->queue;
        FOR_EACH(row, box->rows, box->row_count)
            if (waiters->awaits == AWAITS_THREAD &&
                waiters_include(row->waiters, waiters->awaited_tid))
                return row;
    }
    return NULL;
}

/* `visited` has a bit for each box whose queue has been passed. */
static bool leads_to(const struct diagram *diagram, const struct vertex *from,
                     const struct vertex *goal, unsigned *visited)
{
    for (size_t steps = 0; from && from->waiters && from != goal; from = from->awaited)
        if (steps++ == MOST_BOXES * MOST_ROWS)
            return false; /* caught in a cycle of other threads */
    if (!from || from == goal)
        return from != NULL;

    unsigned bit = 1U << (from->box - diagram->boxes);
    if (*visited & bit)
        return false;
    *visited |= bit;
    FOR_EACH(row, from->box->rows, from->box->row_count)
        if (leads_to(diagram, row, goal, visited))
            return true;
    return false;
}

static bool is_awaited(const struct diagram *diagram, const struct vertex *queue)
{
    FOR_EACH(box, diagram->boxes, diagram->box_count)
        FOR_EACH(row, box->rows, box->row_count)
            if (row->awaited == queue)
                return true;
    return false;
}

static void mark_cycles(struct diagram *diagram)
{
    FOR_EACH(box, diagram->boxes, diagram->box_count)
        FOR_EACH(row, box->rows, box->row_count) {
            row->on_cycle = leads_to(diagram, row->awaited, row, &(unsigned){0});
            box->queue.on_cycle |= leads_to(diagram, row, &box->queue, &(unsigned){0});
            diagram->has_cycle |= row->on_cycle;
        }
}

void diagram_init(struct diagram *diagram, const struct finding *finding)
{
    *diagram = (struct diagram){.height = MARGIN};
    const struct party *party;
    DL_FOREACH(finding->parties, party) {
        if (diagram->box_count < MOST_BOXES)
            add_box(diagram, party);
        else
            diagram->other_parties++;
    }
    diagram->height += MARGIN - GAP;

    FOR_EACH(box, diagram->boxes, diagram->box_count)
        FOR_EACH(row, box->rows, box->row_count)
            row->awaited = find_awaited(diagram, row);
    FOR_EACH(box, diagram->boxes, diagram->box_count)
        box->has_queue = party_has_queue(box->party) &&
                         (box->party->role == ROLE_CAUSE || is_awaited(diagram, &box->queue));
    mark_cycles(diagram);
}
