#include "capture/stacks/frames.h"

#include "base/macros.h"

static const struct frame left_out = {.function = "...", .library = true};

static void push_site(UT_array *frames, struct site *site, bool guessed)
{
    if (site_is_hook(site))
        return;
    const struct stack *named = site_frames(site);
    FOR_EACH(original, named->frames, named->depth) {
        struct frame frame = *original;
        frame.guessed = guessed;
        utarray_push_back(frames, &frame);
    }
}

static void push_tail_calls(struct sites *sites, UT_array *frames, const struct tail_calls *skipped,
                            struct site *arrival, bool guessed)
{
    for (size_t i = skipped->count; i--;) {
        struct site *site = sites_at(sites, skipped->jumps[i]);
        /* gcc moves unlikely paths out to a function of the same name. */
        if (site && !site_is_hook(site) &&
            !(arrival && site_function(site) && site_function(site) == site_function(arrival)))
            push_site(frames, site, guessed);
    }
}

/* NULL for code of ours that stands in for nothing, such as the start of a thread. */
static const char *hooked_symbol(const struct site *site)
{
    if (!site_is_hook(site))
        return NULL;
    return symbols_function_at(&site->loaded->module.exports, site->address - site->loaded->bias);
}

static struct frame frame_of_hooked(struct sites *sites, const struct site *hook)
{
    const char *symbol = hooked_symbol(hook);
    struct site *real =
        sites_at(sites, symbol ? layout_find_export(&sites->layout, symbol, false) : 0);
    struct frame frame = {.library = true};
    if (real && real->loaded)
        frame = (struct frame){.module = real->loaded->module.path,
                               .build_id = real->loaded->module.build_id,
                               .offset = real->address - real->loaded->bias,
                               .library = true};
    frame.function = module_function_at(&hook->loaded->module, hook->address - hook->loaded->bias);
    return frame;
}

static void push_hooked(struct sites *sites, UT_array *frames, uint64_t hook)
{
    struct site *site = sites_at(sites, hook);
    if (!site_is_hook(site))
        return;
    if (!site->frames) { /* a hook has no other use for them */
        struct frame frame = frame_of_hooked(sites, site);
        site->frames = store_stack(sites->layout.store, (struct stack){&frame, 1});
    }
    utarray_push_back(frames, site->frames->frames);
}

static void push_hook_call(struct sites *sites, UT_array *frames, const struct site *caller,
                           uint64_t hook)
{
    const struct tail_calls *skipped = NULL;
    if (caller && caller->callee)
        skipped = sites_tail_calls(sites, caller->callee, hook ? hook : ARRIVAL_ANY_HOOK);
    push_hooked(sites, frames, hook || !skipped ? hook : skipped->arrival);
    if (skipped)
        push_tail_calls(sites, frames, skipped, NULL, false);
}

/* Returns the index of the first site that is still to be shown. */
static size_t push_innermost_hook(struct sites *sites, const struct trace *trace, UT_array *frames)
{
    size_t caller = 0;
    uint64_t hook = trace->from_hook ? trace->hook : trace_innermost_hook(trace, &caller);
    if (!trace->from_hook && !(hook && hooked_symbol(sites_at(sites, hook))))
        return 0;
    push_hook_call(sites, frames, trace_site(trace, caller), hook);
    return caller;
}

void frames_of_trace(struct sites *sites, const struct trace *trace, UT_array *frames)
{
    size_t first = push_innermost_hook(sites, trace, frames);
    struct site *callee = NULL;
    for (size_t i = first; i < trace->depth; i++) {
        struct site *site = trace_site(trace, i);
        bool guessed = i >= trace->first_guessed;
        if (!site) {
            utarray_push_back(frames, &left_out);
            i = trace->depth - OUTER_FRAMES - 1;
        } else if (callee && callee->loaded && !callee->returns_signal && site->callee &&
                   site->callee != callee->function.start) {
            const struct tail_calls *skipped =
                sites_tail_calls(sites, site->callee, callee->function.start);
            push_tail_calls(sites, frames, skipped, site_is_hook(callee) ? NULL : callee, guessed);
        }
        if (site)
            push_site(frames, site, guessed);
        callee = site;
    }
}
