#include "threads/pthreads.h"

#include "base/macros.h"
#include "threads/memory.h"

#include <string.h>

enum { MAX_DESCRIPTOR_SIZE = 4096, KEYS_PER_BLOCK = 32, KEY_BLOCKS = 2 };
_Static_assert(MAX_ROOTS == 1 + KEYS_PER_BLOCK * KEY_BLOCKS, "the argument, and every key");

static bool find_offset(struct look_context *look, const struct mapping *libc, const char *field,
                        uint32_t *offset)
{
    struct {
        uint32_t bits, count, offset;
    } description;
    uint64_t address = stacks_find_symbol(look->stacks, libc, field, NULL);
    if (!address || !target_read(look->target, address, &description, sizeof description))
        return false;
    *offset = description.offset;
    return true;
}

static size_t descriptor_size(const struct pthread_layout *layout)
{
    return MAX(MAX(layout->link, layout->tid), layout->start_routine) + 2 * sizeof(uint64_t);
}

bool pthreads_find_layout(struct look_context *look, struct pthread_layout *layout)
{
    const struct mapping *libc = target_find_mapping(look->target, "libc.so.6");
    uint32_t used, user;
    if (!libc || !find_offset(look, libc, "_thread_db_rtld_global__dl_stack_used", &used) ||
        !find_offset(look, libc, "_thread_db_rtld_global__dl_stack_user", &user) ||
        !find_offset(look, libc, "_thread_db_pthread_list", &layout->link) ||
        !find_offset(look, libc, "_thread_db_pthread_tid", &layout->tid) ||
        !find_offset(look, libc, "_thread_db_pthread_start_routine", &layout->start_routine) ||
        !find_offset(look, libc, "_thread_db_pthread_specific", &layout->specific))
        return false;
    uint64_t loader = memory_word(
        look->target, stacks_find_symbol(look->stacks, libc, "__nptl_rtld_global", NULL));
    layout->lists[0] = loader + user;
    layout->lists[1] = loader + used;
    return loader && descriptor_size(layout) <= MAX_DESCRIPTOR_SIZE;
}

void pthreads_walk(struct look_context *look, const struct pthread_layout *layout,
                   bool (*visit)(void *context, pid_t inner_tid, const struct pthread_birth *birth),
                   void *context)
{
    /* The lists change as they are read, and hold threads that have ended but not been joined. */
    enum { EXTRA_STEPS = 4096 };
    FOR_EACH(head, layout->lists, COUNT_OF(layout->lists)) {
        uint64_t link = memory_word(look->target, *head);
        size_t steps = 2 * look->snapshot->thread_count + EXTRA_STEPS;
        char bytes[MAX_DESCRIPTOR_SIZE];
        while (link != *head && steps-- &&
               target_read(look->target, link - layout->link, bytes, descriptor_size(layout))) {
            struct pthread_birth birth = {.self = link - layout->link};
            const char *start = bytes + layout->start_routine;
            pid_t tid;
            memcpy(&tid, bytes + layout->tid, sizeof tid);
            memcpy(&birth.routine, start, sizeof birth.routine);
            memcpy(&birth.argument, start + sizeof birth.routine, sizeof birth.argument);
            memcpy(&link, bytes + layout->link, sizeof link);
            if (!visit(context, tid, &birth))
                return;
        }
    }
}

size_t pthreads_roots(struct target *target, const struct pthread_layout *layout,
                      const struct pthread_birth *birth, uint64_t roots[static MAX_ROOTS])
{
    size_t count = 0;
    uint64_t blocks[KEY_BLOCKS];
    if (!birth->self || !target_read(target, birth->self + layout->specific, blocks, sizeof blocks))
        return 0;
    if (memory_may_be_pointer(birth->argument))
        roots[count++] = birth->argument;
    FOR_EACH(block, blocks, KEY_BLOCKS) {
        struct {
            uint64_t sequence, value;
        } keys[KEYS_PER_BLOCK];
        if (!*block || !target_read(target, *block, keys, sizeof keys))
            continue;
        FOR_EACH(key, keys, KEYS_PER_BLOCK)
            if (memory_may_be_pointer(key->value))
                roots[count++] = key->value;
    }
    return count;
}
