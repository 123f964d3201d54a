/* What is written for each scripting language: how to have its runtime run a script of ours, on
 * the copy of a thread. The script describes that thread, in the lines that answer.h lists. */
#pragma once

#include "capture/dryrun/calls.h"

struct question {
    struct caller caller;
    struct arena *arena;
    unsigned failures; /* in a row, of earlier questions to this thread */

    /* A language may set these. */
    const char *caveat;   /* what the answer leaves out, and why */
    uint64_t *coroutines; /* the ids of those that the answer gives by number */
    size_t coroutine_count;
    bool is_native; /* the runtime does not know this thread */
};

struct language {
    const char *name;
    const char *export; /* a symbol by which its runtime is known */
    /* Returns the script's text, in the arena. NULL if this language is only recognised. */
    char *(*ask)(struct question *question);
    /* Its threads spend their lives in the interpreter's loop, which would pass for a pool's. */
    bool hides_native_pools;
    bool has_coroutines;
};

extern const struct language node_language, php_language, ruby_language;

/* So many bytes of the copy, as a text in the question's arena. */
char *question_read_text(struct question *question, uint64_t address, uint64_t size);
enum { LONGEST_ANSWER = 4 << 20 };

/* Defines `name` as the text of a file in this folder. */
#define EMBED_SCRIPT(name, file)                                                            \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" SCRIPTS "/" file "\"\n.byte 0\n" \
            ".popsection");                                                                 \
    extern __attribute__((visibility("hidden"))) const char(name)[]
