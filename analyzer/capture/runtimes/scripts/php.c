/* PHP 7 and 8. */
#include "capture/runtimes/scripts/language.h"

EMBED_SCRIPT(php_script, "php.php");

/* A zval begins with the address of its zend_string. */
enum { VALUE_BYTES = 16, STRING_LENGTH_OFFSET = 16, STRING_BYTES_OFFSET = 24 };

static char *ask_php(struct question *question)
{
    struct caller *caller = &question->caller;
    /* Between two requests, the engine is in no state to run anything. */
    if (!(uint8_t)CALL(caller, "zend_is_executing", 0))
        return arena_strdup(question->arena, "");
    uint64_t value = caller_reserve(caller, VALUE_BYTES);
    uint64_t code = caller_put_text(caller, php_script + strlen("<?php"));
    caller->has_failed |=
        (int)CALL(caller, "zend_eval_string", code, value, caller_put_text(caller, "")) != 0;
    uint64_t string = caller_read_word(caller, value);
    return question_read_text(question, string + STRING_BYTES_OFFSET,
                              caller_read_word(caller, string + STRING_LENGTH_OFFSET));
}

const struct language php_language = {"PHP", "zend_eval_string", ask_php,
                                      .hides_native_pools = true};
