/* Go: the runtime's threads at every look, and its goroutines in a look that goes deep. */
#include "capture/threads/source.h"

#include "base/clock.h"
#include "capture/runtimes/go/look.h"

enum { MOST_THREADS = 10000 }; /* Go's own limit */

/* A thread that a C library has started stays that library's, even while it calls Go. */
static void claim_threads(struct go_program *go, struct snapshot *snapshot)
{
    FOR_EACH(list, go->thread_lists, go->thread_list_count) {
        uint64_t m = go_word(go, *list);
        for (int i = 0; m && i < MOST_THREADS; i++, m = go_get(go, m, M_NEXT)) {
            struct thread *thread = snapshot_thread(snapshot, (pid_t)go_get(go, m, M_TID));
            if (thread && !go_get(go, m, M_IS_EXTRA))
                thread->managed = thread->is_housekeeping = true;
        }
    }
}

static bool read_goroutines(struct go_program *go, struct snapshot *snapshot)
{
    struct go_look look = {go, .snapshot = snapshot};
    arena_init(&look.arena);
    look.now_ns = target_is_live(go->target) ? monotonic_us() * 1000 : INT64_MAX;
    /* If none is found, its lists may have been changing while they were learned. */
    if ((go->is_learned = go_read_goroutines(&look))) {
        go_read_timers(&look);
        go_add_pools(&look);
        go_add_resources(&look);
        go_add_needs(&look);
    }
    if (go->reads_left < 0)
        snapshot_add_doubt(snapshot, "it has too many goroutines and timers to read them all");
    id_table_clear(&look.traces, NULL);
    id_table_clear(&look.objects, NULL);
    arena_deinit(&look.arena);
    return go->is_learned;
}

static void look_at_go(void *state, struct look_context *look)
{
    struct go_program *go = state;
    go_refresh(go);
    if (!go_program_is_there(go))
        return;
    /* What is learned is kept, and the loader may not have relocated it yet. That is long done
     * when the runtime starts its monitor, the second thread. */
    bool is_readable = READS_GO && look->snapshot->thread_count > 1 && go_program_learn(go);
    claim_threads(go, look->snapshot);
    look->snapshot->has_unread_coroutines = is_readable && !look->goes_deep;
    if (!is_readable || (look->goes_deep && !read_goroutines(go, look->snapshot)))
        look->snapshot->unread_runtime = "Go";
}

const struct pool_source go_source = {go_program_open, look_at_go, .close = go_program_close};
