#include "capture/pools/managed/names.h"

#include "capture/runtimes/runtime.h"

#include <string.h>

static size_t without_ending(const char *text, size_t length, const char *characters)
{
    while (length && strchr(characters, text[length - 1]))
        length--;
    return length;
}

const char *name_stem(struct arena *arena, const char *thread_name)
{
    static const char *const ROLES[] = {"-thread", "-worker"};
    const char *name = thread_name ? thread_name : "";
    size_t length =
        without_ending(name, without_ending(name, strlen(name), "0123456789"), "-_#.: ");
    FOR_EACH(role, ROLES, COUNT_OF(ROLES))
        if (length > strlen(*role) && !strncmp(name + length - strlen(*role), *role, strlen(*role)))
            length -= strlen(*role);
    return length ? arena_printf(arena, "%.*s", (int)length, name) : name;
}

bool is_default_name(const char *thread_name)
{
    return !thread_name ||
           matches(thread_name, "@(|Thread-[0-9]*|Dummy-[0-9]*|main|MainThread|.NET *)");
}

const char *name_of_owner(struct arena *arena, const char *function)
{
    const char *end = function ? strrchr(function, '.') : NULL;
    if (!end)
        return function;
    const char *dot = memrchr(function, '.', end - function), *start = dot ? dot + 1 : function;
    size_t length = strcspn(start, "$+.");
    return length ? arena_printf(arena, "%.*s", (int)length, start) : function;
}
