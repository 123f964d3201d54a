/* Follows waits to the threads that can end them. */
#include "base/macros.h"
#include "pools/native/glibc.h"
#include "pools/native/native.h"
#include "pools/native/sockets.h"

static void follow_to_thread(struct scene *scene, struct thread *waiter)
{
    struct wait *wait = &waiter->wait;
    bool unsorted = wait->kind == WAIT_FUTEX;
    struct thread *other = NULL;
    if ((unsorted || wait->kind == WAIT_LOCK) && (other = glibc_lock_owner(scene, waiter)))
        wait->kind = WAIT_LOCK;
    else if ((unsorted || wait->kind == WAIT_JOIN) && (other = glibc_join_target(scene, waiter)))
        wait->kind = WAIT_JOIN;
    if (other)
        wait->need = need_thread(scene->snapshot, other, NULL);
}

void native_follow_waits(struct scene *scene)
{
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count)
        if (!thread->wait.need && thread->activity != ACTIVITY_IDLE)
            follow_to_thread(scene, thread);
    sockets_follow(scene);
}
