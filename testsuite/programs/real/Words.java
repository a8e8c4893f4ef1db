import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.regex.Pattern;

/** Strings, collections, streams and a regular expression, for as many rounds as it is told. */
public class Words {
    static final Pattern DOUBLED = Pattern.compile("(.)\\1");

    static long round(Random random) {
        List<String> words = new ArrayList<>();
        Map<String, Integer> counts = new HashMap<>();

        for (int i = 0; i < 2000; i++) words.add(Integer.toString(random.nextInt(5000), 26));
        for (String word : words) counts.merge(word, 1, Integer::sum);
        return counts.entrySet().stream().filter(entry -> !DOUBLED.matcher(entry.getKey()).find())
                .map(entry -> entry.getKey() + entry.getValue()).sorted().limit(100)
                .mapToLong(String::hashCode).sum();
    }

    public static void main(String[] arguments) {
        Random random = new Random(1);
        long sum = 0;

        for (int left = Integer.parseInt(arguments[0]); left > 0; left--) sum += round(random);
        System.out.println(sum);
    }
}
