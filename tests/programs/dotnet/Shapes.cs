// Shapes SHAPE [WORKERS [MILLISECONDS]]: ways to starve the thread pool, and healthy look-alikes.
// Shapes that end do so after MILLISECONDS. With 0 workers the pool is not capped.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Linq.Expressions;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

// One thread that runs what is posted to it, as that of a user interface does.
sealed class Pump : SynchronizationContext
{
    readonly BlockingCollection<(SendOrPostCallback, object)> posted = new();

    public override void Post(SendOrPostCallback callback, object state) => posted.Add((callback, state));

    public void Run()
    {
        SetSynchronizationContext(this);
        foreach (var (callback, state) in posted.GetConsumingEnumerable())
            callback(state);
    }
}

sealed class Scheduler : TaskScheduler
{
    readonly Queue<Task> tasks = new();

    public Scheduler(int threads)
    {
        for (int i = 0; i < threads; i++)
            new Thread(Work) { Name = $"render-{i}", IsBackground = true }.Start();
    }

    void Work()
    {
        while (true)
        {
            Task task;
            lock (tasks)
            {
                while (!tasks.TryDequeue(out task))
                    Monitor.Wait(tasks);
            }
            TryExecuteTask(task);
        }
    }

    protected override void QueueTask(Task task)
    {
        lock (tasks)
        {
            tasks.Enqueue(task);
            Monitor.Pulse(tasks);
        }
    }

    protected override bool TryExecuteTaskInline(Task task, bool wasQueued) => false;

    protected override IEnumerable<Task> GetScheduledTasks() => [];
}

static class Rates
{
    public static readonly int Tax;

    static Rates() => Tax = Shapes.Fetch().Result; // in a static constructor
}

static class Shapes
{
    static int workers, duration;
    static Barrier allStarted;
    static readonly Stopwatch Clock = Stopwatch.StartNew();
    static readonly object Ledger = new();
#if NET9_0_OR_GREATER
    static readonly Lock Journal = new();
#else
    static readonly object Journal = new();
#endif
    static readonly ManualResetEventSlim Gate = new();

    static bool TimeIsLeft => Clock.ElapsedMilliseconds < duration;

    static Task[] Start(int count, Action job) =>
        Enumerable.Range(0, count).Select(_ => Task.Run(job)).ToArray();

    static Task[] Fill(Action job) => Start(workers, () => { allStarted.SignalAndWait(); job(); });

    static Task[] Overfill(Action job) => [.. Fill(job), .. Start(5, () => { })];

    public static async Task<int> Fetch()
    {
        await Task.Yield();
        return 1;
    }

    static async Task<int> FetchLater()
    {
        await Task.Delay(20);
        return await Fetch();
    }

    static async Task Descend(int depth)
    {
        await Task.Yield();
        if (depth > 0 && (workers > 0 || TimeIsLeft))
            Descend(depth - 1).Wait(); // in an async method
    }

    static void ReadResult()
    {
        int Local()
        {
            return Fetch().Result + 1; // in a local function
        }
        Console.WriteLine(Local());
    }

    static void CallGetResult() => Console.WriteLine(FetchLater().GetAwaiter().GetResult());

    static void FetchAll() => Task.WaitAll(Fetch(), Fetch(), Fetch());

    static void FetchFirst() => Console.WriteLine(Task.WaitAny(Fetch(), Fetch()));

    static void WaitForCombined() => Task.WhenAll(Fetch(), Fetch()).ContinueWith(_ => { }).Wait();

    static void WaitForPermit()
    {
        using var permit = new SemaphoreSlim(0);
        ThreadPool.QueueUserWorkItem(_ => permit.Release());
        permit.Wait();
    }

    static void WaitForEvent()
    {
        using var done = new ManualResetEvent(false);
        ThreadPool.QueueUserWorkItem(_ => done.Set());
        done.WaitOne();
    }

    static void WaitUnderMonitor()
    {
        lock (Ledger)
            Fetch().Wait();
    }

    static void WaitInJournal()
    {
        lock (Journal)
            Fetch().Wait();
    }

    static void WaitAgainAndAgain()
    {
        Task fetch = Fetch();
        while (!fetch.Wait(100))
        {
        }
    }

    static void WaitInParallelLoop() => Parallel.For(0, 64, _ => FetchLater().Wait());

