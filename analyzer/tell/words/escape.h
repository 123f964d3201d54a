/* Bytes from a host, made fit for where they go. NULL stays NULL. */
#pragma once

#include "base/arena.h"

/* Valid UTF-8 that can neither steer a terminal nor break a line: the rest is spelled \xNN. */
const char *printable(struct arena *arena, const char *bytes);
/* Printable, and past `limit` characters cut in the middle. */
const char *clipped(struct arena *arena, const char *bytes, size_t limit);
/* Of printable text. */
size_t character_count(const char *text);
/* With spaces up to `width` characters. */
const char *padded(struct arena *arena, const char *text, size_t width);

/* Printable text as the content or an attribute value of XML or HTML. */
const char *markup(struct arena *arena, const char *text);

/* Valid UTF-8 from which `from_unicode` gets the same bytes back. */
const char *to_unicode(struct arena *arena, const char *bytes);
const char *from_unicode(struct arena *arena, const char *text);

/* Puts `replacements[i]` for each `special[i]`. */
const char *replaced(struct arena *arena, const char *text, const char *special,
                     const char *const replacements[]);
