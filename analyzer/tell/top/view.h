/* The live view as lines, for a pipe or a screen to show. */
#pragma once

#include "tell/top.h"

enum tone { TONE_PLAIN, TONE_TITLE, TONE_HEADING, TONE_WARNING, TONE_ALARM, TONES };

struct view_line {
    const char *text; /* printable */
    enum tone tone;
    struct view_line *prev, *next;
};

/* No more than `height` lines if that can be done, with the pools that are worst off first. Names
 * are cut to suit `width`. */
struct view_line *top_view(struct arena *arena, const struct top *top, size_t width, size_t height);
