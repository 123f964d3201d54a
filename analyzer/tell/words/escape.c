#include "tell/words/escape.h"

#include "base/macros.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

enum { LONGEST_UTF8 = 4, ESCAPE_LENGTH = 4 };

/* The length of the character at `text`, or 0 if it is not UTF-8. */
static size_t decode(const char *text, uint32_t *code)
{
    int length = u8_mbtoucr(code, (const uint8_t *)text, strnlen(text, LONGEST_UTF8));
    return MAX(length, 0);
}

static bool is_unprintable(const char *text, uint32_t code)
{
    static const struct {
        uint32_t first, last;
    } ranges[] = {
        {0x0000, 0x001f}, {0x007f, 0x009f},                   /* controls */
        {0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069}, /* line breaks, writing direction */
        {0xfffe, 0xffff},                                     /* not allowed in XML */
    };
    (void)text;
    FOR_EACH(range, ranges, COUNT_OF(ranges))
        if (code >= range->first && code <= range->last)
            return true;
    return false;
}

static bool looks_escaped(const char *text, uint32_t code)
{
    return code == '\\' && text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
           isxdigit((unsigned char)text[3]);
}

static const char *finish(struct arena *arena)
{
    obstack_1grow(&arena->blocks, '\0');
    return obstack_finish(&arena->blocks);
}

/* Spells as \xNN what is not UTF-8, and the characters that `unwanted` picks. */
static const char *spell_out(struct arena *arena, const char *bytes,
                             bool (*unwanted)(const char *text, uint32_t code))
{
    if (!bytes)
        return NULL;
    while (*bytes) {
        uint32_t code;
        size_t length = decode(bytes, &code);
        if (length && !unwanted(bytes, code)) {
            obstack_grow(&arena->blocks, bytes, length);
            bytes += length;
        } else {
            obstack_printf(&arena->blocks, "\\x%02x", (unsigned char)*bytes++);
        }
    }
    return finish(arena);
}

const char *printable(struct arena *arena, const char *bytes)
{
    return spell_out(arena, bytes, is_unprintable);
}

const char *to_unicode(struct arena *arena, const char *bytes)
{
    return spell_out(arena, bytes, looks_escaped);
}

const char *from_unicode(struct arena *arena, const char *text)
{
    if (!text)
        return NULL;
    while (*text) {
        long byte =
            looks_escaped(text, *text) ? strtol((char[]){text[2], text[3], 0}, NULL, 16) : 0;
        obstack_1grow(&arena->blocks, byte ? (char)byte : *text);
        text += byte ? ESCAPE_LENGTH : 1;
    }
    return finish(arena);
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

size_t character_count(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += starts_character(*text);
    return count;
}

const char *padded(struct arena *arena, const char *text, size_t width)
{
    size_t spaces = width - MIN(width, character_count(text));
    return arena_printf(arena, "%s%*s", text, (int)spaces, "");
}

static const char *skip_characters(const char *text, size_t count)
{
    for (; *text; text++)
        if (starts_character(*text) && count-- == 0)
            break;
    return text;
}

const char *clipped(struct arena *arena, const char *bytes, size_t limit)
{
    static const char cut[] = "...";
    const char *text = printable(arena, bytes);
    size_t length = text ? character_count(text) : 0;
    if (length <= MAX(limit, strlen(cut)))
        return text;
    /* A qualified name or a path says the most at its end. */
    size_t kept = limit - MIN(limit, strlen(cut)), head = kept / 3;
    return arena_printf(arena, "%.*s%s%s", (int)(skip_characters(text, head) - text), text, cut,
                        skip_characters(text, length - (kept - head)));
}

const char *replaced(struct arena *arena, const char *text, const char *special,
                     const char *const replacements[])
{
    if (!text)
        return NULL;
    for (; *text; text++) {
        const char *match = strchr(special, *text);
        if (match)
            obstack_printf(&arena->blocks, "%s", replacements[match - special]);
        else
            obstack_1grow(&arena->blocks, *text);
    }
    return finish(arena);
}

const char *markup(struct arena *arena, const char *text)
{
    return replaced(arena, text, "&<>\"'",
                    (const char *[]){"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"});
}
