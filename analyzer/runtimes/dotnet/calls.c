#include "runtimes/dotnet/calls.h"

#define THREADING "System.Threading."
#define TASK THREADING "Tasks.Task."

/* The JIT inlines small entry points, so each call is also known by what it calls. */
const struct blocking_call DOTNET_CALLS[] = {
    {THREADING "@(ExecutionContext.Run*|ThreadPoolWorkQueue.Dispatch)", WAIT_NONE, NULL},
    {TASK "WaitAll*", WAIT_ALL, "use await Task.WhenAll instead of Task.WaitAll"},
    {TASK "WaitAny*", WAIT_ANY, "use await Task.WhenAny instead of Task.WaitAny"},
    {THREADING "Tasks.@(Parallel|TaskReplicator).*", WAIT_ALL,
     "use await Parallel.ForEachAsync instead of a Parallel loop"},
    {TASK "@(get_Result|GetResultCore)", WAIT_RESULT, "use await instead of .Result"},
    {"System.Runtime.CompilerServices.*Awaiter.@(GetResult|HandleNonSuccess*|ValidateEnd)",
     WAIT_RESULT, "use await instead of .GetAwaiter().GetResult()"},
    {TASK "@(Wait|InternalWait*|SpinThenBlockingWait)", WAIT_RESULT,
     "use await instead of .Wait()"},
    {THREADING "Thread.Sleep*", WAIT_SLEEP, "use await Task.Delay instead of Thread.Sleep"},
    {THREADING "SpinWait.Spin*", WAIT_SLEEP, "await a TaskCompletionSource instead of spinning"},
    {THREADING "Thread.Join*", WAIT_JOIN, "await a task instead of joining a thread"},
    {THREADING "SemaphoreSlim.Wait*", WAIT_SEMAPHORE, "use await WaitAsync instead of Wait"},
    {THREADING "Barrier.SignalAndWait", WAIT_BARRIER,
     "use await Task.WhenAll for each phase instead of a Barrier"},
    {THREADING "CountdownEvent.Wait", WAIT_CONDVAR,
     "use await Task.WhenAll instead of a CountdownEvent"},
    {THREADING "@(Monitor.*Enter*|Lock.*Enter*|ReaderWriterLockSlim.*Enter*)", WAIT_LOCK,
     "use SemaphoreSlim.WaitAsync instead of a lock that is held across a wait"},
    {THREADING "@(ManualResetEventSlim.Wait|WaitHandle.Wait*|Monitor.Wait)", WAIT_CONDVAR,
     "await a TaskCompletionSource instead of waiting for an event"},
    {"System.Collections.Concurrent.BlockingCollection.*Add*", WAIT_ROOM,
     "use a Channel and await WriteAsync instead of a BlockingCollection"},
    {"System.Collections.Concurrent.BlockingCollection.*", WAIT_CONDVAR,
     "use a Channel and await ReadAsync instead of a BlockingCollection"},
    {"System.Net.Http.HttpClient.Send", WAIT_READ, "use await SendAsync instead of Send"},
    {"System.Net.Sockets.*", WAIT_READ, "await the socket's Async method instead"},
    {"System.Diagnostics.Process.WaitForExit*", WAIT_SYSTEM,
     "use await WaitForExitAsync instead of WaitForExit"},
    {0},
};
