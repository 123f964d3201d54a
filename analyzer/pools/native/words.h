/* The words that programmers put in the names of functions and threads. */
#pragma once

#include <stdbool.h>

/* Whether one of `words`, such as "pop|get task", is in the name as whole words, however they are
 * joined or capitalised. Template arguments and parameters do not count. `name` may be NULL. */
bool name_has_words(const char *name, const char *words);

/* The same, for the last part of a qualified name alone. */
bool own_name_has_words(const char *name, const char *words);

/* Whether that last part is one of `words` and nothing more. */
bool own_name_is(const char *name, const char *words);
