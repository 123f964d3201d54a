#include "base/arena.h"

#include <libiberty/libiberty.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define obstack_chunk_alloc xmalloc
#define obstack_chunk_free free

enum { CHUNK_BYTES = 32 * 1024 };

void arena_init(struct arena *arena)
{
    obstack_begin(&arena->blocks, CHUNK_BYTES);
}

void arena_deinit(struct arena *arena)
{
    obstack_free(&arena->blocks, NULL);
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    int bytes; /* an obstack counts in int */
    if (__builtin_mul_overflow(count, size, &bytes))
        xmalloc_failed(count);
    return memset(obstack_alloc(&arena->blocks, bytes), 0, bytes);
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return text ? obstack_copy0(&arena->blocks, text, strlen(text)) : NULL;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    obstack_vprintf(&arena->blocks, format, arguments);
    va_end(arguments);
    obstack_1grow(&arena->blocks, '\0');
    return obstack_finish(&arena->blocks);
}
