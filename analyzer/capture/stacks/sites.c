#include "capture/stacks/sites.h"

#include "base/macros.h"

static const struct frame unknown_frame = {.library = true};
static const struct stack unknown_frames = {&unknown_frame, 1};

void sites_init(struct sites *sites, struct debug_search search, struct store *store)
{
    *sites = (struct sites){.layout = {.search = search, .store = store}};
    sites->unwinder = unwinder_open();
    arena_init(&sites->arena);
}

static void forget(struct sites *sites)
{
    HASH_CLEAR(hh, sites->by_address);
    HASH_CLEAR(hh, sites->tail_calls);
    sites->pattern_bytes = 0;
    arena_deinit(&sites->arena);
}

void sites_deinit(struct sites *sites)
{
    forget(sites);
    unwinder_close(sites->unwinder);
    layout_deinit(&sites->layout);
}

bool sites_update(struct sites *sites, bool reread)
{
    target_memory_map(sites->layout.search.target, reread);
    if (!layout_update(&sites->layout))
        return false;
    forget(sites);
    arena_init(&sites->arena);
    unwinder_forget(sites->unwinder);
    return true;
}

static struct loaded_module *module_with_code_at(struct sites *sites, uint64_t address,
                                                 bool *is_code)
{
    const struct memory_map *map = target_memory_map(sites->layout.search.target, false);
    const struct mapping *mapping = memory_map_find(map, address);
    *is_code = mapping && mapping->executable;
    return *is_code ? layout_module_at(&sites->layout, address) : NULL;
}

/* An imported address is taken on trust where there are no unwind rules to vouch for it. */
static bool starts_function(struct sites *sites, uint64_t address, const struct loaded_module *from)
{
    bool is_code;
    const struct loaded_module *loaded = module_with_code_at(sites, address, &is_code);
    if (!loaded)
        return false;
    uint64_t start = unwinder_function_at(sites->unwinder, loaded, address).start;
    return start == address || (!start && loaded != from);
}

/* Only the loader's slots count: any other pointer may have changed since the call. */
static uint64_t read_slot(struct sites *sites, const struct loaded_module *from, uint64_t slot)
{
    const char *name = binary_import_at(&from->module.binary, from->bias, slot - from->bias);
    uint64_t value;
    if (!name)
        return 0;
    if (target_read(sites->layout.search.target, slot, &value, sizeof value))
        return value;
    return layout_find_export(&sites->layout, name, true);
}

uint64_t sites_follow(struct sites *sites, const struct loaded_module *from, struct branch branch)
{
    struct code code = loaded_bytes_at(from, branch.operand);
    if (branch.kind == BRANCH_NONE || !code.size)
        return 0;
    uint64_t slot = branch.kind == BRANCH_SLOT ? branch.operand : decode_stub(code);
    uint64_t destination = slot ? read_slot(sites, from, slot) : branch.operand;
    return starts_function(sites, destination, from) ? destination : 0;
}

/* A call through one of the loader's slots is as good as a direct one. Any other slot is a variable
 * of the program's, as a rule: the loader's own are read-only once it has filled them in. */
static bool is_variable(struct sites *sites, const struct loaded_module *from, uint64_t slot)
{
    const struct mapping *mapping =
        memory_map_find(target_memory_map(sites->layout.search.target, false), slot);
    return mapping && !mapping->read_only &&
           !binary_import_at(&from->module.binary, from->bias, slot - from->bias);
}

static void decode_call(struct sites *sites, struct site *site)
{
    uint64_t next = site->address + 1;
    struct code before = loaded_bytes_at(site->loaded, next - LONGEST_CALL);
    before.size = before.size < LONGEST_CALL ? 0 : LONGEST_CALL;
    struct branch call = decode_fixed_call(before);
    site->callee = sites_follow(sites, site->loaded, call);
    bool computed = !site->callee && ends_in_computed_call(before);
    site->ends_call =
        site->callee || computed || (call.kind && loaded_bytes_at(site->loaded, call.operand).size);
    site->is_computed =
        computed && (call.kind != BRANCH_SLOT || is_variable(sites, site->loaded, call.operand));
    site->returns_signal = is_signal_return(loaded_bytes_at(site->loaded, next));
    if (site->returns_signal && SIGNAL_REGISTERS_AT) /* which does for unwind rules */
        site->function = (struct function_bounds){site->address, next};
}

struct site *sites_at(struct sites *sites, uint64_t address)
{
    static struct site generated_code = {.ends_call = true, .frames = &unknown_frames};
    struct site *site;
    HASH_FIND(hh, sites->by_address, &address, sizeof address, site);
    if (site)
        return site;
    bool is_code;
    struct loaded_module *loaded = module_with_code_at(sites, address, &is_code);
    if (!loaded)
        return is_code ? &generated_code : NULL;
    site = ARENA_NEW(&sites->arena, struct site);
    site->address = address;
    site->loaded = loaded;
    site->function = unwinder_function_at(sites->unwinder, loaded, address);
    decode_call(sites, site);
    HASH_ADD(hh, sites->by_address, address, sizeof address, site);
    return site;
}

/* Compilers write unwind rules for a program's own code, and musl is built without. */
static bool is_in_static_musl(const struct site *site)
{
    const struct loaded_module *loaded = site->loaded;
    return !site->function.start && loaded->rules.entries.size && loaded->is_program &&
           !binary_segment(&loaded->module.binary, PT_INTERP);
}

const struct stack *site_frames(struct site *site)
{
    struct loaded_module *loaded = site->loaded;
    if (!site->frames)
        site->frames = module_frames_at(&loaded->module, site->address - loaded->bias,
                                        is_in_static_musl(site));
    return site->frames;
}

const char *site_function(struct site *site)
{
    const struct stack *named = site_frames(site);
    return named->frames[named->depth - 1].function;
}

bool site_is_hook(const struct site *site)
{
    return site && site->loaded && site->loaded->module.owner == OWNER_HOOKS;
}

struct code site_code(const struct site *site)
{
    struct code code = loaded_bytes_at(site->loaded, site->function.start);
    code.size = MIN(code.size, site->function.end - site->function.start);
    return code;
}

struct frame_shape site_shape(struct site *site)
{
    if (!site->has_shape)
        site->shape = decode_frame_shape(site_code(site));
    site->has_shape = true;
    return site->shape;
}

const struct epilogue *site_epilogue(struct sites *sites, struct site *site, bool in_call)
{
    if (site->sought_epilogue)
        return site->epilogue;
    site->sought_epilogue = true;
    const struct loaded_module *loaded = site->loaded;
    const Elf64_Phdr *segment =
        binary_segment_at(&loaded->module.binary, site->address - loaded->bias);
    struct epilogue *epilogue = ARENA_NEW(&sites->arena, struct epilogue);
    if (segment && decode_epilogue(loaded_bytes_at(loaded, loaded->bias + segment->p_vaddr),
                                   site->address, in_call, epilogue))
        site->epilogue = epilogue;
    return site->epilogue;
}
