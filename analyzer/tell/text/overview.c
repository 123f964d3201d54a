/* The table of pools and thread groups. */
#include "base/macros.h"
#include "tell/scratch.h"
#include "tell/text/page.h"
#include "tell/words/escape.h"
#include "tell/words/load.h"
#include "tell/words/sentences.h"
#include "tell/words/table.h"
#include "tell/words/terms.h"

#include <utlist.h>

enum { MOST_ROWS = 7 };

static void print_row(const struct text_page *page, const struct table_row *row, size_t name_width,
                      enum ink ink)
{
    const char *text = padded(page->arena, row->cells[COLUMN_NAME], name_width);
    for (int column = COLUMN_THREADS; column <= COLUMN_QUEUED; column++)
        text = arena_printf(page->arena, "%s %7s", text, row->cells[column]);
    text = say_both(page->arena, text, "  ", row->cells[COLUMN_WHERE]);
    fprintf(page->out, "  %s\n", inked(page, ink, text));
    if (page->style.all && row != &table_heading && *row->cells[COLUMN_WHY])
        fprintf(page->out, "    %s\n", inked(page, INK_DIM, row->cells[COLUMN_WHY]));
}

static void print_table(const struct text_page *page, struct overview_table table)
{
    size_t shown = page->style.all || table.count <= MOST_ROWS ? table.count : MOST_ROWS - 1;
    size_t name_width = character_count(table_heading.cells[COLUMN_NAME]);
    FOR_EACH(row, table.rows, shown)
        name_width = MAX(name_width, character_count(row->cells[COLUMN_NAME]));
    print_row(page, &table_heading, name_width, INK_DIM);
    FOR_EACH(row, table.rows, shown)
        print_row(page, row, name_width, INK_PLAIN);

    uint64_t other_threads = 0;
    FOR_EACH(row, table.rows + shown, table.count - shown)
        other_threads += row->threads;
    if (shown < table.count)
        fprintf(page->out, "  and %s in %s (--all shows them)\n",
                say_count(page->arena, other_threads, "thread"),
                say_count(page->arena, table.count - shown, "more group"));
}

void text_overview(FILE *out, const struct overview *overview, struct text_style style)
{
    SCRATCH(arena);
    const struct text_page page = {out, arena, style, every_detail};
    fprintf(out, "\n%s\n", say_table_title(arena, overview));
    if (overview->parties)
        print_table(&page, table_of(arena, overview));
    print_labelled(&page, "clients", say_clients(arena, overview->clients));
    if (!style.all)
        return;
    const struct party *party;
    DL_FOREACH(overview->parties, party) {
        fprintf(out, "\n%s: %s\n", inked(&page, INK_BOLD, say_party(arena, party)),
                say_state(arena, party));
        print_waiters(&page, party, SIZE_MAX, false);
    }
}