    static Task[] OnThreads(params Action[] jobs) =>
        jobs.Select(job => Task.Factory.StartNew(job, TaskCreationOptions.LongRunning)).ToArray();

    static void WaitOnContext()
    {
        var pump = new Pump();
        pump.Post(_ => Console.WriteLine(Fetch().Result), null); // on the context
        pump.Run();
    }

    static Task[] OnScheduler(Action<TaskFactory> job)
    {
        var factory = new TaskFactory(new Scheduler(workers));
        return Enumerable.Range(0, workers).Select(_ => factory.StartNew(() => job(factory))).ToArray();
    }

    // Deeper than the runtime's sampler goes.
    static int WaitDeepDown(TaskFactory factory, int depth)
    {
        if (depth > 0)
            return WaitDeepDown(factory, depth - 1) + 1;
        allStarted.SignalAndWait();
        return factory.StartNew(() => 1).Result;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static int InlinedHandler() => InlinedQuery() + 1;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static int InlinedQuery()
    {
        return Fetch().Result; // has no frame of its own
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization | MethodImplOptions.NoInlining)]
    static void CallInlined() => Console.WriteLine(InlinedHandler());

    // As ASP.NET calls a handler.
    static Action CompileCall() =>
        Expression.Lambda<Action>(Expression.Call(typeof(Shapes).GetMethod(nameof(InlinedHandler)))).Compile();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void ReadTax() => Console.WriteLine(Rates.Tax);

    static readonly ReaderWriterLockSlim Prices = new();

    static void ReloadOrRead()
    {
        bool writes = Prices.TryEnterWriteLock(0);
        allStarted.SignalAndWait();
        if (writes)
            Fetch().Wait(); // under the writer's lock
        else
            Prices.EnterReadLock();
    }

    static void Transfer(object from, object to)
    {
        lock (from)
        {
            allStarted.SignalAndWait();
            lock (to)
                Console.WriteLine("moved");
        }
    }

    static Task[] LockBothWays(object first, object second) =>
        OnThreads(() => Transfer(first, second), () => Transfer(second, first));

    static Task[] TakeTwoPermits(SemaphoreSlim permits) => OnThreads(Enumerable.Repeat(() =>
    {
        permits.Wait();
        allStarted.SignalAndWait();
        permits.Wait(); // wants a second permit
        permits.Release(2);
    }, workers).ToArray());

    static Task[] MixWaits(SemaphoreSlim permits)
    {
        _ = permits.WaitAsync();
        return Overfill(() => permits.Wait()); // behind an async waiter
    }

    static Task[] FlushNowAndThen(ConcurrentQueue<string> events)
    {
        events.Enqueue("started");
        return OnThreads(() =>
        {
            for (; TimeIsLeft; Gate.Wait(duration))
                while (events.TryDequeue(out _))
                {
                }
        }, () => { Thread.Sleep(100); events.Enqueue("later"); });
    }

    static void WaitForTimer() => Task.Run(async () => await Task.Delay(duration)).Wait();

    static void SleepBetweenSteps()
    {
        for (int step = 0; step < duration / 50; step++)
            Thread.Sleep(50);
    }

    static void Nap()
    {
        Thread.Sleep(duration); // holds the worker
        Thread.Yield();
    }

    static void Poll()
    {
        while (TimeIsLeft)
            Thread.Sleep(10);
    }

    static void WaitForGate() => Gate.Wait();

    static async Task<int> FetchFromThread()
    {
        var answer = new TaskCompletionSource<int>();
        new Thread(() => { Thread.Sleep(duration); answer.SetResult(1); }).Start();
        return await answer.Task;
    }

    static void WaitForThread() => FetchFromThread().Wait();

    static void WaitForRace() =>
        Task.WaitAny(Fetch(), Task.Factory.StartNew(Nap, TaskCreationOptions.LongRunning));

