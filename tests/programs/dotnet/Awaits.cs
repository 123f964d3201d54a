// Ways to await. Usage: Awaits SHAPE [fixed]
// A shape hangs, and its fixed twin keeps the same things busy for a while and then ends.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Channels;
using System.Threading.Tasks;

static class Awaits
{
    const int Size = 3, StepMs = 10, HoldMs = 1500, LongMs = 50000;
    static bool isFixed;
    static readonly List<object> kept = new();

    static readonly SemaphoreSlim pages = new(Size), links = new(Size);
    static readonly SemaphoreSlim cache = new(1, 1);
    static readonly CancellationTokenSource stopping = new();
    static Channel<int> jobs;

    // Runs enough callers of a job that some always wait. Collections leave stale copies of them.
    static Task Together(Func<Task> job, int count = 2 * Size)
    {
        long end = Environment.TickCount64 + HoldMs;
        async Task Call()
        {
            for (int turn = 0; !isFixed || Environment.TickCount64 < end; turn++)
                await job();
        }
        Task all = Task.WhenAll(Enumerable.Range(0, count).Select(_ => Call()).ToArray());
        GC.Collect(2, GCCollectionMode.Forced, true, true);
        return all;
    }

    static async Task Crawl(Func<Task> inside)
    {
        await pages.WaitAsync(stopping.Token);
        try
        {
            await Task.Delay(StepMs);
            await inside(); // awaits under its permit
        }
        finally { pages.Release(); }
    }

    static async Task FetchPage()
    {
        await pages.WaitAsync(); // wants a second permit
        pages.Release();
    }

    static async Task FetchLink()
    {
        await links.WaitAsync();
        links.Release();
    }

    static async Task FetchPageInTime()
    {
        if (await pages.WaitAsync(LongMs)) // would give up
            pages.Release();
    }

    static async Task Download() => await Task.Delay(isFixed ? StepMs : LongMs); // keeps its permit

    static async Task Load()
    {
        await cache.WaitAsync();
        cache.Release();
    }

    static void Refresh()
    {
        cache.Wait();
        try { (isFixed ? FetchLink() : Load()).Wait(); } // blocks under its permit
        finally { cache.Release(); }
    }

    // A lock as people write one, which `using` gives back.
    sealed class AsyncLock
    {
        readonly SemaphoreSlim gate = new(1, 1);

        public async Task<IDisposable> Enter()
        {
            await gate.WaitAsync();
            return new Exit(this);
        }

        sealed class Exit(AsyncLock owner) : IDisposable
        {
            public void Dispose() => owner.gate.Release();
        }
    }

    static readonly AsyncLock session = new(), journal = new();

    static async Task Log()
    {
        using (await (isFixed ? journal : session).Enter()) // enters again
            await Task.Delay(StepMs);
    }

    static async Task Reconnect()
    {
        using (await session.Enter())
        {
            await Task.Delay(StepMs);
            await Log();
        }
    }

    static async Task Work(Func<Task> handle)
    {
        await foreach (int job in jobs.Reader.ReadAllAsync(stopping.Token))
            await handle();
    }

    static async Task Spread()
    {
        await Task.Delay(StepMs);
        for (int i = 0; i < (isFixed ? 0 : 2); i++)
            await jobs.Writer.WriteAsync(i); // finds no room
    }

    static Task Serve(Channel<int> channel, int workers, Func<Task> handle)
    {
        jobs = channel;
        for (int i = 0; i < workers; i++)
            kept.Add(Work(handle));
        return Together(async () =>
        {
            await jobs.Writer.WriteAsync(0);
            await Task.Delay(10 * StepMs);
        });
    }

    // Unless fixed, it never finishes a body, so that a response keeps its connection.
    static HttpClient Connect()
    {
        var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        async Task Answer(TcpClient client)
        {
            var requests = new StreamReader(client.GetStream());
            var replies = new StreamWriter(client.GetStream()) { AutoFlush = true };
            while (await requests.ReadLineAsync() is string line)
                if (line == "")
                    replies.Write($"HTTP/1.1 200 OK\r\nContent-Length: {(isFixed ? 0 : 9)}\r\n\r\n");
        }
        Task.Run(async () =>
        {
            while (true)
                _ = Answer(await listener.AcceptTcpClientAsync());
        });
        return new HttpClient(new SocketsHttpHandler { MaxConnectionsPerServer = Size, UseProxy = false })
            { BaseAddress = new Uri($"http://{listener.LocalEndpoint}") };
    }

    const HttpCompletionOption Headers = HttpCompletionOption.ResponseHeadersRead;

    static async Task Mirror(HttpClient http)
    {
        using var index = await http.GetAsync("/index", Headers);
        await Task.Delay(10 * StepMs);
        using var page = await http.GetAsync("/page", Headers); // wants a second connection
    }

    static async Task Probe(HttpClient http)
    {
        var response = await http.GetAsync("/", Headers); // is never disposed of
        lock (kept)
            kept.Add(response);
    }

    // Waits that last, and hold up nobody.
    static async Task AtRest()
    {
        var signal = new SemaphoreSlim(0, 1);
        async Task OnSignal()
        {
            while (true)
            {
                await signal.WaitAsync();
                await Task.Delay(Timeout.Infinite);
            }
        }
        kept.AddRange(Enumerable.Range(0, Size).Select(_ => OnSignal()));
        signal.Release();
        jobs = Channel.CreateUnbounded<int>();
        kept.Add(Work(Download));
        await Task.Delay(HoldMs);
    }

    static Task LargeHeap()
    {
        kept.Add(GC.AllocateUninitializedArray<byte>(1 << 30));
        return Together(() => Crawl(FetchPage));
    }

    static void Main(string[] args)
    {
        isFixed = args is [_, "fixed"];
        Func<Task> fetch = isFixed ? FetchLink : FetchPage;
        HttpClient http = args[0].StartsWith("http") ? Connect() : null;
        var oneReader = new UnboundedChannelOptions { SingleReader = true };
        Task shape = args[0] switch
        {
            "semaphore" => Together(() => Crawl(fetch)),
            "when_all" => Together(() => Crawl(() => Task.WhenAll(fetch(), Task.Run(fetch)))),
            "timeout" => Together(() => Crawl(isFixed ? FetchLink : FetchPageInTime)),
            "slow_holders" => Together(() => Crawl(Download)),
            "sync_over_async" => Together(() => Task.Run(Refresh), 1),
            "own_lock" => Together(Reconnect),
            "full_channel" => Serve(Channel.CreateBounded<int>(Size), Size, Spread),
            "slow_readers" => Serve(Channel.CreateUnbounded<int>(), Size, Download),
            "slow_reader" => Serve(Channel.CreateUnbounded<int>(oneReader), 1, Download),
            "http_nested" => Together(() => Mirror(http)),
            "http_leak" => Together(() => Probe(http)),
            "crowd" => Together(() => Crawl(FetchPage), 100000),
            "large_heap" => LargeHeap(),
            _ => AtRest(),
        };
        Console.WriteLine("started");
        shape.Wait();
    }
}
