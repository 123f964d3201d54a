#include "tell/lines.h"

#include "tell/scratch.h"
#include "tell/words/escape.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

char *trimmed(char *text)
{
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Unlike getline(), this stops at once on a device or a binary file. NULL after a failure. */
static char *next_line(struct arena *arena, FILE *in, size_t longest, struct error *error)
{
    int byte;
    for (size_t length = 0; (byte = getc_unlocked(in)) != EOF && byte != '\n'; length++) {
        if (byte == '\r') { /* alone or before a line feed, it ends one line */
            byte = getc_unlocked(in);
            if (byte != '\n')
                ungetc(byte, in);
            break;
        }
        if (byte == '\0')
            return fail(error, "this is binary data or UTF-16, not UTF-8 text"), NULL;
        if (length == longest)
            return fail(error, "the line is longer than %zu bytes", longest), NULL;
        obstack_1grow(&arena->blocks, (char)byte);
    }
    if (ferror(in))
        return fail(error, "cannot read: %m"), NULL;
    obstack_1grow(&arena->blocks, '\0');
    return obstack_finish(&arena->blocks);
}

bool read_lines(FILE *in, const char *path, size_t longest, line_reader *read, void *context,
                struct error *error)
{
    static const char bom[] = "\xef\xbb\xbf";
    for (size_t number = 1; !feof(in); number++) {
        SCRATCH(arena);
        struct error cause;
        char *line = next_line(arena, in, longest, &cause);
        /* On any line, since files get concatenated. */
        if (line)
            line = trimmed(line + (strncmp(line, bom, strlen(bom)) == 0 ? strlen(bom) : 0));
        if (line && (!*line || read(context, line, number, &cause)))
            continue;
        SCRATCH(words); /* the other may hold half a line */
        return fail(error, "%s:%zu: %s", clipped(words, path, NAME_MAX), number,
                    printable(words, cause.message));
    }
    return true;
}
