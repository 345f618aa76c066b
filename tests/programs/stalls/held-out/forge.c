// An engine in plain C. Its main thread shares each frame's surfaces with two helpers, polls the GPU's
// fence, and keeps two frames in flight. A timer holds it to 90 frames a second.

#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/uio.h>

#include "background.h"
#include "gfx.h"

static const struct stall stalls[] = {
    {"work", "cpu", "SV_LinkAllEntities"},
    {"copying", "cpu", "CL_SnapshotWorld"},
    {"straggler", "lock", "R_RebuildLightmap"},
    {"all-helpers", "cpu|lock", "R_ClipDecals"},
    {"read-write-lock", "lock", "CM_LoadBrushes"},
    {"spin-lock", "lock", "Z_Defragment"},
    {"timed-semaphore", "lock", "S_ResampleAll"},
    {"select", "lock", "AAS_FloodAreas"},
    {"try-lock", "lock", "IMG_BuildMips"},
    {"back-off", "lock", "MD5_SkinModels"},
    {"select-sleep", "sleep", "NET_Sleep"},
    {"many-short-sleeps", "sleep", "IN_ProbeJoysticks"},
    {"synchronous-write", "io", "Con_FlushLog", "console.log"},
    {"loader-read", "io", "FS_ReadPack", "pak0.pk3"},
    {"msync", "io", "G_SyncStats", "stats.db"},
    {"calloc", "page-faults", "Hunk_Touch"},
    {"new-threads-take-the-cores", "preempted", "VIS_FlowPortal"},
    {"first-use-of-pipeline", "pipeline", "vkQueuePresentKHR|vkGetFenceStatus|LLVM|llvm|compil"},
    {"gpu", "gpu", "fog volumes"},
    {"x-server", "present", "vkQueuePresentKHR|vkAcquireNextImageKHR"},
};

enum { HELPERS = 2, PAGE = 4096, PACK_BYTES = 16 << 20, STATS_BYTES = 64 << 10 };

// The helpers.

static pthread_barrier_t surfaces_begin, surfaces_end;
static int lightmap_ms, decals_ms;

DISTINCT static void R_AddSurfaces(void) { WORK_US(varied(700)); }
DISTINCT static void R_RebuildLightmap(int ms) { WORK_MS(ms); }

DISTINCT static void R_ClipDecals(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) WORK_US(200);
}

static void R_DoShare(intptr_t share) {
    pthread_barrier_wait(&surfaces_begin);
    R_AddSurfaces();
    if (lightmap_ms && share == HELPERS) R_RebuildLightmap(lightmap_ms);
    if (decals_ms) R_ClipDecals(decals_ms);
    pthread_barrier_wait(&surfaces_end);
}

static void *R_HelperThread(void *share) {
    for (;;) R_DoShare((intptr_t)share);
    return NULL;
}

// The loader, which takes its orders from a pipe.

struct order {
    void (*run)(int ms);
    int ms;
};

static int orders[2], receipts[2], pack, console_log;
static sem_t has_lock, is_done;
static pthread_rwlock_t brushes = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t zone;
static pthread_mutex_t images = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool models_are_skinned;
static char *stats;

static void *Sys_LoaderThread(void *unused) {
    for (struct order order; read(orders[0], &order, sizeof order) == sizeof order;) order.run(order.ms);
    return unused;
}

static void Sys_Order(void (*run)(int ms), int ms) {
    struct order order = {run, ms};
    CHECK(write(orders[1], &order, sizeof order) == sizeof order);
}

DISTINCT static void CM_LoadBrushes(int ms) {
    pthread_rwlock_wrlock(&brushes);
    sem_post(&has_lock);
    WORK_MS(ms);
    pthread_rwlock_unlock(&brushes);
}

DISTINCT static void Z_Defragment(int ms) {
    pthread_spin_lock(&zone);
    sem_post(&has_lock);
    WORK_MS(ms);
    pthread_spin_unlock(&zone);
}

