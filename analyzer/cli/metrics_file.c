#include "cli/metrics_file.h"

#include "base/clock.h"
#include "cli/draft.h"
#include "cli/output_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { PERIOD_MS = 1000 };

static bool replace(const struct metrics_file *file, struct error *error)
{
    /* The suffix hides it from a collector, which reads "*.prom". */
    SCOPED_FREE char *temporary = xasprintf("%s.XXXXXX", file->path);
    SCOPED_FD int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return fail(error, "cannot write to %s: %m", file->path);

    DRAFT(draft);
    metrics_write(draft.out, file->metrics, unix_ms());
    if (dprintf(fd, "%s", draft_text(&draft)) >= 0 && fchmod(fd, file->mode) == 0 &&
        rename(temporary, file->path) == 0)
        return true;
    fail(error, "cannot write to %s: %m", file->path);
    unlink(temporary);
    return false;
}

/* A collector runs as another user, so unlike a report the file is as open as the umask allows. */
static mode_t default_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return (S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH) & ~mask;
}

static void release(struct metrics_file *file)
{
    metrics_destroy(file->metrics);
    free(file->path);
    file->metrics = NULL;
}

bool metrics_file_open(struct metrics_file *file, const char *pattern, struct error *error)
{
    *file = (struct metrics_file){0};
    if (!pattern)
        return true;
    SCOPED_FREE char *path = path_for_pid(pattern, getpid());
    struct stat existing;
    bool exists = lstat(path, &existing) == 0;
    if (strcmp(path, "-") == 0 || (exists && !S_ISREG(existing.st_mode)))
        return fail(error, "cannot keep metrics in %s: it is not a regular file", path);

    /* A collector reads one folder, in which no two files have the same name. */
    SCOPED_FREE char *service = xstrdup(basename(path));
    char *suffix = strrchr(service, '.');
    if (suffix && strcmp(suffix, ".prom") == 0)
        *suffix = '\0';
    file->metrics = metrics_create(service);
    file->path = xstrdup(path);
    file->is_of_one_run = strcmp(path, pattern) != 0;
    file->mode = exists ? existing.st_mode & DEFFILEMODE : default_mode();
    if (replace(file, error))
        return true;
    release(file);
    return false;
}

static void update(struct metrics_file *file)
{
    replace(file, *file->trouble.message ? NULL : &file->trouble);
}

void metrics_file_tend(struct metrics_file *file, int64_t now_ms)
{
    if (file->metrics && now_ms >= file->due_ms) {
        update(file);
        file->due_ms = now_ms + PERIOD_MS;
    }
}

void metrics_file_close(struct metrics_file *file)
{
    if (file->metrics) {
        metrics_note_end(file->metrics);
        if (file->is_of_one_run)
            unlink(file->path);
        else
            update(file);
        release(file);
    }
}
