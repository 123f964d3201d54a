import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Every worker waits for a task queued behind it. */
public class Hung {
    static final int WORKERS = 8;

    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(WORKERS);
        CyclicBarrier allTaken = new CyclicBarrier(WORKERS + 1);
        for (int i = 0; i < WORKERS; i++) {
            pool.submit(() -> {
                allTaken.await();
                return pool.submit(() -> 0).get();
            });
        }
        allTaken.await();
        System.out.println("ready");
        System.in.read();
        System.exit(0);
    }
}
