import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;

/** A pool with three times the work that it can do. It answers each line of input with the tasks
 * served and the milliseconds lost to pauses, as a thread that wakes each millisecond sees them. */
public class Saturated {
    static final int WORKERS = 200, TASK_MS = 200, ARRIVALS_PER_MS = 3, LEAST_PAUSE_NS = 1_000_000;
    static final AtomicLong served = new AtomicLong(), pausedNs = new AtomicLong();

    static Void handle() throws InterruptedException {
        Thread.sleep(ThreadLocalRandom.current().nextInt(TASK_MS / 2, TASK_MS * 3 / 2));
        served.incrementAndGet();
        return null;
    }

    static Void submitForEver(ExecutorService pool) throws InterruptedException {
        for (;;) {
            for (int i = 0; i < ARRIVALS_PER_MS; i++)
                pool.submit(Saturated::handle);
            long before = System.nanoTime();
            Thread.sleep(1);
            long late = System.nanoTime() - before - 1_000_000;
            pausedNs.addAndGet(late > LEAST_PAUSE_NS ? late : 0);
        }
    }

    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(WORKERS);
        new Thread(new FutureTask<>(() -> submitForEver(pool))).start();
        while (served.get() < WORKERS)
            Thread.sleep(1);
        System.out.println("ready");
        while (System.in.read() >= 0)
            System.out.println(served + " " + pausedNs.get() / 1e6);
        System.exit(0);
    }
}
