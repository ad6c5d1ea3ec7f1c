import com.amazon.randomcutforest.RandomCutForest;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;

/**
 * Scores and learns interleaved series, with a forest each, and prints the CPU seconds that it took.
 * Arguments: times, series, and how many times are warm-up. Standard input: big-endian doubles.
 * Only this thread is timed, so compilation and garbage collection count in the forest's favour.
 */
public class TimeRandomCutForest {
    private static final int TREES = 50;
    private static final int SHINGLE = 8;

    public static void main(String[] arguments) throws IOException {
        int times = Integer.parseInt(arguments[0]);
        int warmUp = Integer.parseInt(arguments[2]);
        RandomCutForest[] forests = new RandomCutForest[Integer.parseInt(arguments[1])];
        for (int series = 0; series < forests.length; series++) {
            forests[series] = RandomCutForest.builder().numberOfTrees(TREES).dimensions(SHINGLE)
                    .shingleSize(SHINGLE).internalShinglingEnabled(true).randomSeed(series).build();
        }
        DoubleBuffer values = ByteBuffer.wrap(System.in.readAllBytes()).asDoubleBuffer();

        feed(forests, values, warmUp);
        long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        double total = feed(forests, values, times - warmUp);
        long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        if (!(total > 0)) {
            throw new IllegalStateException("the forests scored nothing");
        }
        System.out.println((end - start) / 1e9);
    }

    private static double feed(RandomCutForest[] forests, DoubleBuffer values, int times) {
        double total = 0;
        for (int time = 0; time < times; time++) {
            for (RandomCutForest forest : forests) {
                float[] point = {(float) values.get()};
                total += forest.getAnomalyScore(point);
                forest.update(point);
            }
        }
        return total;
    }
}
