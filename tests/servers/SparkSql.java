import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.spark.sql.SparkSession;

/** Runs each line of a file as a statement. */
public class SparkSql {
    public static void main(String[] given) throws Exception {
        SparkSession spark = SparkSession.builder().getOrCreate();
        for (String statement : Files.readAllLines(Path.of(given[0]))) {
            spark.sql(statement).collectAsList();
        }
        Runtime.getRuntime().halt(0);
    }
}
