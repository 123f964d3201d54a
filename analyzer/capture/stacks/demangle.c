#include "capture/stacks/demangle.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

void name_append(struct name *name, const char *text, size_t size)
{
    size = MIN(size, sizeof name->text - 1 - name->length);
    if (size) /* the Rust demangler passes NULL for an empty name */
        memcpy(name->text + name->length, text, size);
    name->length += size;
    name->text[name->length] = '\0';
}

struct sink {
    struct name *name;
    jmp_buf full;
};

/* A short symbol can expand to gigabytes, and the demangler has no other way to be stopped. */
static void collect(const char *text, size_t size, void *argument)
{
    struct sink *sink = argument;
    name_append(sink->name, text, size);
    if (sink->name->length == sizeof sink->name->text - 1)
        longjmp(sink->full, 1);
}

typedef int demangler(const char *symbol, int options, demangle_callbackref callback, void *sink);

static bool append_with(demangler *demangle, struct name *name, const char *symbol)
{
    struct sink sink = {.name = name};
    size_t length = name->length;
    if (setjmp(sink.full) || demangle(symbol, DMGL_NO_OPTS, collect, &sink))
        return true;
    name->text[name->length = length] = '\0';
    return false;
}

static void drop_abi_tags(struct name *name)
{
    for (char *tag, *end; (tag = strstr(name->text, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);
    name->length = strlen(name->text);
}

void name_append_symbol(struct name *name, const char *symbol)
{
    /* Old Rust symbols are valid C++ too, and have dots of their own. */
    if (append_with(rust_demangle_callback, name, symbol))
        return;
    SCOPED_FREE char *bare = xstrndup(symbol, 1 + strcspn(symbol + !!*symbol, ".@"));
    if (append_with(cplus_demangle_v3_callback, name, bare))
        drop_abi_tags(name);
    else
        name_append(name, bare, strlen(bare));
}
