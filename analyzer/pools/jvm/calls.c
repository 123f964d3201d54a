#include "pools/jvm/calls.h"

#define CONCURRENT "java.util.concurrent."

const struct blocking_call JAVA_CALLS[] = {
    {CONCURRENT "@(FutureTask.run*|ForkJoinTask.doExec|ThreadPoolExecutor.@(runWorker|getTask))",
     WAIT_NONE, NULL},
    {CONCURRENT "CompletableFuture.@(join|get)", WAIT_RESULT,
     "chain with thenCompose or thenApply instead of waiting, or give the subtask another "
     "executor"},
    {CONCURRENT "FutureTask.get", WAIT_RESULT,
     "chain CompletableFutures instead of calling get(), or give the subtask another executor"},
    {CONCURRENT "ForkJoinTask.@(get|join|invoke|quietlyJoin)", WAIT_RESULT,
     "fork and join only within one ForkJoinPool, or chain CompletableFutures"},
    {"*.invokeAll", WAIT_ALL,
     "use CompletableFuture.allOf instead of invokeAll, or give the subtasks another executor"},
    {"@(*.invokeAny|" CONCURRENT "ExecutorCompletionService.@(take|poll))", WAIT_ANY,
     "use CompletableFuture.anyOf instead of waiting, or give the subtasks another executor"},
    {"@(java.lang.Thread.sleep*|" CONCURRENT "TimeUnit.sleep)", WAIT_SLEEP,
     "schedule the rest of the task on a ScheduledExecutorService instead of sleeping"},
    {CONCURRENT "CountDownLatch.await", WAIT_CONDVAR,
     "continue from a CompletableFuture instead of awaiting the latch"},
    {CONCURRENT "@(CyclicBarrier.await|Phaser.*wait*|Exchanger.exchange)", WAIT_BARRIER,
     "give the executor a thread for every party, or split the task at the barrier"},
    {CONCURRENT "Semaphore.@(acquire|tryAcquire)*", WAIT_SEMAPHORE,
     "take the permit before submitting the task, not inside it"},
    {CONCURRENT "*@(Queue|Deque).@(put|offer|transfer)*", WAIT_ROOM,
     "do not wait for room in a queue that tasks of this executor must drain"},
    {CONCURRENT "*@(Queue|Deque).@(take|poll)*", WAIT_CONDVAR,
     "give long-lived consumers threads of their own, not an executor's"},
    {CONCURRENT "locks.*Lock.@(lock*|tryLock|readLock*|writeLock*)", WAIT_LOCK,
     "release the lock before its owner waits for anything else"},
    {"java.lang.Thread.join", WAIT_JOIN, "continue from a CompletableFuture instead of joining"},
    {"@(java.lang.Object.wait*|" CONCURRENT "locks.*ConditionObject.await*)", WAIT_CONDVAR,
     "continue from a CompletableFuture instead of waiting inside a task"},
    {CONCURRENT "locks.LockSupport.park*", WAIT_FUTEX, "do not park inside a task"},
    {0},
};
