// Shapes SHAPE [WORKERS [MILLISECONDS]]: ways to starve the thread pool, and healthy look-alikes.
// Shapes that end do so after MILLISECONDS. With 0 workers the pool is not capped.
using System;
using System.Collections.Concurrent;
using System.Diagnostics;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;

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

    static async Task<int> Fetch()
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

    static void WaitForAll() => Task.WaitAll(Fetch(), Fetch(), Fetch());

    static void WaitForAny() => Console.WriteLine(Task.WaitAny(Fetch(), Fetch()));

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

    static void WaitUnderLock()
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
        "wait-all" => Fill(WaitForAll),
        "wait-any" => Fill(WaitForAny),
        "combined" => Fill(WaitForCombined),
        "semaphore" => Fill(WaitForPermit),
        "event" => Fill(WaitForEvent),
        "monitor" => Fill(WaitUnderMonitor),
        "lock" => Fill(WaitUnderLock),
        "retry" => Fill(WaitAgainAndAgain),
        "parallel" => Start(1, WaitInParallelLoop),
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
