import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Runs a class's main once for each line of tab-separated words, so that Java starts once. */
public class Runner {
    public static void main(String[] arguments) throws Exception {
        var main = Class.forName(arguments[0]).getMethod("main", String[].class);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            main.invoke(null, (Object) line.split("\t", -1));
            System.out.println("END OF RUN");
        }
    }
}
