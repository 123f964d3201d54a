/* Ruby 3.0 and later, where each thread finds its own frames through its thread pointer. The copy
 * does not take the interpreter's lock, as no other thread runs there. */
#include "capture/runtimes/scripts/language.h"

EMBED_SCRIPT(ruby_script, "ruby.rb");

enum { LOOP_FRAMES = 12 /* the outermost, whose variables the script is shown */ };

static uint64_t evaluate(struct caller *caller, const char *code)
{
    uint64_t failure = caller_put(caller, &(uint64_t){0}, sizeof failure);
    uint64_t value = CALL(caller, "rb_eval_string_protect", caller_put_text(caller, code), failure);
    caller->has_failed |= caller_read_word(caller, failure) != 0;
    return value;
}

/* The array of what `getter` gives for the frames from `first` on. */
static uint64_t collect(struct question *question, uint64_t inspector, const char *getter,
                        size_t first, size_t depth)
{
    struct caller *caller = &question->caller;
    uint64_t *values = ARENA_ARRAY(question->arena, uint64_t, depth - first);
    for (size_t i = first; i < depth; i++)
        values[i - first] = CALL(caller, getter, inspector, i);
    return CALL(caller, "rb_ary_new_from_values", depth - first,
                caller_put(caller, values, (depth - first) * sizeof *values));
}

static uint64_t send(struct caller *caller, uint64_t receiver, const char *method,
                     const uint64_t *arguments, size_t count)
{
    return CALL(caller, "rb_funcallv", receiver,
                CALL(caller, "rb_intern", caller_put_text(caller, method)), count,
                caller_put(caller, arguments, count * sizeof *arguments));
}

static char *ask_ruby(struct question *question)
{
    enum { DEEPEST_STACK = 20000 }; /* Ruby's own limit is about half of that */
    struct caller *caller = &question->caller;
    caller->has_failed |= (int)CALL(caller, "rb_during_gc", 0) != 0;
    question->is_native = !(int)CALL(caller, "ruby_native_thread_p", 0);
    if (question->is_native)
        return arena_strdup(question->arena, "");
    /* A collection would go through all the heap, and turning it off finishes the last one, which
     * goes through some. Either may be too much to copy, so try both. */
    if (question->failures % 2)
        CALL(caller, "rb_gc_disable", 0);
    uint64_t script = evaluate(caller, "defined?(::Poolwatch) ? ::Poolwatch : false")
                          ?: evaluate(caller, ruby_script);
    uint64_t inspector = CALL(caller, "rb_debug_inspector_open", CALLBACK_TO_CALLER);
    uint64_t places = CALL(caller, "rb_debug_inspector_backtrace_locations", inspector);
    size_t depth = CALL(caller, "rb_num2long", send(caller, places, "size", NULL, 0));
    if (depth > DEEPEST_STACK)
        return NULL;
    size_t outer = depth > LOOP_FRAMES ? depth - LOOP_FRAMES : 0;
    uint64_t frames[] = {
        places,
        collect(question, inspector, "rb_debug_inspector_frame_self_get", 0, depth),
        collect(question, inspector, "rb_debug_inspector_frame_iseq_get", 0, depth),
        collect(question, inspector, "rb_debug_inspector_frame_binding_get", outer, depth),
    };
    uint64_t text = send(caller, script, "describe", frames, sizeof frames / sizeof *frames);
    uint64_t size = CALL(caller, "rb_num2long", send(caller, text, "bytesize", NULL, 0));
    uint64_t bytes = CALL(caller, "rb_string_value_ptr", caller_put(caller, &text, sizeof text));
    return question_read_text(question, bytes, size);
}

const struct language ruby_language = {"Ruby", "rb_ractor_stdout", ask_ruby,
                                       .hides_native_pools = true};
