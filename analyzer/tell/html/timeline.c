/* Blocked workers and backlog on the way to the finding, as two step charts. */
#include "base/macros.h"
#include "tell/html/parts.h"
#include "tell/words/terms.h"

enum { WIDTH = 500, HEIGHT = 150, LEFT = 52, RIGHT = WIDTH - 6, TOP = 18, BOTTOM = HEIGHT - 22 };

typedef int64_t measure(const struct moment *moment);

static int64_t workers_at(const struct moment *moment)
{
    return moment->workers;
}

static int64_t blocked_at(const struct moment *moment)
{
    return moment->blocked;
}

static int64_t queued_at(const struct moment *moment)
{
    return moment->queued;
}

struct chart {
    const struct sheet *sheet;
    const struct finding *finding;
    int64_t span_ms, peak;
};

static int scale(int64_t value, int64_t most, int pixels)
{
    return (int)((double)MIN(MAX(value, 0), most) / (double)MAX(most, 1) * pixels);
}

static int x_of(const struct chart *chart, int64_t ago_ms)
{
    return RIGHT - scale(ago_ms, chart->span_ms, RIGHT - LEFT);
}

static void emit_steps(const struct chart *chart, measure *value, const char *look)
{
    const struct finding *finding = chart->finding;
    emit(chart->sheet, "<path class=\"%s\" d=\"M%d %d", look, LEFT, BOTTOM);
    FOR_EACH(moment, finding->timeline, finding->moments)
        emit(chart->sheet, "H%dV%d", x_of(chart, moment->ago_ms),
             BOTTOM - scale(value(moment), chart->peak, BOTTOM - TOP));
    emit(chart->sheet, "H%dV%d\"/>", RIGHT, BOTTOM);
}

static void emit_axes(const struct chart *chart)
{
    const struct sheet *sheet = chart->sheet;
    int stall = x_of(chart, chart->finding->parties->stalled_ms);
    if (stall < RIGHT)
        emit(sheet,
             "<rect class=stall x=%d y=0 width=%d height=%d /><text class=end x=%d "
             "y=12>%s</text>",
             stall, RIGHT - stall, BOTTOM, RIGHT - 4,
             chart->finding->kind == FINDING_SATURATION ? "behind" : "stalled");
    emit(sheet, "<path class=grid d=\"M%d %dH%dM%d %dH%d\"/>", LEFT, TOP, RIGHT, LEFT, BOTTOM,
         RIGHT);
    emit(sheet, "<text class=end x=%d y=%d>%s</text><text class=end x=%d y=%d>0</text>", LEFT - 6,
         TOP + 4, say_number(sheet->arena, chart->peak), LEFT - 6, BOTTOM + 4);
    emit(sheet, "<text x=%d y=%d>%s before</text><text class=end x=%d y=%d>finding</text>", LEFT,
         HEIGHT - 4, say_duration(sheet->arena, chart->span_ms), RIGHT, HEIGHT - 4);
}

/* `whole`, of which `value` is a part, may be NULL. */
static void emit_chart(struct chart chart, const char *title, const char *look, measure *value,
                       measure *whole)
{
    const struct sheet *sheet = chart.sheet;
    chart.peak = QUEUE_UNKNOWN;
    FOR_EACH(moment, chart.finding->timeline, chart.finding->moments)
        chart.peak = MAX(chart.peak, (whole ? whole : value)(moment));
    emit(sheet, "<section class=card><h3>%s</h3>", title);
    if (chart.peak < 0) {
        emit(sheet, "<p class=note>This pool's queue cannot be seen.</p></section>");
        return;
    }
    chart.peak = MAX(chart.peak, 1);
    emit(sheet, "<svg class=chart role=img aria-label=\"%s\" viewBox=\"0 0 %d %d\">", title, WIDTH,
         HEIGHT);
    emit_axes(&chart);
    if (whole)
        emit_steps(&chart, whole, "whole");
    emit_steps(&chart, value, look);
    emit(sheet, "</svg></section>\n");
}

void html_timeline(const struct sheet *sheet, const struct finding *finding)
{
    if (finding->moments < 2)
        return;
    struct chart chart = {sheet, finding, .span_ms = finding->timeline->ago_ms};
    emit(sheet, "<div class=split>");
    emit_chart(chart, "Blocked workers", "blocked", blocked_at, workers_at);
    emit_chart(chart, "Backlog", "backlog", queued_at, NULL);
    emit(sheet, "</div>\n");
}
