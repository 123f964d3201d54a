/* Text put together in memory, so that it can go out in one piece. */
#pragma once

#include "base/scoped.h"

#include <libiberty/libiberty.h>

struct draft {
    FILE *out;
    char *text;
    size_t size;
};

/* Declares `name`, which lasts to the end of the scope. */
#define DRAFT(name)                         \
    SCOPED(draft_deinit) struct draft name; \
    draft_init(&(name))

static inline void draft_init(struct draft *draft)
{
    draft->out = open_memstream(&draft->text, &draft->size);
    if (!draft->out)
        xmalloc_failed(BUFSIZ);
}

static inline void draft_deinit(struct draft *draft)
{
    fclose(draft->out);
    free(draft->text);
}

static inline const char *draft_text(struct draft *draft)
{
    fflush(draft->out);
    return draft->text;
}
