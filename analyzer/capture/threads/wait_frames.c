#include "capture/threads/wait_frames.h"

#include "base/macros.h"

#include <string.h>

/* The first entry that a function's name contains counts. */
struct known_wait {
    const char *fragment;
    enum wait_kind kind;
};

static const struct known_wait C_WAITS[] = {
    {"pthread_mutex_", WAIT_LOCK},          {"pthread_rwlock_", WAIT_LOCK},
    {"lll_lock_wait", WAIT_LOCK},           {"pthread_cond_", WAIT_CONDVAR},
    {"pthread_barrier_wait", WAIT_BARRIER}, {"pthread_join", WAIT_JOIN},
    {"pthread_clockjoin", WAIT_JOIN},       {"pthread_timedjoin", WAIT_JOIN},
    {"sem_wait", WAIT_SEMAPHORE},           {"sem_timedwait", WAIT_SEMAPHORE},
    {"sem_clockwait", WAIT_SEMAPHORE},      {"g_mutex_lock", WAIT_LOCK},
    {"g_cond_wait", WAIT_CONDVAR},          {"g_task_run_in_thread_sync", WAIT_RESULT},
};

static const struct known_wait QUALIFIED_WAITS[] = {
    {"std::__atomic_futex_unsigned", WAIT_RESULT},
    {"std::__future_base::_State_baseV2::wait", WAIT_RESULT},
    {"__assoc_sub_state::wait", WAIT_RESULT},
    {"__assoc_sub_state::__sub_wait", WAIT_RESULT},
    {"__assoc_sub_state::copy", WAIT_RESULT},
    {"std::latch::", WAIT_BARRIER},
    {"std::__tree_barrier", WAIT_BARRIER},
    {"std::counting_semaphore", WAIT_SEMAPHORE},
    {"std::thread::join", WAIT_JOIN},

    {"QBasicMutex::lockInternal", WAIT_LOCK},
    {"QMutex::lock", WAIT_LOCK},
    {"QReadWriteLock::", WAIT_LOCK},
    {"QWaitCondition::wait", WAIT_CONDVAR},
    {"QSemaphore::", WAIT_SEMAPHORE},
    {"QFutureInterfaceBase::waitFor", WAIT_RESULT},
    {"QThreadPool::waitForDone", WAIT_ALL},
    {"QThreadPoolPrivate::waitForDone", WAIT_ALL},
    {"QThread::wait", WAIT_JOIN},

    {"boost::detail::shared_state_base::wait", WAIT_RESULT},
    {"boost::barrier::wait", WAIT_BARRIER},
    {"boost::latch::wait", WAIT_BARRIER},
    {"boost::thread::join", WAIT_JOIN},
    {"folly::futures::detail::wait", WAIT_RESULT},
    {"arrow::ConcreteFutureImpl::DoWait", WAIT_RESULT},
    {"arrow::FutureImpl::Wait", WAIT_RESULT},
    {"Poco::ActiveResult", WAIT_RESULT},
    {"::Notification::WaitForNotification", WAIT_RESULT},
    {"::BlockingCounter::Wait", WAIT_BARRIER},
    {"::Mutex::LockSlow", WAIT_LOCK},
    {"::CondVar::Wait", WAIT_CONDVAR},
    {"std::sys::sync::mutex::futex::Mutex::lock_contended", WAIT_LOCK},
    {"futex::Mutex>::lock_contended", WAIT_LOCK},
    {"futex_mutex::Mutex::lock_contended", WAIT_LOCK},

    /* Timed waits on something that nobody signals. */
    {"boost::this_thread::sleep", WAIT_SLEEP},
    {"Poco::Thread::trySleep", WAIT_SLEEP},
};

static enum wait_kind look_up(const char *function, const struct known_wait *table, size_t count)
{
    FOR_EACH(known, table, count)
        if (strstr(function, known->fragment))
            return known->kind;
    return WAIT_NONE;
}

static enum wait_kind kind_of(const char *function)
{
    /* Nearly every wait begins with glibc's own helpers, which say nothing. */
    if (!function || strncmp(function, "__futex_", strlen("__futex_")) == 0)
        return WAIT_NONE;
    return strchr(function, ':') ? look_up(function, QUALIFIED_WAITS, COUNT_OF(QUALIFIED_WAITS))
                                 : look_up(function, C_WAITS, COUNT_OF(C_WAITS));
}

static bool is_building_block(enum wait_kind kind)
{
    return kind == WAIT_FUTEX || kind == WAIT_CONDVAR || kind == WAIT_SEMAPHORE;
}

enum wait_kind frames_wait_kind(const struct stack *stack, enum wait_kind coarse)
{
    /* Further out than this, a wait is not the one in progress but one that helps by running tasks.
     */
    enum { MAX_UNKNOWN_CALLS = 4 };

    enum wait_kind kind = coarse;
    size_t unknown = 0;
    for (size_t i = 0; stack && i < stack->depth && is_building_block(kind); i++) {
        const struct frame *frame = &stack->frames[i];
        enum wait_kind named = kind_of(frame->function);
        if (named != WAIT_NONE) {
            kind = named;
            unknown = 0;
        } else if (!frame->library || (!frame->inlined && ++unknown > MAX_UNKNOWN_CALLS)) {
            break;
        }
    }
    return kind;
}
