// Shapes SHAPE [WORKERS [MILLISECONDS]]: ways to starve an executor, and healthy look-alikes.
// Shapes that end do so after MILLISECONDS.
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.IntStream;

public class Shapes {
    interface Job {
        void run() throws Exception;
    }

    static int workers, duration;
    static long deadline;
    static ExecutorService pool, other;
    static final List<Future<?>> started = new ArrayList<>();
    static final Object LEDGER = new Object();
    static final ReentrantLock JOURNAL = new ReentrantLock();
    static final CountDownLatch GATE = new CountDownLatch(1);

    static boolean timeIsLeft() {
        return System.nanoTime() - deadline < 0;
    }

    static Callable<Object> task(Job job) {
        return () -> {
            job.run();
            return null;
        };
    }

    static void start(int count, Job job) {
        for (int i = 0; i < count; i++) started.add(pool.submit(task(job)));
    }

    static void fill(Job job) {
        CyclicBarrier all = new CyclicBarrier(workers, () -> System.out.println("started"));
        start(workers, () -> {
            all.await();
            job.run();
        });
    }

    static void overfill(Job job) {
        fill(job);
        start(5, () -> {});
    }

    static ThreadFactory named(String prefix) {
        AtomicInteger count = new AtomicInteger();
        return worker -> new Thread(() -> worker.run(), prefix + count.incrementAndGet());
    }

    static void getOwn() throws Exception {
        pool.submit(() -> 1).get(); // holds the worker
    }

    static void getOther() throws Exception {
        other.submit(task(Shapes::getOwn)).get();
    }

    static void joinChain() {
        CompletableFuture<Integer> price = CompletableFuture.supplyAsync(() -> 1, pool);
        CompletableFuture.allOf(price.thenApply(n -> n + 1), CompletableFuture.runAsync(() -> {}, pool))
            .join();
    }

    static void invokeAll() throws Exception {
        pool.invokeAll(Collections.nCopies(3, () -> 1));
    }

    static void descend(int depth) throws Exception {
        if (depth > 0) pool.submit(task(() -> descend(depth - 1))).get();
    }