    // The peer sends a byte after each pause, and hangs up when the time is over.
    static void Receive(int pause)
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        using var client = new TcpClient();
        client.Connect((IPEndPoint)listener.LocalEndpoint);
        Socket peer = listener.AcceptSocket();
        listener.Stop();
        new Thread(() =>
        {
            for (; TimeIsLeft; peer.Send([1]))
                Thread.Sleep(pause);
            peer.Close();
        }).Start();
        while (client.GetStream().ReadByte() >= 0)
        {
        }
    }

    static void WaitForQuickThreads()
    {
        while (TimeIsLeft)
            Task.Factory.StartNew(() => Thread.Sleep(10), TaskCreationOptions.LongRunning).Wait(30_000);
    }

    static void Crunch()
    {
        while (TimeIsLeft)
        {
        }
    }

    static void Fork(int depth)
    {
        if (depth == 0)
            Thread.Sleep(1);
        else
            Parallel.Invoke(() => Fork(depth - 1), () => Fork(depth - 1));
    }

    static Task[] Consume()
    {
        var inbox = new BlockingCollection<int>();
        Task[] consumers = Fill(() => inbox.Take());
        Thread.Sleep(duration);
        for (int i = 0; i < workers; i++)
            inbox.Add(i);
        return consumers;
    }

    static Task[] Then(Task[] tasks, Action release)
    {
        Thread.Sleep(duration);
        release();
        return tasks;
    }

    static Task[] Run(string shape) => shape switch
    {
        // Deadlocks, and with no cap starvation.
        "wait" => [Descend(workers > 0 ? workers + 6 : 1000)],
        "result" => Fill(ReadResult),
        "get-result" => Fill(CallGetResult),
        "wait-all" => Fill(FetchAll),
        "wait-any" => Fill(FetchFirst),
        "combined" => Fill(WaitForCombined),
        "semaphore" => Fill(WaitForPermit),
        "event" => Fill(WaitForEvent),
        "monitor" => Fill(WaitUnderMonitor),
        "lock" => Fill(WaitInJournal),
        "retry" => Fill(WaitAgainAndAgain),
        "parallel" => Start(1, WaitInParallelLoop),
        "context" => OnThreads(WaitOnContext),
        "scheduler" => OnScheduler(factory => WaitDeepDown(factory, 300)),
        "inlined" => Fill(CallInlined),
        "compiled" => Fill(CompileCall()),
        "static-constructor" => Fill(ReadTax),
        "writer" => Start(workers, ReloadOrRead),
        "mixed-waits" => MixWaits(new(0, 1)),
        "lock-cycle" => LockBothWays(new(), new()),
        "second-permit" => TakeTwoPermits(new(workers, workers)),
        // A hazard.
        "spare-worker" => Then(Start(1, WaitForTimer), () => Thread.Sleep(Timeout.Infinite)),
        // Starvation.
        "sleep" => Overfill(Nap),
        "poll" => Overfill(Poll),
        "gate" => Then(Overfill(WaitForGate), Gate.Set),
        "thread" => Overfill(WaitForThread),
        "race" => Fill(WaitForRace),
        "socket" => Overfill(() => Receive(duration)),
        // Healthy.
        "idle" => Then(Fill(() => { }), () => { }),
        "busy" => Start(3 * workers, Crunch),
        "naps" => Start(workers * duration / 20, () => Thread.Sleep(20)),
        "batches" => [.. Fill(() => { }), .. FlushNowAndThen(new())],
        "steps" => Overfill(SleepBetweenSteps),
        "idle-scheduler" => Then(OnScheduler(_ => { }), () => { }),
        "no-backlog" => Fill(Nap),
        "download" => Overfill(() => Receive(20)),
        "quick-results" => Overfill(WaitForQuickThreads),
        "consumers" => Consume(),
        "fork" => Start(2, () => { while (TimeIsLeft) Fork(6); }),
        _ => throw new ArgumentException($"unknown shape {shape}"),
    };

    static void Main(string[] args)
    {
        workers = args.Length > 1 ? int.Parse(args[1]) : 4;
        duration = args.Length > 2 ? int.Parse(args[2]) : 4500;
        allStarted = new Barrier(workers, _ => Console.WriteLine("started"));
        if (workers > 0 && !(ThreadPool.SetMinThreads(workers, 1) && ThreadPool.SetMaxThreads(workers, 1)))
            throw new InvalidOperationException("cannot cap the pool");

        Task[] tasks = Run(args[0]);
        // A thread that keeps waking up must not hide a deadlock.
        while (Environment.GetEnvironmentVariable("HEARTBEAT") != null)
            Thread.Sleep(100);
        Task.WaitAll(tasks);
        Console.WriteLine("done");
    }
}
