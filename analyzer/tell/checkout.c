#include "tell/checkout.h"

#include "base/scoped.h"

#include <fts.h>
#include <stdbool.h>
#include <string.h>

enum { MOST_ENTRIES = 500000 }; /* several times a Linux kernel's tree */

/* Compilers record paths like build/../src/a.c, and a checkout may lie behind a link. */
static const char *resolved(struct arena *arena, const char *path)
{
    SCOPED_FREE char *real = realpath(path, NULL);
    return real ? arena_strdup(arena, real) : path;
}

/* NULL if it is not below. */
static const char *below(const char *root, const char *path)
{
    size_t length = strlen(root);
    while (length && root[length - 1] == '/')
        length--;
    return strncmp(path, root, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

/* How many names, of the file and then of its folders, the two paths end in alike. */
static size_t common_names(const char *a, const char *b)
{
    size_t count = 0;
    for (size_t i = strlen(a), j = strlen(b);; i--, j--) {
        bool a_parts = !i || a[i - 1] == '/', b_parts = !j || b[j - 1] == '/';
        count += a_parts && b_parts;
        if (!i || !j || a[i - 1] != b[j - 1])
            return count;
    }
}

/* The one file whose path ends most like `file`. `found` tells whether any has its name. */
static const char *search(struct arena *arena, const char *file, const char *root, bool *found)
{
    FTS *tree = fts_open((char *[]){(char *)root, NULL},
                         FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    if (!tree)
        return NULL;
    const char *best = NULL;
    size_t most = 0, entries = 0;
    for (FTSENT *entry; entries++ < MOST_ENTRIES && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D && entry->fts_level && entry->fts_name[0] == '.')
            fts_set(tree, entry, FTS_SKIP);
        size_t names = entry->fts_level ? common_names(below(root, entry->fts_path), file) : 0;
        if (names && names >= most)
            best = names > most ? arena_strdup(arena, below(root, entry->fts_path)) : NULL;
        most = names > most ? names : most;
    }
    fts_close(tree);
    *found = most;
    return best;
}

const char *path_in_checkout(struct arena *arena, const char *file, const char *root)
{
    root = resolved(arena, root);
    bool absolute = *file == '/';
    const char *path = resolved(arena, absolute ? file : arena_printf(arena, "%s/%s", root, file));
    if (access(path, F_OK) == 0 && (absolute || below(root, path)))
        return below(root, path);
    bool found = false;
    const char *match = search(arena, file, root, &found);
    if (found)
        return match;
    /* The sources are not checked out here, so the path is all that there is to go by. */
    if (absolute)
        return below(root, path);
    return strncmp(file, "../", 3) == 0 ? NULL : file + (strncmp(file, "./", 2) == 0 ? 2 : 0);
}
