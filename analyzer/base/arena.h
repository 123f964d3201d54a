/* Memory that is freed all at once. Running out of it ends the analyzer, so no call fails. */
#pragma once

#include <obstack.h>
#include <stddef.h>

struct arena {
    struct obstack blocks;
};

void arena_init(struct arena *arena);
void arena_deinit(struct arena *arena);

/* Zeroed memory. */
void *arena_alloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* NULL stays NULL. */
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
