#include "capture/runtimes/dotnet/inlining.h"

#include "capture/runtimes/dotnet/calls.h"
#include "capture/runtimes/dotnet/il.h"
#include "capture/runtimes/dotnet/names.h"

enum { MAX_CALLS_SEARCHED = 2000 };

struct call_search {
    struct arena *arena;
    const char *callee;
    enum wait_kind callee_kind;
    int calls_left;

    struct {
        struct definition method;
        uint32_t offset;
    } path[MAX_INLINED]; /* outermost first */
    size_t depth;

    int ways;
    struct inlined found;
};

static const struct il_range WHOLE_METHOD = {0, UINT32_MAX};

static struct frame frame_in(struct arena *arena, struct definition method, uint32_t offset)
{
    const struct assembly *assembly = method.assembly;
    struct frame frame = {.function = method_name(arena, &assembly->metadata, method.token),
                          .module = assembly->path,
                          .inlined = true};
    if (assembly->has_pdb)
        pdb_locate(&assembly->pdb, arena, method.token, offset, &frame);
    return frame;
}

static const char *last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot : name;
}

/* A virtual method goes by the name of its base in the IL. */
static bool is_callee(const struct call_search *search, const char *name)
{
    return strcmp(name, search->callee) == 0 ||
           (search->callee_kind == WAIT_NONE &&
            strcmp(last_part(name), last_part(search->callee)) == 0);
}

/* `entry` is the library's own method that was inlined too, such as the getter of Task.Result. */
static void note_way(struct call_search *search, const char *entry)
{
    struct inlined way = {0};
    if (entry)
        way.frames[way.count++] =
            (struct frame){.function = entry, .inlined = true, .library = true};
    for (size_t i = search->depth; i-- > 0;)
        way.frames[way.count++] =
            frame_in(search->arena, search->path[i].method, search->path[i].offset);
    search->ways +=
        !search->ways || !stack_equal(&(struct stack){way.frames, way.count},
                                      &(struct stack){search->found.frames, search->found.count});
    search->found = way;
}

static void search_statement(struct call_search *search, struct definition method,
                             struct il_range range);

static void search_method(struct call_search *search, struct definition method)
{
    for (size_t i = 0; i < search->depth; i++)
        if (search->path[i].method.token == method.token)
            return;
    if (search->depth == MAX_INLINED)
        return;
    search->path[search->depth++].method = method;
    search_statement(search, method, WHOLE_METHOD);
    search->depth--;
}

/* The JIT also inlines a call through an interface, once it has seen which class is behind it. */
static void search_implementations(struct call_search *search, struct definition method)
{
    const struct metadata *metadata = &method.assembly->metadata;
    if (metadata_cell(metadata, method.token, METHOD_DEF_ADDRESS)) {
        search_method(search, method);
        return;
    }
    uint32_t name = metadata_cell(metadata, method.token, METHOD_DEF_NAME);
    for (uint32_t row = 1; row <= metadata->rows[TABLE_METHOD_DEF]; row++) {
        method.token = token_of(TABLE_METHOD_DEF, row);
        if (metadata_cell(metadata, method.token, METHOD_DEF_NAME) == name)
            search_method(search, method);
    }
}

static void search_statement(struct call_search *search, struct definition method,
                             struct il_range range)
{
    const struct metadata *metadata = &method.assembly->metadata;
    struct cursor il = assembly_il(method.assembly, search->arena, method.token);
    for (struct il_call call = {0}; search->ways < 2 && il_next_call(metadata, il, &call);) {
        if (call.offset < range.first || call.offset >= range.end || search->calls_left-- <= 0)
            continue;
        if (search->depth)
            search->path[search->depth - 1].offset = call.offset;
        const char *name = method_name(search->arena, metadata, call.method);
        if (is_callee(search, name))
            note_way(search, NULL);
        else if (search->callee_kind != WAIT_NONE && dotnet_call_kind(name) == search->callee_kind)
            note_way(search, name);
        else if (token_table(call.method) == TABLE_METHOD_DEF)
            search_implementations(search, (struct definition){method.assembly, call.method});
    }
}

static struct call_search begin_search(struct arena *arena, const char *callee)
{
    return (struct call_search){.arena = arena,
                                .callee = callee,
                                .callee_kind = dotnet_call_kind(callee),
                                .calls_left = MAX_CALLS_SEARCHED};
}

static bool is_conclusive(const struct call_search *search)
{
    return search->ways == 1 && search->calls_left > 0;
}

struct inlined inlined_in_method(struct arena *arena, struct definition method,
                                 struct il_range statement, const char *callee)
{
    struct call_search search = begin_search(arena, callee);
    search_statement(&search, method, statement);
    return is_conclusive(&search) ? search.found : (struct inlined){0};
}

struct inlined inlined_in_dynamic(struct arena *arena, const struct definition *methods,
                                  size_t count, const char *callee)
{
    struct call_search search = begin_search(arena, callee);
    struct inlined handler = {0};
    size_t own = 0;
    FOR_EACH(method, methods, count) {
        if (!method->assembly->path || method->assembly->is_library)
            continue;
        handler.frames[0] = frame_in(arena, *method, 0);
        if (strcmp(handler.frames[0].function, callee) == 0)
            return (struct inlined){0};
        handler.count = ++own == 1;
        search_method(&search, *method);
    }
    return is_conclusive(&search) ? search.found : handler;
}
