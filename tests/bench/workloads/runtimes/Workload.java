// Recursion, callbacks from the library, hashing and allocation, for the given seconds.
import java.util.*;

public class Workload {
    record Item(int key, String name) {}

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static List<Item> sortRecords(int count) {
        List<Item> records = new ArrayList<>();
        for (int index = 0; index < count; index++)
            records.add(new Item(index * 7919 % count, "record " + index));
        records.sort(Comparator.comparingInt(Item::key));
        return records;
    }

    static int countWords(List<Item> records) {
        Map<String, Integer> counts = new HashMap<>();
        for (Item record : records)
            for (String word : record.name().split(" "))
                counts.merge(word, 1, Integer::sum);
        return counts.size();
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (long end = System.nanoTime() + (long)(1e9 * Double.parseDouble(arguments[0])); System.nanoTime() < end;)
            sum += fibonacci(25 + countWords(sortRecords(2000)) % 2);
        System.exit(sum == 0 ? 1 : 0);
    }
}
