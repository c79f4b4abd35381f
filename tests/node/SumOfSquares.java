import org.apache.spark.sql.SparkSession;

/** Adds up the squares below a million. Each task dawdles, so that executors have time to wait in their queue. */
public class SumOfSquares {
    public static void main(String[] arguments) {
        SparkSession spark = SparkSession.builder().getOrCreate();
        long sum = spark.range(0, 1_000_000, 1, 10).javaRDD().map(number -> {
            if (number % 100_000 == 0) {
                Thread.sleep(1000);
            }
            return number * number;
        }).reduce(Long::sum);
        System.out.println("The sum is " + sum);
        spark.stop();
    }
}
