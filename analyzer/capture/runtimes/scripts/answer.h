/* What a script says of a thread. Its text is lines of fields, with a tab between them:
 *
 *   frame FUNCTION FILE LINE IS_LIBRARY   innermost first
 *   waits KIND ID NAME   on an object, unless ID is empty; KIND is one of the words in answer.c
 *   holds ID             a lock or a permit that others may wait for; a thread holds itself
 *   loop ID NAME LIBRARY IS_IDLE TASK   the code that started it, and a mark of its task in hand
 *   queue ID LENGTH IS_FOR_THREADS      that its loop takes from; LENGTH may be -1 for unknown
 *   coroutines NUMBER...                the lines from here on describe each of these instead
 *
 * An ID is any text that names the same thing in every answer, or is empty. The text comes from the
 * sandbox, so it may be anything. */
#pragma once

#include "facts/snapshot.h"

struct held {
    uint64_t id;
    struct held *next;
};

/* The thread, or coroutines that all wait alike. */
struct script_waiter {
    struct stack stack;
    enum wait_kind wait; /* WAIT_NONE if only the kernel knows */
    uint64_t object;
    const char *object_name;
    struct held *held;

    struct {
        uint64_t id, task;
        const char *name, *library; /* `library` is NULL if the loop is the user's own */
        bool is_idle;
    } loop;
    struct {
        uint64_t id;
        int64_t length;
        bool is_for_threads; /* made to hand work to another thread, as a plain list is not */
    } queue;

    size_t *numbers; /* of the coroutines */
    size_t number_count;
    struct script_waiter *next;
};

/* The thread comes first. The result points into `text`, which is cut up. */
struct script_waiter *answer_parse(struct arena *arena, char *text);
