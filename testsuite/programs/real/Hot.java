/** Compiled while it runs, with a second thread and null checks that are done by faulting. */
public class Hot {
    static int length(int[] items) {
        try {
            return items.length;
        } catch (NullPointerException error) {
            return -1;
        }
    }

    static long work() {
        int[] items = new int[3];
        long sum = 0;
        for (int i = 1; i <= 1_000_000; i++) sum += length(i % 250_000 == 0 ? null : items);
        return sum;
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread other = new Thread(Hot::work);
        other.start();
        System.out.println(work());
        other.join();
        System.exit(3);
    }
}
