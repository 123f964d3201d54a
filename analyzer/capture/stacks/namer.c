#include "base/macros.h"
#include "capture/stacks/module.h"
#include "capture/stacks/stacks.h"

#include <libiberty/libiberty.h>
#include <utarray.h>
#include <uthash.h>

struct named_module {
    struct module module;
    UT_hash_handle hh; /* by the address of its stored build id */
};

struct namer {
    struct debug_search search;
    struct store store;
    struct named_module *modules;
};

struct namer *namer_open(const char *const *debug_dirs)
{
    struct namer *namer = XCNEW(struct namer);
    namer->search.dirs = debug_dirs;
    store_init(&namer->store);
    return namer;
}

void namer_close(struct namer *namer)
{
    if (!namer)
        return;
    for (struct named_module *named = namer->modules; named; named = named->hh.next)
        module_deinit(&named->module);
    HASH_CLEAR(hh, namer->modules);
    store_deinit(&namer->store);
    free(namer);
}

static struct module *module_of(struct namer *namer, const struct frame *frame)
{
    struct named_module *named;
    HASH_FIND_PTR(namer->modules, &frame->build_id, named);
    if (!named) {
        named = ARENA_NEW(&namer->store.arena, struct named_module);
        named->module = (struct module){.path = frame->module,
                                        .build_id = frame->build_id,
                                        .owner = owner_of_module(frame->module, !frame->library),
                                        .search = &namer->search,
                                        .store = &namer->store};
        HASH_ADD_PTR(namer->modules, module.build_id, named);
    }
    return &named->module;
}

static struct frame stored_copy(struct store *store, struct frame frame)
{
    frame.function = store_text(store, frame.function);
    frame.file = store_text(store, frame.file);
    frame.module = store_text(store, frame.module);
    frame.build_id = store_text(store, frame.build_id);
    return frame;
}

/* NULL unless the debug files say more than the frame does. */
static const struct stack *better_frames(struct namer *namer, const struct frame *frame)
{
    if (frame->file || frame->inlined || !frame->module || !frame->build_id || !frame->offset)
        return NULL;
    const struct stack *found = module_frames_at(module_of(namer, frame), frame->offset, false);
    return found->frames->file || (found->frames->function && !frame->function) ? found : NULL;
}

const struct stack *namer_rename(struct namer *namer, const struct stack *saved)
{
    static const UT_icd frame_icd = {.sz = sizeof(struct frame)};
    if (!saved || !saved->depth)
        return saved;
    UT_array frames;
    utarray_init(&frames, &frame_icd);
    bool holds_inlined = false;
    FOR_EACH(original, saved->frames, saved->depth) {
        struct frame kept = stored_copy(&namer->store, *original);
        const struct stack *better = holds_inlined ? NULL : better_frames(namer, &kept);
        for (size_t i = 0; i < (better ? better->depth : 1); i++) {
            struct frame frame = better ? better->frames[i] : kept;
            frame.guessed = kept.guessed;
            utarray_push_back(&frames, &frame);
        }
        holds_inlined = kept.inlined;
    }
    const struct stack *renamed =
        store_stack(&namer->store, (struct stack){utarray_front(&frames), utarray_len(&frames)});
    utarray_done(&frames);
    return renamed;
}
