#include "support/files.h"

#include "base/scoped.h"
#include "support/keeper.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <utlist.h>

/* Keeps `memory` reachable, so that a leak checker reports only the code under test. */
static char *retain(char *memory)
{
    static struct retained {
        char *memory;
        struct retained *next;
    } * all;
    struct retained *entry = malloc(sizeof *entry);
    cr_assert_not_null(entry);
    entry->memory = memory;
    LL_PREPEND(all, entry);
    return memory;
}

const char *textf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    cr_assert_geq(length, 0);
    return retain(text);
}

size_t count_of_text(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

void assert_contains(const char *text, const char *part)
{
    cr_assert(text && strstr(text, part), "no \"%s\" in:\n%s", part, text ? text : "(null)");
}

void assert_lacks(const char *text, const char *part)
{
    cr_assert(!strstr(text, part), "unwanted \"%s\" in:\n%s", part, text);
}

const char *fixture(const char *name)
{
    const char *path = textf(BUILD_DIR "/fixtures/%s", name);
    const char *note = textf("%s.skipped", path);
    if (access(note, F_OK) == 0)
        cr_skip_test("%s", read_file(note, NULL));
    cr_assert_eq(access(path, F_OK), 0, "%s is not built", path);
    return path;
}

const char *sample(const char *name)
{
    const char *path = textf(BUILD_DIR "/samples/%s", name);
    cr_assert_eq(access(path, X_OK), 0, "%s is not built", path);
    return path;
}

const char *program(const char *name)
{
    char *folders = retain(strdup(textf("%s:/usr/sbin", getenv("PATH") ?: "")));
    for (const char *folder; (folder = strsep(&folders, ":"));) {
        const char *path = textf("%s/%s", folder, name);
        if (access(path, X_OK) == 0)
            return path;
    }
    cr_skip_test("%s is not installed", name);
    return NULL;
}

const char *scratch(const char *name)
{
    static char folder[] = P_tmpdir "/poolwatch-test-XXXXXX";
    static bool made;
    if (!made) {
        cr_assert(mkdtemp(folder) && keep_folder(folder), "%s: %s", folder, strerror(errno));
        made = true;
    }
    return textf("%s/%s", folder, name);
}

const char *scratch_bytes(const char *name, const void *bytes, size_t size)
{
    const char *path = scratch(name);
    SCOPED_FILE FILE *file = fopen(path, "we");
    cr_assert(file && fwrite(bytes, 1, size, file) == size, "%s: %s", path, strerror(errno));
    return path;
}

const char *scratch_file(const char *name, const char *content)
{
    return scratch_bytes(name, content, strlen(content));
}

const char *read_file(const char *path, size_t *size)
{
    SCOPED_FILE FILE *file = fopen(path, "re");
    cr_assert_not_null(file, "%s: %s", path, strerror(errno));

    char *content, block[BUFSIZ];
    size_t length;
    FILE *copy = open_memstream(&content, &length);
    for (size_t got; (got = fread(block, 1, sizeof block, file)) > 0;)
        fwrite(block, 1, got, copy);
    fclose(copy);
    if (size)
        *size = length;
    return retain(content);
}

int marked_line(const char *path, const char *marker)
{
    const char *text = read_file(path, NULL);
    cr_assert_eq(count_of_text(text, marker), 1, "%s must hold \"%s\" once", path, marker);
    int length = (int)(strstr(text, marker) - text);
    return 1 + (int)count_of_text(textf("%.*s", length, text), "\n");
}