    static void awaitLatch() throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        pool.execute(done::countDown);
        done.await();
    }

    static class Wrapper implements Runnable {
        final Runnable actual;

        Wrapper(Runnable actual) { this.actual = actual; }
        public void run() { actual.run(); }
    }

    static void awaitWrappedLatch() throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        pool.execute(new Wrapper(new Wrapper(new Wrapper(new Wrapper(done::countDown)))));
        done.await();
    }

    static void getUnderMonitor() throws Exception {
        synchronized (LEDGER) {
            getOwn();
        }
    }

    static void getUnderLock() throws Exception {
        JOURNAL.lock();
        getOwn();
    }

    static void retryLock() throws Exception {
        while (!JOURNAL.tryLock()) Thread.sleep(10);
        getOwn();
    }

    static void pollFuture() throws Exception {
        Future<?> result = pool.submit(() -> 1);
        while (!result.isDone()) Thread.sleep(10);
    }

    static void getScheduled() throws Exception {
        ((ScheduledExecutorService) pool).schedule(() -> 1, 50, TimeUnit.MILLISECONDS).get();
    }

    static void nap() throws Exception {
        Thread.sleep(duration); // sleeps on the worker
    }

    static void poll() throws Exception {
        while (timeIsLeft()) Thread.sleep(10);
    }

    static void awaitGate() throws Exception {
        GATE.await();
    }

    static void getNapper() throws Exception {
        other.submit(task(Shapes::nap)).get();
    }

    static void getBriefly() throws Exception {
        try {
            pool.submit(() -> 1).get(duration, TimeUnit.MILLISECONDS);
        } catch (TimeoutException expected) {
            return;
        }
    }

    static void joinRace() {
        Future<?> napper = other.submit(task(Shapes::nap));
        CompletableFuture<Object> late = new CompletableFuture<>();
        other.submit(() -> late.complete(napper.get()));
        CompletableFuture.anyOf(CompletableFuture.supplyAsync(() -> 1, pool), late).join();
    }

    // The peer sends a byte after each pause, and hangs up when the time is over.
    static void receive(int pause) throws Exception {
        try (Socket client = new Socket()) {
            Socket peer;
            try (ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
                client.connect(listener.getLocalSocketAddress());
                peer = listener.accept();
            }
            other.submit(task(() -> {
                for (; timeIsLeft(); peer.getOutputStream().write(1)) Thread.sleep(pause);
                peer.close();
            }));
            while (client.getInputStream().read() >= 0) {}
        }
    }

    static void request(InetSocketAddress server) throws Exception {
        try (Socket client = new Socket(server.getAddress(), server.getPort())) {
            client.getOutputStream().write("GET / HTTP/1.0\r\n\r\n".getBytes());
            client.getInputStream().read();
        }
    }

    static void serveBySelf() throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.setExecutor(pool);
        server.createContext("/", exchange -> {
            try {
                request(server.getAddress());
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        });
        server.start();
        request(server.getAddress());
    }

    static void consumeSteadily() throws Exception {
        BlockingQueue<Integer> inbox = new LinkedBlockingQueue<>();
        overfill(() -> { while (timeIsLeft()) inbox.poll(500, TimeUnit.MILLISECONDS); });
        for (; timeIsLeft(); Thread.sleep(20)) inbox.add(1);
        inbox.addAll(Collections.nCopies(workers, 1));
    }

    static void getQuickly() throws Exception {
        while (timeIsLeft()) other.submit(task(() -> Thread.sleep(10))).get(30, TimeUnit.SECONDS);
    }

    static void cancelBacklog() {
        fill(Shapes::nap);
        for (int i = 0; i < 5; i++) pool.submit(() -> 1).cancel(false);
    }

    static void lockInTurn(Object first, Object second, CyclicBarrier both) throws Exception {
        synchronized (first) {
            both.await();
            synchronized (second) {
                System.out.println("never");
            }
        }
    }

    static void crossLocks() throws Exception {
        CyclicBarrier both = new CyclicBarrier(2);
        new Thread(new FutureTask<>(task(() -> lockInTurn(LEDGER, GATE, both)))).start();
        lockInTurn(GATE, LEDGER, both);
    }

    static void fork(int depth) throws Exception {
        if (depth == 0) {
            Thread.sleep(2);
            return;
        }
        ForkJoinTask<?> half = ForkJoinTask.adapt(task(() -> fork(depth - 1))).fork();
        fork(depth - 1);
        half.join();
    }

    // Enough calls for the compilers to inline and compile the way to the wait.
    static void getWhenHot() throws Exception {
        for (int round = 0; ; round++) getIf(round > 2_000_000 && !timeToWarmUp());
    }

    static boolean timeToWarmUp() {
        return java.lang.management.ManagementFactory.getRuntimeMXBean().getUptime() < 1000;
    }

    static void getIf(boolean now) throws Exception {
        if (now) getOwn();
    }

    static void getBelow(int depth) throws Exception {
        if (depth > 0) getBelow(depth - 1);
        else getOwn();
    }

    static class Catalog {
        static final int SIZE;

        static {
            try {
                SIZE = pool.submit(Shapes::readCatalog).get();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }
    }

    static int readCatalog() {
        return Catalog.SIZE;
    }

    static void getSlowly() throws Exception {
        pool.submit(task(() -> Thread.sleep(700))).get();
    }

    static void giveUp() throws Exception {
        try {
            new CompletableFuture<Object>().get(900, TimeUnit.MILLISECONDS);
        } catch (TimeoutException expected) {
            return;
        }
    }

    static void step() throws Exception {
        for (int done = 0; timeIsLeft(); done++) Thread.sleep(20);
    }

    static abstract class PlainExecutor extends AbstractExecutorService {
        public void shutdown() {}
        public List<Runnable> shutdownNow() { return Collections.emptyList(); }
        public boolean isShutdown() { return false; }
        public boolean isTerminated() { return false; }
        public boolean awaitTermination(long time, TimeUnit unit) { return false; }
    }

    static class OwnWorkers extends PlainExecutor {
        final BlockingQueue<Runnable> finished = new LinkedBlockingQueue<>();
        final BlockingQueue<Runnable> jobs = new LinkedBlockingQueue<>();

        OwnWorkers(Executor threads) {
            for (int i = 0; i < workers; i++) threads.execute(this::serve);
        }

        void serve() {
            try {
                while (true) {
                    Runnable job = jobs.take();
                    job.run();
                    finished.add(job);
                }
            } catch (InterruptedException stop) {
                return;
            }
        }

        public void execute(Runnable job) {
            jobs.add(job);
        }
    }

    static class EventLoop extends PlainExecutor implements Runnable {
        final Queue<Runnable> jobs = new ConcurrentLinkedQueue<>();
        final Selector selector = Selector.open();

        EventLoop() throws Exception {
            new Thread(this, "reactor").start();
        }

        public void run() {
            try {
                while (true) {
                    selector.select();
                    for (Runnable job; (job = jobs.poll()) != null; ) job.run();
                }
            } catch (java.io.IOException stop) {
                return;
            }
        }

        public void execute(Runnable job) {
            jobs.add(job);
            selector.wakeup();
        }
    }

    static void joinOnLoop() {
        CompletableFuture.supplyAsync(() -> 1, pool).join();
    }

    static class JobQueue {
        synchronized Runnable take() throws InterruptedException {
            while (true) wait();
        }
    }

    static void idleInOwnQueue() throws Exception {
        JobQueue jobs = new JobQueue();
        for (int i = 0; i < workers; i++)
            new Thread(new FutureTask<>(task(() -> { while (true) jobs.take().run(); }))).start();
        nap();
    }

    // Threads that fill a queue, and one that empties it only now and then, are not its workers.
    static void produce() throws Exception {
        BlockingQueue<Object> results = new LinkedBlockingQueue<>();
        for (int i = 0; i < workers; i++)
            new Thread(new FutureTask<>(task(() -> { while (results.add(1)) nap(); }))).start();
        new Thread(new FutureTask<>(task(() -> { for (;; results.clear()) nap(); }))).start();
        pool.submit(task(Shapes::nap)).get();
        results.take();
    }

    // What a loop takes and puts back is not waiting work, however many are left in the queue.
    static final BlockingQueue<Object> SPARES = new LinkedBlockingQueue<>(Collections.nCopies(9, 1));

    static void borrowSpares() throws Exception {
        while (timeIsLeft()) {
            Object spare = SPARES.take();
            nap();
            SPARES.put(spare);
        }
    }

    static void schedule(Timer timer, Job job) {
        timer.schedule(new TimerTask() {
            public void run() {
                new FutureTask<>(task(job)).run();
            }
        }, 0);
    }

    static void overfillTimer() {
        Timer timer = new Timer();
        for (int i = 0; i < 3; i++) schedule(timer, Shapes::nap);
    }

    static volatile Object garbage;

    // Each collection moves objects that only waiting threads refer to. New ones then take their
    // place, so that a stale reference leads to nothing that makes sense.
    static void collect() throws Exception {
        for (int i = 0; i < 2; i++) {
            Thread.sleep(100);
            System.gc();
            for (int k = 0; k < 10_000; k++) garbage = new byte[1000];
        }
        System.out.println("collected");
    }

    static ExecutorService executor(String shape) throws Exception {
        switch (shape) {
            case "own-workers": case "own-sleepers": case "own-naps":
                return new OwnWorkers(loop -> new Thread(loop).start());
            case "hosted-workers": return new OwnWorkers(Executors.newCachedThreadPool());
            case "event-loop": case "idle-loop": return new EventLoop();
            case "named": return Executors.newFixedThreadPool(workers, named("order-pricing-worker-"));
            case "named-as-jvm": return Executors.newFixedThreadPool(workers, named("GC Thread#"));
            case "single": return Executors.newSingleThreadExecutor();
            case "bounded":
                return new ThreadPoolExecutor(workers, 2 * workers, 1, TimeUnit.MINUTES,
                                              new ArrayBlockingQueue<>(4 * workers));
            case "cached": return Executors.newCachedThreadPool();
            case "scheduled": case "not-due": return Executors.newScheduledThreadPool(workers);
            case "fork": case "fork-sleep": case "fork-managed": case "stream":
                return new ForkJoinPool(workers);
            default: return Executors.newFixedThreadPool(workers);
        }
    }

    static void run(String shape) throws Exception {
        switch (shape) {
            // Deadlocks.
            case "get": case "named": case "single": case "bounded": case "own-workers":
            case "hosted-workers": case "named-as-jvm":
                fill(Shapes::getOwn); break;
            case "compiled": fill(Shapes::getWhenHot); break;
            case "deep": fill(() -> getBelow(3000)); break;
            case "class-init": start(1, Shapes::readCatalog); Thread.sleep(100); start(1, () -> {}); break;
            case "event-loop": start(1, Shapes::joinOnLoop); break;
            case "through-loop": other = new EventLoop(); fill(Shapes::getOther); break;
            case "chain": start(1, () -> descend(workers + 3)); break;
            case "join": fill(Shapes::joinChain); break;
            case "invoke-all": fill(Shapes::invokeAll); break;
            case "latch": case "latch-beside-timer": fill(Shapes::awaitLatch); break;
            case "wrapped-latch": fill(Shapes::awaitWrappedLatch); break;
            case "monitor": fill(Shapes::getUnderMonitor); break;
            case "lock": fill(Shapes::getUnderLock); break;
            case "retry-lock": fill(Shapes::retryLock); break;
            case "poll-future": fill(Shapes::pollFuture); break;
            case "scheduled": fill(Shapes::getScheduled); break;
            case "cycle": other = Executors.newFixedThreadPool(2, named("storage-"));
                fill(Shapes::getOther); break;
            case "own-server": serveBySelf(); break;
            case "standstill": fill(Shapes::awaitGate); break;
            case "crossed-locks": System.out.println("ready"); System.in.read(); crossLocks(); break;
            case "unread-child":
                new ProcessBuilder("head", "-c", "1M", "/dev/zero").start().waitFor(); // does not read the pipe
                break;
            // Starvation.
            case "timer": overfillTimer(); nap(); break;
            case "timeouts": start(1000, Shapes::giveUp); break;
            case "sleep": case "own-sleepers": overfill(Shapes::nap); break;
            case "fork-sleep": start(workers + 1, () -> { if (timeIsLeft()) nap(); }); break;
            case "poll": overfill(Shapes::poll); break;
            case "gate": overfill(Shapes::awaitGate); nap(); GATE.countDown(); break;
            case "slow-pool": overfill(Shapes::getNapper); break;
            case "timeout": fill(Shapes::getBriefly); break;
            case "race": fill(Shapes::joinRace); break;
            case "socket": overfill(() -> receive(duration)); break;
            // A hazard.
            case "spare": start(1, () -> { while (timeIsLeft()) getSlowly(); }); break;
            // Healthy.
            case "spares":
                for (int i = 0; i < workers; i++) new Thread(new FutureTask<>(task(Shapes::borrowSpares))).start();
                start(1, Shapes::nap);
                break;
            case "steps": overfill(Shapes::step); break;
            case "own-queue": idleInOwnQueue(); break;
            case "producers": produce(); break;
            case "idle": case "idle-loop": pool.submit(() -> 1).get(); System.out.println("ready"); nap(); break;
            case "busy": start(3 * workers, () -> { while (timeIsLeft()) {} }); break;
            case "naps": case "own-naps": start(workers * duration / 20, () -> Thread.sleep(20)); break;
            case "consumers": fill(Shapes::awaitGate); nap(); GATE.countDown(); break;
            case "fed-consumers": consumeSteadily(); break;
            case "quick-results": overfill(Shapes::getQuickly); break;
            case "cancelled": cancelBacklog(); break;
            case "two-pools": fill(Shapes::getNapper); break;
            case "cached": start(1, () -> descend(workers)); overfill(Shapes::nap); break;
            case "download": overfill(() -> receive(20)); break;
            case "not-due": fill(Shapes::nap);
                ((ScheduledExecutorService) pool).schedule(() -> 1, 1, TimeUnit.HOURS); break;
            case "fork": start(2, () -> { while (timeIsLeft()) fork(6); }); break;
            case "stream":
                start(1, () -> IntStream.range(0, 1000).parallel().forEach(element -> {
                    if (timeIsLeft()) LockSupport.parkNanos(20_000_000);
                }));
                break;
            case "fork-managed":
                start(3 * workers, () -> CompletableFuture.runAsync(() -> {
                    while (timeIsLeft()) LockSupport.parkNanos(10_000_000);
                }, other).join());
                break;
            default: throw new IllegalArgumentException("unknown shape " + shape);
        }
    }

    public static void main(String[] args) throws Exception {
        workers = args.length > 1 ? Integer.parseInt(args[1]) : 4;
        duration = args.length > 2 ? Integer.parseInt(args[2]) : 4500;
        deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(duration);
        pool = executor(args[0]);
        other = Executors.newCachedThreadPool();
        run(args[0]);
        if (System.getenv("COLLECT") != null) collect();
        // A thread that keeps waking up must not hide a deadlock.
        while (System.getenv("HEARTBEAT") != null) Thread.sleep(100);
        for (Future<?> task : started) task.get();
        System.out.println("done");
        System.exit(0);
    }
}
