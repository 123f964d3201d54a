// dotnet run -- [--fixed] [--max=WORKERS]
//
// Run(n) moves to the pool, calls Run(n - 1) and waits for it. Each level holds a worker, so four
// workers hang at Run(7). With --max=16 the pool grows out of it.
using System;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

static class SyncOverAsync
{
    const int Workers = 4, Depth = 10;
    static bool isFixed;

    static void Log(string what, int n)
    {
        ThreadPool.GetAvailableThreads(out int available, out _);
        int thread = Environment.CurrentManagedThreadId;
        Console.WriteLine($"Run({n}) {what} on thread {thread}, {available} workers available");
    }

    static async Task Run(int n)
    {
        await Task.Yield();
        Log("starts", n);
        if (n > 0)
        {
            Task inner = Run(n - 1);
            if (isFixed)
                await inner;
            else
                inner.Wait(); // holds the worker
        }
        Log("ends", n);
    }

    static async Task Main(string[] args)
    {
        isFixed = args.Contains("--fixed");
        string max = args.FirstOrDefault(arg => arg.StartsWith("--max="));
        ThreadPool.SetMinThreads(Workers, 1);
        ThreadPool.SetMaxThreads(max == null ? Workers : int.Parse(max["--max=".Length..]), 1);
        await Run(Depth);
    }
}
