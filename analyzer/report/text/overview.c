/* The table of pools and thread groups. */
#include "base/macros.h"
#include "report/scratch.h"
#include "report/text/page.h"
#include "report/words/census.h"
#include "report/words/escape.h"
#include "report/words/sentences.h"
#include "report/words/terms.h"

#include <utlist.h>

enum { MOST_ROWS = 7 };

static void print_row(const struct page *page, const struct census_row *row, size_t name_width,
                      enum ink ink)
{
    const char *text = padded(page->arena, row->cells[CENSUS_NAME], name_width);
    for (int column = CENSUS_THREADS; column < CENSUS_WHERE; column++)
        text = arena_printf(page->arena, "%s %7s", text, row->cells[column]);
    text = say_both(page->arena, text, "  ", row->cells[CENSUS_WHERE]);
    fprintf(page->out, "  %s\n", inked(page, ink, text));
}

static void print_table(const struct page *page, struct census census)
{
    size_t shown = page->style.all || census.count <= MOST_ROWS ? census.count : MOST_ROWS - 1;
    size_t name_width = character_count(census_heading.cells[CENSUS_NAME]);
    FOR_EACH(row, census.rows, shown)
        name_width = MAX(name_width, character_count(row->cells[CENSUS_NAME]));
    print_row(page, &census_heading, name_width, INK_DIM);
    FOR_EACH(row, census.rows, shown)
        print_row(page, row, name_width, INK_PLAIN);

    uint64_t other_threads = 0;
    FOR_EACH(row, census.rows + shown, census.count - shown)
        other_threads += row->threads;
    if (shown < census.count)
        fprintf(page->out, "  and %s in %s (--all shows them)\n",
                say_count(page->arena, other_threads, "thread"),
                say_count(page->arena, census.count - shown, "more group"));
}

void text_overview(FILE *out, const struct overview *overview, struct text_style style)
{
    SCRATCH(arena);
    const struct page page = {out, arena, style, every_detail};
    fprintf(out, "\n%s\n", say_census(arena, overview));
    if (overview->parties)
        print_table(&page, census_of(arena, overview));
    if (!style.all)
        return;
    const struct party *party;
    DL_FOREACH(overview->parties, party) {
        fprintf(out, "\n%s: %s\n", inked(&page, INK_BOLD, say_party(arena, party)),
                say_state(arena, party));
        print_waiters(&page, party, SIZE_MAX, false);
    }
}
