// Spins in a chain of methods until its input ends.

using System;
using System.Runtime.CompilerServices;
using System.Threading;

static class Spin {
    static long result;
    static volatile bool isOver;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Inner(long state) {
        for (int step = 0; step < 100000; step++) state = state * 6364136223846793005L + step;
        return state;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Outer(long state) { return Inner(state + 1) + 1; }

    static void Main() {
        new Thread(() => {
            Console.In.Read();
            isOver = true;
        }).Start();
        result = Outer(result);
        Console.WriteLine("ready");
        while (!isOver) result = Outer(result);
    }
}