DISTINCT static void IMG_BuildMips(int ms) {
    pthread_mutex_lock(&images);
    sem_post(&has_lock);
    WORK_MS(ms);
    pthread_mutex_unlock(&images);
}

DISTINCT static void S_ResampleAll(int ms) {
    WORK_MS(ms);
    sem_post(&is_done);
}

DISTINCT static void AAS_FloodAreas(int ms) {
    WORK_MS(ms);
    CHECK(write(receipts[1], "", 1) == 1);
}

DISTINCT static void MD5_SkinModels(int ms) {
    WORK_MS(ms);
    models_are_skinned = true;
}

DISTINCT static void FS_ReadPack(int ms) {
    static _Alignas(PAGE) char header[PAGE], body[15 * PAGE];
    struct iovec parts[] = {{header, sizeof header}, {body, sizeof body}};
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        if (readv(pack, parts, COUNT(parts)) <= 0) lseek(pack, 0, SEEK_SET);
    sem_post(&is_done);
}

DISTINCT static void Com_WaitForLoader(void) {
    STALL("read-write-lock", ms) {
        Sys_Order(CM_LoadBrushes, ms);
        sem_wait(&has_lock);
        pthread_rwlock_rdlock(&brushes);
        pthread_rwlock_unlock(&brushes);
    }
    STALL("spin-lock", ms) {
        Sys_Order(Z_Defragment, ms);
        sem_wait(&has_lock);
        pthread_spin_lock(&zone);
        pthread_spin_unlock(&zone);
    }
    STALL("try-lock", ms) {
        Sys_Order(IMG_BuildMips, ms);
        sem_wait(&has_lock);
        while (pthread_mutex_trylock(&images) != 0) usleep(2000);
        pthread_mutex_unlock(&images);
    }
    STALL("timed-semaphore", ms) {
        Sys_Order(S_ResampleAll, ms);
        struct timespec limit;
        do {
            int64_t limit_ns = ns_after_ms(10);
            limit = (struct timespec){limit_ns / 1000000000, limit_ns % 1000000000};
        } while (sem_clockwait(&is_done, CLOCK_MONOTONIC, &limit) != 0);
    }
    STALL("select", ms) {
        Sys_Order(AAS_FloodAreas, ms);
        fd_set readable;
        FD_ZERO(&readable);
        FD_SET(receipts[0], &readable);
        select(receipts[0] + 1, &readable, NULL, NULL, NULL);
        CHECK(read(receipts[0], &(char){0}, 1) == 1);
    }
    STALL("back-off", ms) {
        Sys_Order(MD5_SkinModels, ms);
        for (int attempt = 0; !atomic_exchange(&models_are_skinned, false); attempt++) {
            if (attempt < 20000) __builtin_ia32_pause();
            else if (attempt < 22000) sched_yield();
            else usleep(1000);
        }
    }
    STALL("loader-read", ms) {
        Sys_Order(FS_ReadPack, ms);
        sem_wait(&is_done);
    }
}

// The main thread.

DISTINCT static void G_RunFrame(void) { WORK_US(varied(3000)); }
DISTINCT static void SV_LinkAllEntities(int ms) { WORK_MS(ms); }
DISTINCT static void NET_Sleep(int ms) { select(0, NULL, NULL, NULL, &(struct timeval){ms / 1000, ms % 1000 * 1000}); }

DISTINCT static void IN_ProbeJoysticks(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) usleep(3000);
}

static char world[2][1 << 20];

DISTINCT static void CL_SnapshotWorld(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        memcpy(world[1], world[0], sizeof world[0]);
        __asm__ volatile("" : : "r"(world) : "memory");
    }
}

DISTINCT static void Con_FlushLog(int ms) {
    static const char line[] = "client 3 connected\n";
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) CHECK(write(console_log, line, strlen(line)) > 0);
}

DISTINCT static void G_SyncStats(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        stats[0]++;
        CHECK(msync(stats, STATS_BYTES, MS_SYNC) == 0);
    }
}

