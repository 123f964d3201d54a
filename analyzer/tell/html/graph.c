/* Draws the wait-for graph as SVG. */
#include "base/macros.h"
#include "tell/html/diagram.h"
#include "tell/html/parts.h"
#include "tell/words/escape.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

enum {
    WIDTH = 1040,
    BOX_LEFT = 56,
    BOX_RIGHT = 556,
    QUEUE_LEFT = 756,
    QUEUE_RIGHT = WIDTH - 2,
    GAP_MIDDLE = (BOX_RIGHT + QUEUE_LEFT) / 2,
    PADDING = 14,
    ARROW = 9,
    /* In characters, since nothing measures text here. */
    TITLE_ROOM = 34,
    ROW_ROOM = 60,
    QUEUE_ROOM = 33,
    /* Workers or tasks, drawn as a strip of cells. */
    MOST_CELLS = 16,
    CELL = 11,
};

static const char *look_of(const struct vertex *vertex)
{
    return vertex->on_cycle ? "cycle" : "plain";
}

static void emit_text(const struct sheet *sheet, const char *look, int x, int y, const char *text,
                      size_t room)
{
    emit(sheet, "<text class=\"%s\" x=%d y=%d>%s<title>%s</title></text>", look, x, y,
         clipped(sheet->arena, text, room), text);
}

/* The first `marked` of `count` things stand out. Beyond MOST_CELLS a cell stands for several. */
static void emit_cells(const struct sheet *sheet, int x, int y, int64_t count, int64_t marked,
                       const char *look)
{
    int cells = (int)MIN(count, MOST_CELLS);
    for (int i = 0; i < cells; i++)
        emit(sheet, "<rect class=\"cell %s\" x=%d y=%d width=%d height=%d rx=2 />",
             (double)(i + 1) * (double)count <= (double)marked * cells ? look : "", x + i * CELL, y,
             CELL - 3, 14);
}

static void emit_row(const struct sheet *sheet, const struct vertex *row, bool past)
{
    struct arena *arena = sheet->arena;
    struct waiters *waiters = ARENA_NEW(arena, struct waiters);
    *waiters = *row->waiters;
    waiters->detail = NULL; /* there is room for it beside the stack */
    emit(sheet, "<rect class=\"row %s\" x=%d y=%d width=%d height=%d rx=6 />", look_of(row),
         BOX_LEFT + 5, row->y, BOX_RIGHT - BOX_LEFT - 10, ROW_HEIGHT - 5);
    emit_text(sheet, "", BOX_LEFT + PADDING, row->y + 18,
              say_both(arena, say_group(arena, row->box->party, waiters), " ",
                       say_wait(arena, row->box->party, waiters, past)),
              ROW_ROOM);
    emit_text(sheet, "code", BOX_LEFT + PADDING, row->y + 36, say_site(arena, waiters->stack),
              ROW_ROOM);
}

static void emit_box(const struct sheet *sheet, const struct box *box, bool past)
{
    struct arena *arena = sheet->arena;
    const struct party *party = box->party;
    emit(sheet, "<rect class=box x=%d y=%d width=%d height=%d rx=10 />", BOX_LEFT, box->y,
         BOX_RIGHT - BOX_LEFT, box->height);
    emit_text(sheet, "title", BOX_LEFT + PADDING, box->y + 22, say_party(arena, party), TITLE_ROOM);
    emit_text(sheet, "dim", BOX_LEFT + PADDING, box->y + 40,
              arena_printf(arena, "%s: %s of %s blocked", role_names[party->role],
                           say_number(arena, party->blocked),
                           say_members(arena, party, party->workers)),
              ROW_ROOM);
    emit_cells(sheet, BOX_RIGHT - PADDING - MIN(party->workers, MOST_CELLS) * CELL + 3, box->y + 18,
               party->workers, party->blocked, "blocked");
    FOR_EACH(row, box->rows, box->row_count)
        emit_row(sheet, row, past);
    if (box->other_threads)
        emit(sheet, "<text class=dim x=%d y=%d>and %s with other stacks</text>", BOX_LEFT + PADDING,
             box->y + box->height - 11, say_members(arena, party, box->other_threads));
}

static void emit_queue(const struct sheet *sheet, const struct vertex *queue, bool past)
{
    struct arena *arena = sheet->arena;
    const struct party *party = queue->box->party;
    int x = QUEUE_LEFT + PADDING;
    const char *size =
        past && party->queued < 0 ? "the task has run since" : say_backlog(arena, party);
    emit(sheet, "<rect class=\"box %s\" x=%d y=%d width=%d height=%d rx=10 />", look_of(queue),
         QUEUE_LEFT, queue->y, QUEUE_RIGHT - QUEUE_LEFT, QUEUE_HEIGHT);
    emit_text(sheet, "title", x, queue->y + 22, "its queue", QUEUE_ROOM);
    emit_text(sheet, "dim", x, queue->y + 40, size, QUEUE_ROOM);
    emit_cells(sheet, x, queue->y + 51, party->queued, party->queued, "backlog");
    if (party->origins)
        emit_text(sheet, "code", x, queue->y + 86, say_origin(arena, party->origins), QUEUE_ROOM);
}

