// Virtual SHAPE [THREADS]: virtual threads that hang, and healthy look-alikes. It needs JDK 21 to
// run, and reaches its classes by reflection so that any javac can build it.
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;

public class Virtual {
    interface Job {
        void run() throws Exception;
    }

    static final int LOANS = 2, CARRIERS = Integer.getInteger("jdk.virtualThreadScheduler.parallelism", 1);
    static final Semaphore PERMITS = new Semaphore(LOANS);
    static final CountDownLatch ALL_HOLD_ONE = new CountDownLatch(LOANS), GATE = new CountDownLatch(1);
    static final ReentrantLock LEDGER = new ReentrantLock(), JOURNAL = new ReentrantLock();
    static final Pool POOL = new Pool();
    static ExecutorService requests;

    static class Connection implements AutoCloseable {
        public void close() {
            POOL.giveBack(this);
        }
    }

    // As in many pools, a record of each connection also keeps something else that can be closed.
    static class Entry {
        final Connection connection = new Connection();
        final AutoCloseable statements = new java.io.StringReader("");
    }

    // Up to JDK 23, a virtual thread that waits here keeps its carrier.
    static class Pool {
        final List<Entry> all = new ArrayList<>();
        final Queue<Connection> free = new ArrayDeque<>();
        volatile int waiting;

        synchronized Connection getConnection() throws InterruptedException {
            if (all.size() < LOANS) {
                all.add(new Entry());
                return all.get(all.size() - 1).connection;
            }
            for (waiting++; free.isEmpty(); ) wait();
            return free.remove();
        }

        synchronized void giveBack(Connection connection) {
            free.add(connection);
            notify();
        }
    }

    static Callable<Object> task(Job job) {
        return () -> {
            job.run();
            return null;
        };
    }

    static void start(int count, Job job) {
        for (int i = 0; i < count; i++) requests.submit(task(job));
    }

    // In no executor, so that only the JDK's own set lists it.
    static Thread startAlone(Job job) throws Exception {
        return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class)
            .invoke(null, new FutureTask<>(task(job)));
    }

    static void lineUp() throws Exception {
        ALL_HOLD_ONE.countDown();
        ALL_HOLD_ONE.await();
    }

    static void withPermit(Job inside) throws Exception {
        PERMITS.acquire();
        inside.run();
        PERMITS.release();
    }

    static void withConnection(Job inside) throws Exception {
        try (Connection connection = POOL.getConnection()) {
            inside.run();
        }
    }

    static void withLock(ReentrantLock lock, Job inside) throws Exception {
        lock.lock();
        inside.run();
        lock.unlock();
    }

    static void withMonitor(Object monitor, Job inside) throws Exception {
        synchronized (monitor) {
            inside.run();
        }
    }

    static void takeSecondPermit() throws Exception {
        lineUp();
        PERMITS.acquire();
    }

    static void takeSecondConnection() throws Exception {
        lineUp();
        POOL.getConnection().close();
    }

    static void query() throws Exception {
        Thread.sleep(50_000);
    }

    static void leak() throws Exception {
        POOL.getConnection().hashCode();
    }

    // The holders can go on once the waiters have taken every carrier.
    static void pinCarriers(int count) throws Exception {
        start(LOANS, () -> withConnection(() -> { lineUp(); GATE.await(); }));
        ALL_HOLD_ONE.await();
        start(count, () -> withConnection(() -> {}));
        while (POOL.waiting < CARRIERS) Thread.sleep(10);
        GATE.countDown();
    }

    static void report() throws Exception {
        withLock(JOURNAL, () -> {});
    }

    // The lock is free, but its next owner has no carrier: those behind it in line have them all.
    static void handLockOn(int count) throws Exception {
        JOURNAL.lock();
        Thread first = startAlone(Virtual::report);
        while (first.getState() != Thread.State.WAITING) Thread.sleep(10);
        start(count, () -> withMonitor(new Object(), Virtual::report));
        while (JOURNAL.getQueueLength() <= CARRIERS) Thread.sleep(10);
        JOURNAL.unlock();
    }

    static void joinUnderLock() throws Exception {
        withLock(LEDGER, () -> startAlone(() -> withLock(LEDGER, () -> {})).join());
    }

    static void run(String shape, int count) throws Exception {
        switch (shape) {
            case "permits": start(count, () -> withPermit(Virtual::takeSecondPermit)); break;
            case "connections": start(count, () -> withConnection(Virtual::takeSecondConnection)); break;
            case "pinned": pinCarriers(count); break;
            case "crossed-locks":
                startAlone(() -> withLock(LEDGER, () -> { lineUp(); withLock(JOURNAL, () -> {}); }));
                startAlone(() -> withLock(JOURNAL, () -> { lineUp(); withLock(LEDGER, () -> {}); }));
                break;
            case "crossed-monitors":
                startAlone(() -> withMonitor(LEDGER, () -> { lineUp(); withMonitor(JOURNAL, () -> {}); }));
                startAlone(() -> withMonitor(JOURNAL, () -> { lineUp(); withMonitor(LEDGER, () -> {}); }));
                break;
            case "next-in-line": handLockOn(count); break;
            case "join": startAlone(Virtual::joinUnderLock); break;
            case "slow-holders": start(count, () -> withConnection(Virtual::query)); break;
            case "slow-lock": start(count, () -> withLock(LEDGER, Virtual::query)); break;
            case "leak": start(count, Virtual::leak); break;
            // Healthy.
            case "busy":
                start(count, () -> { while (true) withPermit(() -> Thread.sleep(10)); });
                break;
            case "parked":
                CountDownLatch all = new CountDownLatch(count);
                start(count, () -> { all.countDown(); new LinkedBlockingQueue<>().take(); });
                all.await();
                break;
            default: throw new IllegalArgumentException("unknown shape " + shape);
        }
    }

    public static void main(String[] args) throws Exception {
        requests = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        run(args[0], args.length > 1 ? Integer.parseInt(args[1]) : 20);
        if (System.getenv("COLLECT") != null) Shapes.collect();
        System.out.println("started");
        while (true) Thread.sleep(100);
    }
}
