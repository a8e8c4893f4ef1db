import java.util.*;
import java.util.concurrent.*;

/** A pool of threads that make garbage while their code is compiled, and a child process. */
public class Pool {
    static long churn(int round) {
        TreeMap<String, Integer> counts = new TreeMap<>();
        for (int i = 0; i < 5000; i++) counts.merge("k" + (i * 7919 + round) % 1009, 1, Integer::sum);
        try {
            return counts.get("k" + round * 100) + counts.toString().hashCode();
        } catch (NullPointerException error) {
            return counts.size();
        }
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        List<Future<Long>> results = new ArrayList<>();
        for (int i = 0; i < Integer.parseInt(arguments[0]); i++) {
            int round = i;
            results.add(pool.submit(() -> churn(round)));
        }
        long sum = 0;
        for (Future<Long> result : results) sum += result.get();
        System.gc();
        byte[] child = new ProcessBuilder("echo", "child").start().getInputStream().readAllBytes();
        System.out.println(sum + " " + new String(child));
        System.exit(3);
    }
}