/* From one point to another, both met level, bending at `bend_x`. */
static void emit_edge(const struct sheet *sheet, const struct vertex *from, const int start[2],
                      int bend_x, const int end[2])
{
    int tail = end[0] + (bend_x < end[0] ? -ARROW : ARROW);
    emit(sheet,
         "<g class=\"edge %s\"><path d=\"M%d %dC%d %d %d %d %d %d\"/>"
         "<polygon points=\"%d,%d %d,%d %d,%d\"/></g>",
         look_of(from), start[0], start[1], bend_x, start[1], bend_x, end[1], tail, end[1], end[0],
         end[1], tail, end[1] - ARROW / 2, tail, end[1] + ARROW / 2);
}

static int middle_of(const struct vertex *vertex)
{
    return vertex->waiters ? vertex->y + ROW_HEIGHT / 2 - 3 : vertex->y + BOX_HEAD / 2 + 3;
}

static void emit_wait(const struct sheet *sheet, const struct vertex *row)
{
    const struct vertex *awaited = row->awaited;
    int y = middle_of(row);
    if (!awaited->waiters) {
        emit_edge(sheet, row, (int[]){BOX_RIGHT - 5, y}, GAP_MIDDLE,
                  (int[]){QUEUE_LEFT, awaited->y + BOX_HEAD + ROW_HEIGHT / 2 - 3});
        return;
    }
    /* Edges up and down bend apart, so that two threads waiting for each other show as a ring. */
    emit_edge(sheet, row, (int[]){BOX_LEFT + 5, y + 9}, awaited->y > row->y ? BOX_LEFT / 3 : -4,
              (int[]){BOX_LEFT + 5, awaited->y + 12});
}

static void emit_edges(const struct sheet *sheet, const struct box *box)
{
    FOR_EACH(row, box->rows, box->row_count)
        if (row->awaited)
            emit_wait(sheet, row);
    int y = middle_of(&box->queue);
    if (box->has_queue)
        emit_edge(sheet, &box->queue, (int[]){QUEUE_LEFT, y}, GAP_MIDDLE, (int[]){BOX_RIGHT, y});
}

static void emit_labels(const struct sheet *sheet, const struct box *box)
{
    FOR_EACH(row, box->rows, box->row_count)
        if (row->awaited && !row->awaited->waiters) {
            bool rises =
                row->awaited->y + BOX_HEAD < row->y; /* the label keeps clear of the bend */
            emit(sheet, "<text class=\"label %s\" x=%d y=%d>waits for</text>", look_of(row),
                 BOX_RIGHT + PADDING / 2, middle_of(row) + (rises ? 16 : -7));
        }
    if (box->has_queue && box->party->role == ROLE_CAUSE) /* further down, edges cross here */
        emit(sheet, "<text class=\"label end %s\" x=%d y=%d>needs %s</text>", look_of(&box->queue),
             QUEUE_LEFT - PADDING / 2, middle_of(&box->queue) - 7,
             box->party->is_resource ? "one given back" : "a free worker");
}

void html_graph(const struct sheet *sheet, const struct finding *finding)
{
    struct diagram diagram;
    diagram_init(&diagram, finding);
    bool past = finding->kind == FINDING_HAZARD;
    emit(sheet,
         "<section class=card><h3>Who waits for whom <small>%s</small></h3><div class=scroll>"
         "<svg class=graph role=img aria-label=\"%s\" viewBox=\"0 0 %d %d\">\n",
         diagram.has_cycle ? "the cycle is drawn heavy and in colour" : "no cycle is seen here",
         say_headline(sheet->arena, finding), WIDTH, diagram.height);
    FOR_EACH(box, diagram.boxes, diagram.box_count) {
        emit_box(sheet, box, past);
        if (box->has_queue)
            emit_queue(sheet, &box->queue, past);
    }
    for (size_t i = diagram.box_count; i-- > 0;) /* the cause's edges on top */
        emit_edges(sheet, &diagram.boxes[i]);
    FOR_EACH(box, diagram.boxes, diagram.box_count)
        emit_labels(sheet, box);
    emit(sheet, "\n</svg></div>");
    if (diagram.other_parties)
        emit(sheet, "<p class=note>Not drawn: %s of threads.</p>",
             say_count(sheet->arena, diagram.other_parties, "more group"));
    emit(sheet, "</section>\n");
}
