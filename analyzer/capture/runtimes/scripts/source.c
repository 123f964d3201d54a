#include "capture/threads/source.h"
#include "base/macros.h"

static struct script_runtime {
    const char *file, *name;
} RUNTIMES[] = {
    {"libruby*.so*", "Ruby"}, {"ruby", "Ruby"},      {"libphp*.so*", "PHP"},
    {"php", "PHP"},           {"php[0-9-]*", "PHP"}, {"beam.smp", "Erlang"},
};

static void *open_script(struct look_context *look)
{
    FOR_EACH(runtime, RUNTIMES, COUNT_OF(RUNTIMES))
        if (target_find_mapping(look->target, runtime->file))
            return runtime;
    return NULL;
}

static void look_at_script(void *state, struct look_context *look)
{
    const struct script_runtime *runtime = state;
    look->snapshot->unread_runtime = runtime->name;
}

const struct pool_source script_source = {open_script, .look = look_at_script};
