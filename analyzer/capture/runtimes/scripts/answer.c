#include "capture/runtimes/scripts/answer.h"

#include "base/hash.h"
#include "base/macros.h"

#include <stdlib.h>
#include <utlist.h>

static const char *const WAITS[WAIT_KINDS] = {
    [WAIT_RESULT] = "result", [WAIT_CONDVAR] = "condition", [WAIT_SEMAPHORE] = "permit",
    [WAIT_LOCK] = "lock",     [WAIT_JOIN] = "join",         [WAIT_ROOM] = "room",
    [WAIT_SLEEP] = "sleep"};

/* NULL if it is empty or missing. */
static const char *take_text(char **fields)
{
    const char *text = strsep(fields, "\t");
    return text && *text ? text : NULL;
}

static int take_number(char **fields)
{
    long number = strtol(take_text(fields) ?: "", NULL, 10);
    return (int)MAX(MIN(number, INT_MAX), QUEUE_UNKNOWN);
}

static uint64_t take_id(char **fields)
{
    const char *text = take_text(fields);
    return text ? hash_text(HASH_SEED, text) : 0;
}

static size_t count_of(const char *text, char byte)
{
    size_t count = 0;
    for (; text && *text; text++)
        count += *text == byte;
    return count;
}

static void parse_frame(struct frame *frame, char *fields)
{
    frame->function = take_text(&fields);
    frame->file = take_text(&fields);
    int line = take_number(&fields);
    frame->line = MAX(line, 0);
    frame->library = take_number(&fields);
}

static void parse_wait(struct script_waiter *waiter, char *fields)
{
    const char *word = take_text(&fields) ?: "";
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++)
        if (WAITS[kind] && strcmp(WAITS[kind], word) == 0)
            waiter->wait = kind;
    waiter->object = take_id(&fields);
    waiter->object_name = take_text(&fields);
}

static void parse_fact(struct arena *arena, struct script_waiter *waiter, const char *word,
                       char *fields)
{
    if (strcmp(word, "waits") == 0) {
        parse_wait(waiter, fields);
    } else if (strcmp(word, "holds") == 0) {
        struct held *held = ARENA_NEW(arena, struct held);
        held->id = take_id(&fields);
        LL_PREPEND(waiter->held, held);
    } else if (strcmp(word, "loop") == 0) {
        waiter->loop.id = take_id(&fields);
        waiter->loop.name = take_text(&fields);
        waiter->loop.library = take_text(&fields);
        waiter->loop.is_idle = take_number(&fields);
        waiter->loop.task = take_id(&fields);
    } else if (strcmp(word, "queue") == 0) {
        waiter->queue.id = take_id(&fields);
        waiter->queue.length = take_number(&fields);
        waiter->queue.is_for_threads = take_number(&fields);
    }
}

static struct script_waiter *parse_coroutines(struct arena *arena, char *fields)
{
    struct script_waiter *waiter = ARENA_NEW(arena, struct script_waiter);
    waiter->numbers = ARENA_ARRAY(arena, size_t, count_of(fields, '\t') + 1);
    while (fields)
        waiter->numbers[waiter->number_count++] = take_number(&fields);
    return waiter;
}

struct script_waiter *answer_parse(struct arena *arena, char *text)
{
    struct script_waiter *first = ARENA_NEW(arena, struct script_waiter), *last = first;
    struct frame *frames = ARENA_ARRAY(arena, struct frame, count_of(text, '\n') + 1);
    first->stack.frames = frames;
    for (char *fields; (fields = strsep(&text, "\n"));) {
        const char *word = strsep(&fields, "\t");
        if (strcmp(word, "frame") == 0) {
            parse_frame(frames++, fields);
            last->stack.depth++;
        } else if (strcmp(word, "coroutines") == 0) {
            last = last->next = parse_coroutines(arena, fields);
            last->stack.frames = frames;
        } else {
            parse_fact(arena, last, word, fields);
        }
    }
    return first;
}
