// A game in Java. `managed_host.c` has its stalls, and the harness writes the class `Scripts`.

import java.util.Arrays;
import java.util.concurrent.Semaphore;

public class Managed {
    static final int METHOD = 0, METHOD_IN_LIBRARY = 1, SLEEP = 2, COLLECTION = 3, COLLECTION_ELSEWHERE = 4, FIRST_CALL = 5;

    static native void open();
    static native int present();
    static native int begin(int stall);
    static native void end();

    static class Entity {
        Entity next;
        long state;
    }

    // Enough live objects that a full collection is felt.
    static final Entity[] world = new Entity[1024];
    static final Semaphore cachesAreFull = new Semaphore(0);
    static volatile long result;

    static long after(int ms) { return System.nanoTime() + ms * 1_000_000L; }

    static void stepPhysics() {
        long state = result;
        for (int step = 0; step < 2_000_000; step++) state = state * 6364136223846793005L + step;
        result = state;
    }

    static void planRoute(int ms) {
        long state = result;
        for (long end = after(ms); System.nanoTime() < end;)
            for (int step = 0; step < 20_000; step++) state = state * 2862933555777941757L + step;
        result = state;
    }

    static void sortSprites(int ms) {
        int[] depths = new int[4096];
        for (long end = after(ms); System.nanoTime() < end;) {
            for (int sprite = 0; sprite < depths.length; sprite++) depths[sprite] = sprite * 7919 % 4093;
            Arrays.sort(depths);
        }
    }

    static void debounceGamepad(int ms) throws InterruptedException { Thread.sleep(ms); }
    static void unloadLevel() { System.gc(); }
    static void trimCaches() { System.gc(); }
    static void enterDungeon() { result += Scripts.dungeon((int) result); }

    static void janitor() {
        while (true) {
            cachesAreFull.acquireUninterruptibly();
            trimCaches();
            end();
        }
    }

    static void update() throws InterruptedException {
        stepPhysics();
        int ms;
        if ((ms = begin(METHOD)) > 0) { planRoute(ms); end(); }
        if ((ms = begin(METHOD_IN_LIBRARY)) > 0) { sortSprites(ms); end(); }
        if ((ms = begin(SLEEP)) > 0) { debounceGamepad(ms); end(); }
        if (begin(COLLECTION) > 0) { unloadLevel(); end(); }
        if (begin(COLLECTION_ELSEWHERE) > 0) cachesAreFull.release();
        if (begin(FIRST_CALL) > 0) { enterDungeon(); end(); }
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.load(arguments[0]);
        for (int count = 0; count < 3_000_000; count++) {
            Entity entity = new Entity();
            entity.next = world[count % world.length];
            world[count % world.length] = entity;
        }
        Thread janitor = new Thread(Managed::janitor, "janitor");
        janitor.setDaemon(true);
        janitor.start();
        open();
        do update(); while (present() != 0);
    }
}
