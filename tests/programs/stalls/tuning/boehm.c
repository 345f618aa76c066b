// A game in C on Boehm's collector, as Unity's IL2CPP builds are.

#define GC_THREADS
#include <gc.h>
#include <semaphore.h>

#include "gfx.h"
#include "host.h"
#include "plan.h"

static const struct stall stalls[] = {
    {"method", "cpu", "plan_route"},
    {"collection", "gc", "unload_level"},
    {"collection-by-allocation", "gc", "spawn_particles"},
    {"collection-elsewhere", "gc", "trim_caches"},
};

enum { REFRESH_NS = 16666667, CHAINS = 1024, ENTITIES = 6000000 };

struct entity {
    struct entity *next;
};

// Enough live objects that a collection is felt.
struct entity *world[CHAINS];
static sem_t caches_are_full;

DISTINCT static void step_physics(void) { WORK_US(varied(3000)); }
DISTINCT static void plan_route(int ms) { WORK_MS(ms); }
DISTINCT static void unload_level(void) { GC_gcollect(); }
DISTINCT static void trim_caches(void) { GC_gcollect(); }

// The memory is never touched, so that the collection is nearly all of the time.
DISTINCT static void spawn_particles(void) {
    for (GC_word before = GC_get_gc_no(); GC_get_gc_no() == before;) CHECK(GC_MALLOC_ATOMIC(1 << 20));
}

static void *janitor(void *unused) {
    for (;;) {
        if (sem_wait(&caches_are_full) != 0) continue;
        trim_caches();
        stall_end();
    }
    return unused;
}

DISTINCT static void update(void) {
    step_physics();
    STALL("method", ms) plan_route(ms);
    STALL("collection", ms) unload_level();
    STALL("collection-by-allocation", ms) spawn_particles();
    if (stall_begin("collection-elsewhere")) sem_post(&caches_are_full);
}

int main(void) {
    use_two_cores();
    GC_INIT();
    for (int count = 0; count < ENTITIES; count++) {
        struct entity *entity = GC_NEW(struct entity);
        entity->next = world[count % CHAINS];
        world[count % CHAINS] = entity;
    }
    pthread_t thread;
    CHECK(sem_init(&caches_are_full, 0, 0) == 0 && pthread_create(&thread, NULL, janitor, NULL) == 0);
    plan_start(stalls, COUNT(stalls));
    gfx_open("boehm");
    while (plan_next_frame()) {
        update();
        struct gfx_frame *frame = gfx_begin();
        gfx_pass(frame, "sprites", 0);
        gfx_submit(frame);
        gfx_wait(frame);
        sleep_until_ns((now_ns() / REFRESH_NS + 1) * REFRESH_NS);
        gfx_present(frame);
    }
    gfx_close();
    plan_write_logs();
}
