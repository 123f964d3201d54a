import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** Shop PORT: answers GET /SECONDS after that long, with a pool of four workers. */
public class Shop {
    static void answer(HttpExchange exchange) throws IOException {
        double seconds = Double.parseDouble(exchange.getRequestURI().getPath().substring(1));
        try {
            Thread.sleep((long) (1000 * seconds));
        } catch (InterruptedException interrupted) {
            throw new IOException(interrupted);
        }
        exchange.sendResponseHeaders(200, -1);
        exchange.close();
    }

    public static void main(String[] args) throws IOException {
        HttpServer server =
                HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
        server.createContext("/", Shop::answer);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
    }
}
