/* What the parts of the text report share. */
#pragma once

#include "tell/text.h"

/* How much to show. The finding's layout tries less and less until it fits. */
struct detail {
    size_t stacks;  /* of the cause, shown in full */
    size_t frames;  /* of each */
    size_t tasks;   /* awaited, under each */
    size_t briefs;  /* more groups of waiters, in one line each; and shares of blocked time */
    size_t parties; /* partners, and as many victims and caveats */
};

struct text_page {
    FILE *out;
    struct arena *arena;
    struct text_style style;
    struct detail detail;
};

extern const struct detail every_detail;

enum ink { INK_PLAIN, INK_BOLD, INK_DIM, INK_RED, INK_YELLOW, INK_GREEN };

const char *inked(const struct text_page *page, enum ink ink, const char *text);
enum ink ink_of_kind(enum finding_kind kind);
/* "  label: text", unless the text is empty. */
void print_labelled(const struct text_page *page, const char *label, const char *text);
/* An indented line, with ">" before it if it is marked. */
void print_marked(const struct text_page *page, const char *text, bool marked, enum ink otherwise);

/* Up to `stacks` groups with their frames, more in a line each, and a count of the rest. */
void print_waiters(const struct text_page *page, const struct party *party, size_t stacks,
                   bool past);
/* A party and what most of it waits for, in one line. */
const char *say_party_briefly(const struct text_page *page, const struct party *party);
