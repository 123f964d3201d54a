// Frameworks SHAPE WORKERS MILLISECONDS: the pools of real libraries, starved and healthy.
import com.zaxxer.hikari.HikariDataSource;
import io.netty.channel.EventLoop;
import io.netty.channel.nio.NioEventLoopGroup;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.sql.Connection;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.*;
import org.apache.commons.pool2.BasePooledObjectFactory;
import org.apache.commons.pool2.PooledObject;
import org.apache.commons.pool2.impl.DefaultPooledObject;
import org.apache.commons.pool2.impl.GenericObjectPool;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.io.ManagedSelector;
import org.eclipse.jetty.io.SelectorManager;
import org.eclipse.jetty.util.FutureCallback;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.eclipse.jetty.util.thread.ScheduledExecutorScheduler;
import org.jboss.threads.EnhancedQueueExecutor;

public class Frameworks {
    interface Job {
        void run() throws Exception;
    }

    static int workers, duration;
    static CountDownLatch allHoldOne;
    static HikariDataSource database;

    static void runAll(Executor executor, int count, Job job) throws Exception {
        List<FutureTask<Object>> tasks = new ArrayList<>();
        for (int i = 0; i < count; i++) tasks.add(new FutureTask<>(() -> { job.run(); return null; }));
        tasks.forEach(executor::execute);
        for (FutureTask<Object> task : tasks) task.get();
    }

    // With threads to spare, so that only what they borrow can run out.
    static void runAll(int count, Job job) throws Exception {
        runAll(Executors.newCachedThreadPool(), count, job);
    }

    static void lineUp() throws Exception {
        allHoldOne.countDown();
        allHoldOne.await();
    }

    static void openDatabase() throws Exception {
        database = new HikariDataSource();
        database.setJdbcUrl("jdbc:h2:mem:");
        database.setMaximumPoolSize(workers);
        database.setConnectionTimeout(0);
        database.getConnection().close();
    }

    static void audit() throws Exception {
        database.getConnection().close();
    }

    static void order(Job inside) throws Exception {
        try (Connection connection = database.getConnection()) {
            inside.run();
        }
    }

    static void leak() throws Exception {
        database.getConnection().isClosed();
    }

    static class Channel implements AutoCloseable {
        public void close() {}
    }

    static GenericObjectPool<Channel> channels() {
        GenericObjectPool<Channel> pool = new GenericObjectPool<>(new BasePooledObjectFactory<Channel>() {
            public Channel create() { return new Channel(); }
            public PooledObject<Channel> wrap(Channel channel) { return new DefaultPooledObject<>(channel); }
        });
        pool.setMaxTotal(workers);
        return pool;
    }

    static void relay(GenericObjectPool<Channel> pool) throws Exception {
        Channel from = pool.borrowObject();
        lineUp();
        pool.returnObject(pool.borrowObject()); // wants a second
        pool.returnObject(from);
    }

    static void throttle(Semaphore permits) throws Exception {
        permits.acquire();
        Thread.sleep(duration); // keeps the permit
        permits.release();
    }

    static QueuedThreadPool jetty() throws Exception {
        QueuedThreadPool pool = new QueuedThreadPool(workers, workers);
        pool.setReservedThreads(0);
        pool.start();
        return pool;
    }

    static void flush(Executor completions) throws Exception {
        lineUp();
        FutureCallback written = new FutureCallback();
        completions.execute(written::succeeded);
        written.get();
    }

    static Executor jboss() {
        return new EnhancedQueueExecutor.Builder().setCorePoolSize(workers).setMaximumPoolSize(workers).build();
    }

    static void handle() throws Exception {
        Thread.sleep(duration);
    }

    static void lookUp(EventLoop loop) {
        CompletableFuture.supplyAsync(() -> 1, loop).join();
    }

    static void run(String shape) throws Exception {
        switch (shape) {
            case "hikari":
                openDatabase();
                runAll(4 * workers, () -> order(() -> { lineUp(); audit(); }));
                break;
            case "hikari-leak":
                openDatabase();
                runAll(3 * workers, Frameworks::leak);
                break;
            case "hikari-busy":
                openDatabase();
                runAll(2 * workers, () -> {
                    for (int i = 0; i < duration / 200; i++) order(() -> Thread.sleep(100));
                });
                break;
            case "commons-pool":
                GenericObjectPool<Channel> pool = channels();
                runAll(3 * workers, () -> relay(pool));
                break;
            case "semaphore":
                Semaphore permits = new Semaphore(workers);
                runAll(3 * workers, () -> throttle(permits));
                break;
            case "jetty":
                QueuedThreadPool threads = jetty();
                runAll(threads, workers, () -> flush(threads));
                break;
            case "jetty-server":
                workers++; // for the selector
                QueuedThreadPool shared = jetty();
                SelectorManager selectors = new SelectorManager(shared, new ScheduledExecutorScheduler(), 1) {
                    protected EndPoint newEndPoint(SelectableChannel channel, ManagedSelector selector, SelectionKey key) { return null; }
                    public org.eclipse.jetty.io.Connection newConnection(SelectableChannel channel, EndPoint end, Object attachment) { return null; }
                };
                selectors.start();
                runAll(shared, workers - 1, () -> flush(shared));
                break;
            case "jetty-busy":
                runAll(jetty(), workers * duration / 20, () -> Thread.sleep(20));
                break;
            case "jboss":
                runAll(jboss(), 2 * workers, Frameworks::handle);
                break;
            case "jboss-idle":
                runAll(jboss(), workers, Frameworks::lineUp);
                Thread.sleep(duration);
                break;
            case "netty":
                EventLoop loop = new NioEventLoopGroup(2).next();
                runAll(loop, 1, () -> lookUp(loop));
                break;
            case "netty-idle":
                new NioEventLoopGroup(workers).schedule(() -> {}, duration, TimeUnit.MILLISECONDS).sync();
                break;
            default: throw new IllegalArgumentException("unknown shape " + shape);
        }
    }

    public static void main(String[] args) throws Exception {
        workers = Integer.parseInt(args[1]);
        duration = Integer.parseInt(args[2]);
        allHoldOne = new CountDownLatch(workers);
        run(args[0]);
        Runtime.getRuntime().halt(0); // H2 takes seconds to shut down with connections open
    }
}