DISTINCT static void Hunk_Touch(int ms) {
    enum { HUNK_BYTES = 48 << 20 };
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        volatile char *hunk = calloc(HUNK_BYTES, 1);
        for (int at = 0; at < HUNK_BYTES && (at % (64 * PAGE) || now_ns() < end_ns); at += PAGE) hunk[at] = 1;
        free((void *)hunk);
    }
}

static sem_t vis_may_start;
static int64_t vis_end_ns;

DISTINCT static void VIS_FlowPortal(void) { WORK_US(150); }

static void *VIS_Thread(void *unused) {
    sem_wait(&vis_may_start);
    while (now_ns() < vis_end_ns) VIS_FlowPortal();
    return unused;
}

// A thread for each portal, which the frame never waits for.
static void VIS_Start(int ms) {
    enum { PORTALS = 36 };
    for (int portal = 0; portal < PORTALS; portal++) pthread_detach(start_thread(NULL, VIS_Thread, NULL));
    vis_end_ns = ns_after_ms(ms);
    for (int portal = 0; portal < PORTALS; portal++) sem_post(&vis_may_start);
}

DISTINCT static void Com_Frame(void) {
    int vis_ms = stall_delegate("new-threads-take-the-cores");
    if (vis_ms) VIS_Start(vis_ms);
    ask_neighbour(GRAB_THE_X_SERVER, stall_delegate("x-server"));
    STALL("select-sleep", ms) NET_Sleep(ms);
    STALL("many-short-sleeps", ms) IN_ProbeJoysticks(ms);
    G_RunFrame();
    STALL("work", ms) SV_LinkAllEntities(ms);
    STALL("copying", ms) CL_SnapshotWorld(ms);
    STALL("synchronous-write", ms) Con_FlushLog(ms);
    STALL("msync", ms) G_SyncStats(ms);
    STALL("calloc", ms) Hunk_Touch(ms);
    Com_WaitForLoader();
}

DISTINCT static void R_RenderView(void) {
    static struct gfx_frame *previous;
    lightmap_ms = stall_delegate("straggler");
    decals_ms = stall_delegate("all-helpers");
    R_DoShare(0);

    struct gfx_frame *frame = gfx_begin();
    gfx_pass(frame, "world", 0);
    gfx_use_new_pipelines(frame, stall_delegate("first-use-of-pipeline"));
    gfx_pass(frame, "fog volumes", stall_delegate("gpu"));
    gfx_pass(frame, "2D", 0);
    while (previous && !gfx_is_finished(previous)) sched_yield();
    gfx_submit(frame);
    gfx_present(frame);
    previous = frame;
}

static void Com_Init(void) {
    pack = create_data_file("pak0.pk3", PACK_BYTES, O_DIRECT);
    console_log = create_data_file("console.log", 0, O_SYNC);
    stats = mmap(NULL, STATS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, create_data_file("stats.db", STATS_BYTES, 0), 0);
    CHECK(stats != MAP_FAILED && pipe(orders) == 0 && pipe(receipts) == 0);
    memset(world, 1, sizeof world);
    sem_init(&has_lock, 0, 0);
    sem_init(&is_done, 0, 0);
    sem_init(&vis_may_start, 0, 0);
    pthread_spin_init(&zone, PTHREAD_PROCESS_PRIVATE);
    pthread_barrier_init(&surfaces_begin, NULL, HELPERS + 1);
    pthread_barrier_init(&surfaces_end, NULL, HELPERS + 1);
    for (intptr_t share = 1; share <= HELPERS; share++) start_thread(NULL, R_HelperThread, (void *)share);
    start_thread(NULL, Sys_LoaderThread, NULL);
}

int main(void) {
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    Com_Init();
    gfx_open("forge");
    start_background_threads();
    uint64_t ticks;
    for (int timer = periodic_timer(11111111); plan_next_frame() && read(timer, &ticks, sizeof ticks) > 0;) {
        Com_Frame();
        R_RenderView();
    }
    gfx_close();
    plan_write_logs();
}
