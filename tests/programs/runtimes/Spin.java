// Spins in a chain of small methods, which the JVM soon compiles and inlines, until its input ends.
// It prints the stack of the innermost one as the JVM itself gives it.

import java.util.Arrays;
import java.util.stream.Collectors;

public class Spin {
    static volatile long result;
    static volatile boolean isOver;

    static long inner(long state, boolean reports) {
        for (long step = 0; step < 100_000; step++) state = state * 6364136223846793005L + step;
        if (reports) {
            var frames = Arrays.stream(new Throwable().getStackTrace());
            var names = frames.map(it -> it.getClassName() + "." + it.getMethodName());
            System.out.println(names.collect(Collectors.joining(" ")) + " ready");
        }
        return state;
    }

    static long middle(long state, boolean reports) { return inner(state + 1, reports) + 1; }
    static long outer(long state, boolean reports) { return middle(state + 2, reports) + 2; }

    public static void main(String[] arguments) {
        new Thread(() -> {
            try {
                System.in.read();
            } catch (java.io.IOException ended) {
            }
            isOver = true;
        }).start();
        for (long round = 0; !isOver; round++) result = outer(result, round == 2000);
    }
}
