/* One piece of text for people, about one process. It goes to --log, or else to where that
 * process's user is looking, and is coloured if that is a terminal. */
#pragma once

#include "cli/draft.h"
#include "cli/reporter.h"
#include "tell/text.h"

enum page_reach {
    PAGE_LOG_OR_USER,
    PAGE_LOG_AND_USER,
};

struct page {
    FILE *out;
    struct text_style style;

    struct draft draft;
    struct reporter *reporter;
    pid_t pid;
    enum page_reach reach;
    int host_stderr; /* borrowed by a side process, or -1 */
};

/* Declares `name`, whose text is sent at the end of the scope. */
#define PAGE(name, reporter, pid, reach) \
    SCOPED(page_send) struct page name;  \
    page_init(&(name), reporter, pid, reach)

void page_init(struct page *page, struct reporter *reporter, pid_t pid, enum page_reach reach);
void page_send(struct page *page);
