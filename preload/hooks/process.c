#include "hooks/process.h"

#include "hooks/real.h"
#include "record/latch.h"
#include "record/slots.h"
#include "watcher/enrol.h"
#include "watcher/launch.h"
#include "watcher/modules.h"
#include "watcher/stderr.h"
#include "watcher/tree.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>

/* What pthread_atfork() calls. A child of a preloaded program may run on musl, which loads this
 * library too if it lacks nothing but weak symbols. There the hooks only pass calls on. */
extern int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                             void *module) __attribute__((weak));

/* The kernel keeps far more than this free below the first thread's stack. */
enum { MAIN_STACK_REACH = 4 << 20 };

enum phase { PHASE_LOADED, PHASE_ALONE, PHASE_ENROLLING, PHASE_WATCHED, PHASE_UNWATCHED };
static int phase;
static bool sandboxed;
static pid_t own_pid;

/* Other libraries' fork handlers run between ours, and in the child they must not find the parent's
 * slot. */
static THREAD_LOCAL struct {
    pid_t tid; /* 0 unless it is forking */
    struct slot *slot;
} forking;

static THREAD_LOCAL bool becomes_daemon;

static void before_fork(void)
{
    forking.tid = own_tid();
    forking.slot = self;
    self = NULL;
}

static void shut_down(void);

static void after_fork_in_parent(void)
{
    forking.tid = 0;
    self = self ?: forking.slot;
    if (becomes_daemon)
        shut_down();
}

static void after_fork_in_child(void)
{
    if (!forking.tid)
        return;
    forking.tid = 0;
    own_pid = own_tid();
    record_disown();
    slots_begin_alone(own_stack);
    if (!sandboxed)
        tree_name_ptracer();
    phase = PHASE_ALONE;
}

/* The command inherits the library too, when one `check` runs under another. */
static bool may_be_watched(void)
{
    return !getauxval(AT_SECURE) && !sandboxed &&
           strcmp(program_invocation_short_name, COMMAND_NAME) != 0;
}

__attribute__((constructor)) static void start_up(void)
{
    if (LOAD(phase) != PHASE_LOADED || !CLAIM(phase, PHASE_LOADED, PHASE_UNWATCHED))
        return;
    int saved_errno = errno;
    real_find_all();
    if (!__register_atfork) {
        dlerror(); /* of the functions that musl lacks */
    } else if (may_be_watched() && __register_atfork(before_fork, after_fork_in_parent,
                                                     after_fork_in_child, NULL) == 0) {
        own_pid = own_tid();
        tree_begin(own_pid);
        tree_name_ptracer();
        stderr_note();
        modules_begin();
        slots_begin_alone((struct stack_span){getauxval(AT_RANDOM), MAIN_STACK_REACH});
        STORE(phase, PHASE_ALONE);
    }
    errno = saved_errno;
}

/* The child of a vfork shares our variables, and has nothing of its own. */
static bool may_call_kernel(void)
{
    return own_pid && !sandboxed && SYSCALL(getpid) == own_pid;
}

static bool may_call_watcher(void)
{
    return LOAD(phase) == PHASE_WATCHED && may_call_kernel() && !tree_has_new_filter();
}

__attribute__((destructor)) static void shut_down(void)
{
    if (!sandboxed && latches_unread() && may_call_watcher())
        latches_await_idling();
    latches_publish_held();
    if (!sandboxed && (latches_unread() || launch_owns_watcher()) && may_call_watcher())
        enrol_announce_exit(latches_unread());
}

/* These skip destructors. */
EXPORT void _exit(int status)
{
    shut_down();
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status) __attribute__((alias("_exit"), nothrow, leaf));

/* Its parent exits within libc, right after the fork handlers. */
EXPORT int daemon(int keep_directory, int keep_streams)
{
    becomes_daemon = true;
    int result = REAL(daemon)(keep_directory, keep_streams);
    becomes_daemon = false;
    return result;
}

static void update_watcher(void)
{
    if (may_call_watcher())
        enrol_update();
}

void after_redirecting_stderr(void)
{
    int saved_errno = errno;
    if (may_call_kernel()) {
        stderr_note();
        update_watcher();
    }
    errno = saved_errno;
}

void after_squeezing(void)
{
    int saved_errno = errno;
    if (enrol_as_squeezed())
        update_watcher();
    errno = saved_errno;
}

bool begin_watching(void)
{
    /* An earlier constructor may make a thread. Before libc's own, there are no options to read. */
    if (environ)
        start_up();
    if (forking.tid && own_tid() != forking.tid)
        after_fork_in_child();
    if (LOAD(phase) == PHASE_ALONE && CLAIM(phase, PHASE_ALONE, PHASE_ENROLLING)) {
        int saved_errno = errno;
        sandboxed = sandboxed || tree_has_new_filter();
        bool watched = !sandboxed && slots_prepare() && enrol();
        if (watched)
            slots_move_in();
        STORE(phase, watched ? PHASE_WATCHED : PHASE_UNWATCHED);
        errno = saved_errno;
    }
    return LOAD(phase) == PHASE_WATCHED;
}

/* A server may never make a thread. Under a seccomp filter it may then never fork either, and even
 * the child that tries the filter could be its death. */
void after_accepting(void)
{
    if (LOAD(phase) == PHASE_ALONE && !tree_began_filtered() && may_call_kernel())
        begin_watching();
}

static bool must_enrol_now(void)
{
    return LOAD(phase) == PHASE_ALONE && may_call_kernel() && modules_make_threads();
}

void before_confinement(void)
{
    if (must_enrol_now()) {
        enrol_as_confined();
        begin_watching();
    }
}

void before_sandbox(void)
{
    if (must_enrol_now())
        begin_watching();
    if (!sandboxed)
        record_provide_all();
    sandboxed = sandboxed || !own_pid || SYSCALL(getpid) == own_pid;
}

/* GCC's ASan refuses to run unless it is the first library. A program's own options come first. */
const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
