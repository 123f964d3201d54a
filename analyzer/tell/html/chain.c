/* Draws the way of an incident through several processes as SVG, one box below the other. */
#include "tell/words/chain.h"
#include "tell/html/parts.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"

#include <utlist.h>

enum {
    WIDTH = 1040,
    LEFT = 56,
    PADDING = 14,
    BOX_HEIGHT = 52,
    PITCH = 80,
    ARROW = 9,
    ROOM = 120, /* in characters, since nothing measures text here */
};

static void emit_line(const struct sheet *sheet, const char *look, int y, const char *text)
{
    emit(sheet, "<text class=\"%s\" x=%d y=%d>%s<title>%s</title></text>", look, LEFT + PADDING, y,
         clipped(sheet->arena, text, ROOM), text);
}

static void emit_step(const struct sheet *sheet, const struct step *step, int y, const char *look)
{
    emit(sheet, "<rect class=\"box %s\" x=%d y=%d width=%d height=%d rx=10 />", look, LEFT, y,
         WIDTH - LEFT - 2, BOX_HEIGHT);
    emit_line(sheet, "title", y + 21,
              say_identity(sheet->arena, step->program, step->pid, &step->identity));
    emit_line(sheet, "", y + 40, say_step(sheet->arena, step));
}

static void emit_arrow(const struct sheet *sheet, int y, const char *look)
{
    int x = 2 * LEFT, tip = y + PITCH - BOX_HEIGHT;
    emit(sheet,
         "<g class=\"edge %s\"><path d=\"M%d %dV%d\"/><polygon points=\"%d,%d %d,%d %d,%d\"/></g>",
         look, x, y, tip - ARROW, x, tip, x - ARROW / 2, tip - ARROW, x + ARROW / 2, tip - ARROW);
}

void html_chain(const struct sheet *sheet, const struct finding *finding)
{
    int count, y = 2;
    const struct step *step;
    DL_COUNT(finding->chain, step, count);
    if (!count)
        return;
    const char *look = finding->chain_is_cycle ? "cycle" : "plain";
    emit(sheet,
         "<section class=card><h3>Where the waits lead</h3><div class=scroll>"
         "<svg class=graph role=img aria-label=\"the processes that the waits lead through\" "
         "viewBox=\"0 0 %d %d\">\n",
         WIDTH, count * PITCH + PADDING + 4);
    DL_FOREACH(finding->chain, step) {
        emit_step(sheet, step, y, step == guilty_step(finding) ? "cycle" : look);
        if (step->links)
            emit_arrow(sheet, y + BOX_HEIGHT, look);
        y += PITCH;
    }
    emit_line(sheet, "dim", y + PADDING - 2, say_beyond(finding));
    emit(sheet, "\n</svg></div><dl>");
    DL_FOREACH(finding->neighbours, step)
        emit(sheet, "<dt>Also there<dd>%s %s",
             say_identity(sheet->arena, step->program, step->pid, &step->identity),
             say_step(sheet->arena, step));
    emit(sheet, "</dl></section>\n");
}
