#include "tell/text/page.h"

const struct detail every_detail = {SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX};

const char *inked(const struct text_page *page, enum ink ink, const char *text)
{
    static const char *const codes[] = {[INK_BOLD] = "1",
                                        [INK_DIM] = "2",
                                        [INK_RED] = "1;31",
                                        [INK_YELLOW] = "1;33",
                                        [INK_GREEN] = "1;32"};
    if (!page->style.colour || ink == INK_PLAIN)
        return text;
    return arena_printf(page->arena, "\033[%sm%s\033[0m", codes[ink], text);
}

enum ink ink_of_kind(enum finding_kind kind)
{
    return kind >= FINDING_SATURATION ? INK_RED : INK_YELLOW;
}

void print_labelled(const struct text_page *page, const char *label, const char *text)
{
    if (*text)
        fprintf(page->out, "  %s: %s\n", inked(page, INK_BOLD, label), text);
}

void print_marked(const struct text_page *page, const char *text, bool marked, enum ink otherwise)
{
    if (marked)
        fprintf(page->out, "      %s %s\n", inked(page, INK_RED, ">"), inked(page, INK_BOLD, text));
    else
        fprintf(page->out, "        %s\n", inked(page, otherwise, text));
}
