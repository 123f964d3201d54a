/* Source lines. The path comes from the host, and the page gets passed around, so nothing but a
 * regular file with a source file's name is read, and only if the host's user may read it. */
#include "base/as_user.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "tell/html/parts.h"
#include "tell/words/escape.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { LINES_BEFORE = 4, LINES_AFTER = 2, LONGEST_LINE = 200, LARGEST_FILE = 16 << 20 };

static bool has_source_name(const char *path)
{
    static const char *const extensions[] = {
        "c",   "h",   "cc",  "cpp", "cxx", "c++",  "hh", "hpp",  "hxx", "ipp",
        "inl", "tcc", "cu",  "cs",  "fs",  "vb",   "rs", "java", "kt",  "scala",
        "py",  "js",  "mjs", "cjs", "ts",  "vala", "go", "rb",   "php"};
    const char *dot = strrchr(basename(path), '.');
    FOR_EACH(extension, extensions, COUNT_OF(extensions))
        if (dot && strcasecmp(dot + 1, *extension) == 0)
            return true;
    return false;
}

static int open_source(const void *path)
{
    SCOPED_FREE char *real = realpath(path, NULL);
    struct stat status;
    if (!real || !has_source_name(real) || stat(real, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(real, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
}

/* To free; NULL if it cannot or must not be read. The user's groups are not known. */
static char *read_source(const char *path, uid_t user, struct stat *status)
{
    struct credentials reader = {.user = user, .group = USER_NOBODY};
    SCOPED_FD int fd = open_as_user(&reader, open_source, path);
    if (fd < 0 || fstat(fd, status) != 0 || status->st_size > LARGEST_FILE)
        return NULL;
    char *text = calloc(status->st_size + 1, 1);
    if (text && read(fd, text, status->st_size) == status->st_size &&
        strlen(text) == (size_t)status->st_size)
        return text;
    free(text);
    return NULL;
}

static bool is_newer_than_module(const struct stat *source, const struct frame *frame)
{
    struct stat module;
    return frame->offset && frame->module && stat(frame->module, &module) == 0 &&
           source->st_mtime > module.st_mtime;
}

void html_source(const struct sheet *sheet, const struct frame *frame)
{
    struct stat status;
    SCOPED_FREE char *text =
        frame->file && frame->line > 0 ? read_source(frame->file, sheet->uid, &status) : NULL;
    char *rest = text, *lines[LINES_BEFORE + 1 + LINES_AFTER];
    int first = MAX(frame->line - LINES_BEFORE, 1), count = 0;
    for (int number = 1; rest && *rest && number - LINES_AFTER <= frame->line; number++) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "\r")] = '\0';
        if (number >= first)
            lines[count++] = line;
    }
    if (first + count <= frame->line || !count)
        return;

    emit(sheet, "<figure class=source><figcaption>%s%s</figcaption><pre>",
         printable(sheet->arena, frame->file),
         is_newer_than_module(&status, frame) ? " (newer than the program: lines may have moved)"
                                              : "");
    for (int i = 0; i < count; i++) {
        const char *line = replaced(sheet->arena, lines[i], "\t", (const char *[]){"    "});
        emit(sheet, "<span class=\"%s\"><i>%d</i>%s</span>",
             first + i == frame->line ? "guilty" : "", first + i,
             clipped(sheet->arena, line, LONGEST_LINE));
    }
    emit(sheet, "</pre></figure>\n");
}
