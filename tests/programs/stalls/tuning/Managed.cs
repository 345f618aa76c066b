// A game in C#, for Mono and .NET. `managed_host.c` has its stalls, and the harness writes the class
// `Scripts`. Neither runtime says which methods it inlined, so the culprits are kept from that.

using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Managed {
    const int Method = 0, MethodInLibrary = 1, Sleep = 2, Collection = 3, CollectionElsewhere = 4, FirstCall = 5;
    const MethodImplOptions Distinct = MethodImplOptions.NoInlining;

    [DllImport("managed_host")] static extern void host_open();
    [DllImport("managed_host")] static extern int host_present();
    [DllImport("managed_host")] static extern int host_begin(int stall);
    [DllImport("managed_host")] static extern void host_end();

    class Entity {
        public Entity Next;
    }

    // Enough live objects that a full collection is felt.
    static readonly Entity[] world = new Entity[1024];
    static readonly AutoResetEvent cachesAreFull = new AutoResetEvent(false);
    static long result;

    [MethodImpl(Distinct)]
    static void StepPhysics() {
        long state = result;
        for (int step = 0; step < 1000000; step++) state = state * 6364136223846793005L + step;
        result = state;
    }

    [MethodImpl(Distinct)]
    static void PlanRoute(int ms) {
        long state = result;
        for (var clock = Stopwatch.StartNew(); clock.ElapsedMilliseconds < ms;)
            for (int step = 0; step < 20000; step++) state = state * 2862933555777941757L + step;
        result = state;
    }

    [MethodImpl(Distinct)]
    static void SortSprites(int ms) {
        var depths = new int[4096];
        for (var clock = Stopwatch.StartNew(); clock.ElapsedMilliseconds < ms;) {
            for (int sprite = 0; sprite < depths.Length; sprite++) depths[sprite] = sprite * 7919 % 4093;
            Array.Sort(depths);
        }
    }

    // Each counts afterwards, since a tail call would take it off the stack.
    [MethodImpl(Distinct)] static void DebounceGamepad(int ms) { Thread.Sleep(ms); result++; }
    [MethodImpl(Distinct)] static void UnloadLevel() { GC.Collect(); result++; }
    [MethodImpl(Distinct)] static void TrimCaches() { GC.Collect(); result++; }
    [MethodImpl(Distinct)] static void EnterDungeon() { result += Scripts.Dungeon((int)result); }

    static void Janitor() {
        while (cachesAreFull.WaitOne()) {
            TrimCaches();
            host_end();
        }
    }

    [MethodImpl(Distinct)]
    static void Update() {
        StepPhysics();
        int ms;
        if ((ms = host_begin(Method)) > 0) { PlanRoute(ms); host_end(); }
        if ((ms = host_begin(MethodInLibrary)) > 0) { SortSprites(ms); host_end(); }
        if ((ms = host_begin(Sleep)) > 0) { DebounceGamepad(ms); host_end(); }
        if (host_begin(Collection) > 0) { UnloadLevel(); host_end(); }
        if (host_begin(CollectionElsewhere) > 0) cachesAreFull.Set();
        if (host_begin(FirstCall) > 0) { EnterDungeon(); host_end(); }
    }

    static void Main() {
        for (int count = 0; count < 3000000; count++)
            world[count % world.Length] = new Entity { Next = world[count % world.Length] };
        new Thread(Janitor) { IsBackground = true, Name = "janitor" }.Start();
        host_open();
        do Update(); while (host_present() != 0);
    }
}
