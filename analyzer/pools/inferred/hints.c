#include "pools/inferred/hints.h"

#include "base/macros.h"
#include "pools/native/words.h"

/* The first that a name has counts. */
static const struct {
    enum hint hint;
    const char *words;
} HINTS[] = {
    {HINT_BORROWS,
     "borrow|lease|checkout|check out|get conn|get connection|acquire|alloc|allocate"},
    {HINT_REMOVES, "cancel|clear|purge|drop|discard|abort|remove|erase|withdraw|reset|flush|now|"
                   "pop|take|dequeue|steal|help|run one|run pending|try run|poll one"},
    {HINT_QUERIES, "size|empty|count|length|len|pending|depth|backlog|queued|stat|stats|status|"
                   "statistics|metric|metrics|monitor|report|load|idle|busy|active|running|log"},
    {HINT_SUBMITS, "submit|post|enqueue|schedule|dispatch|defer|spawn|add task|add job|add work|"
                   "push task|push job|push work|queue task|queue job|queue work"},
    {HINT_PUTS, "push|put|putq|add|send|produce|producer"},
};

static bool is_lock_wrapper(const struct frame *frame)
{
    return !frame->function || name_has_words(frame->function, "mutex|gthread|guard") ||
           own_name_has_words(frame->function, "lock");
}

/* The innermost of the functions inlined at the call that does more than lock. */
static const struct frame *caller_at(struct look_context *look, uint64_t return_address)
{
    const struct stack *stack = stacks_of_call(look->stacks, return_address);
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (!is_lock_wrapper(&stack->frames[i]))
            return &stack->frames[i];
    return NULL;
}

enum hint hint_of_call(struct look_context *look, uint64_t return_address)
{
    const struct frame *caller = caller_at(look, return_address);
    FOR_EACH(known, HINTS, COUNT_OF(HINTS))
        if (caller && own_name_has_words(caller->function, known->words))
            return known->hint == HINT_PUTS &&
                           name_has_words(caller->function, "pool|tpool|executor|scheduler")
                       ? HINT_SUBMITS
                       : known->hint;
    return HINT_NONE;
}

static bool is_within(struct look_context *look, uint64_t return_address,
                      bool (*has_words)(const char *, const char *), const char *words)
{
    const struct stack *stack = stacks_of_call(look->stacks, return_address);
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (has_words(stack->frames[i].function, words))
            return true;
    return false;
}

bool call_is_in_pool(struct look_context *look, uint64_t return_address)
{
    return is_within(look, return_address, name_has_words,
                     "asio|scheduler|executor|thread pool|threadpool|task|tasks|job|jobs|"
                     "work queue|workqueue|queue|dequeue|pop");
}

bool call_winds_down(struct look_context *look, uint64_t return_address)
{
    return is_within(look, return_address, own_name_has_words,
                     "stop|shutdown|shut down|join|close|destroy|drain|flush|terminate|quit|wake|"
                     "resume|resize");
}

bool call_may_refuse(struct look_context *look, uint64_t return_address)
{
    return is_within(look, return_address, own_name_has_words, "try|offer");
}

bool call_is_deferred(struct look_context *look, uint64_t return_address)
{
    return is_within(look, return_address, own_name_has_words,
                     "delay|delayed|after|later|at|timer|periodic|apr thread pool schedule");
}
