#include "capture/runtimes/dotnet/calls.h"

#define THREADING "System.Threading."
#define TASK THREADING "Tasks.Task."

/* The JIT inlines small entry points, so each call is also known by what it calls. */
const struct blocking_call DOTNET_CALLS[] = {
    {THREADING "@(ExecutionContext.Run*|ThreadPoolWorkQueue.Dispatch)", WAIT_NONE, .advice = NULL},
    {THREADING "PortableThreadPool.WorkerThread.WorkerThreadStart", WAIT_SEMAPHORE, .advice = NULL,
     .awaits_work = true},
    {TASK "WaitAll*", WAIT_ALL, .advice = "use await Task.WhenAll instead of Task.WaitAll"},
    {TASK "WaitAny*", WAIT_ANY, .advice = "use await Task.WhenAny instead of Task.WaitAny"},
    {THREADING "Tasks.@(Parallel|TaskReplicator).*", WAIT_ALL,
     .advice = "use await Parallel.ForEachAsync instead of a Parallel loop"},
    {TASK "@(get_Result|GetResultCore)", WAIT_RESULT, .advice = "use await instead of .Result"},
    {"*Awaiter.@(GetResult|HandleNonSuccess*|ValidateEnd)", WAIT_RESULT,
     .advice = "use await instead of .GetAwaiter().GetResult()"},
    {TASK "@(Wait|InternalWait*|SpinThenBlockingWait)", WAIT_RESULT,
     .advice = "use await instead of .Wait()"},
    {THREADING "Thread.Sleep*", WAIT_SLEEP,
     .advice = "use await Task.Delay instead of Thread.Sleep"},
    {THREADING "SpinWait.Spin*", WAIT_SLEEP,
     .advice = "await a TaskCompletionSource instead of spinning"},
    {THREADING "Thread.Join*", WAIT_JOIN, .advice = "await a task instead of joining a thread"},
    {THREADING "SemaphoreSlim.Wait*", WAIT_SEMAPHORE,
     .advice = "use await WaitAsync instead of Wait"},
    {THREADING "Barrier.SignalAndWait", WAIT_BARRIER,
     .advice = "use await Task.WhenAll for each phase instead of a Barrier"},
    {THREADING "CountdownEvent.Wait", WAIT_CONDVAR,
     .advice = "use await Task.WhenAll instead of a CountdownEvent"},
    {THREADING "@(Monitor.*Enter*|Lock.*Enter*|ReaderWriterLockSlim.*Enter*)", WAIT_LOCK,
     .advice = "use SemaphoreSlim.WaitAsync instead of a lock that is held across a wait"},
    {"System.Runtime.CompilerServices.@(InitHelpers|StaticsHelpers).*", WAIT_LOCK,
     .advice = "wait for other threads in a method, not in a static constructor"},
    {THREADING "Monitor.Wait", WAIT_CONDVAR,
     .advice = "await a TaskCompletionSource instead of waiting for a pulse", .awaits_work = true},
    {THREADING "@(ManualResetEventSlim.Wait|WaitHandle.Wait*)", WAIT_CONDVAR,
     .advice = "await a TaskCompletionSource instead of waiting for an event"},
    {"System.Collections.Concurrent.BlockingCollection.*Add*", WAIT_ROOM,
     .advice = "use a Channel and await WriteAsync instead of a BlockingCollection"},
    {"System.Collections.Concurrent.BlockingCollection.*", WAIT_CONDVAR,
     .advice = "use a Channel and await ReadAsync instead of a BlockingCollection",
     .awaits_work = true},
    {"System.Net.Http.HttpClient.Send", WAIT_READ, .advice = "use await SendAsync instead of Send"},
    {"System.Net.Sockets.*", WAIT_READ, .advice = "await the socket's Async method instead"},
    {"System.Diagnostics.Process.WaitForExit*", WAIT_SYSTEM,
     .advice = "use await WaitForExitAsync instead of WaitForExit"},
    {0},
};

enum wait_kind dotnet_call_kind(const char *function)
{
    const struct blocking_call *call = DOTNET_CALLS;
    while (call->pattern && !matches(function, call->pattern))
        call++;
    return call->kind;
}
