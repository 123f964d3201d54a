/* Which file of a checkout does a frame mean? A build may have run elsewhere, or have rewritten its
 * paths with -ffile-prefix-map, and Java keeps only a file's last name. */
#pragma once

#include "base/arena.h"

/* A path relative to `root`. NULL if the file lies outside it, or could be one of several. */
const char *path_in_checkout(struct arena *arena, const char *file, const char *root);
