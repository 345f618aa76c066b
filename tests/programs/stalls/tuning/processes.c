// An uncapped game of several processes, which waits through the kernel in many ways. It talks to a
// broker through pipes, as Wine does to wineserver, and to a world server through a socket.

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "bystanders.h"
#include "gfx.h"

static const struct stall stalls[] = {
    {"futex", "lock", "inflate_bundle"},
    {"eventfd", "lock", "parse_scene"},
    {"eventfd-in-poll", "lock", "resample_sound"},
    {"epoll-with-timeouts", "lock", "verify_checksums"},
    {"signal", "lock", "link_scripts"},
    {"stop-the-world", "lock", "mark_heap"},
    {"address-space-lock", "lock|page-faults", "reserve_arena"},
    {"pipe", "lock", "rebuild_registry"},
    {"through-the-broker", "lock", "bake_impostors"},
    {"socket", "lock", "generate_chunk"},
    {"server-fsync", "io", "save_region", "region.dat"},
    {"server-sleep", "sleep", "back_off"},
    {"file-lock", "lock", "migrate_profile"},
    {"child-exit", "lock", "convert_model"},
    {"work", "cpu", "layout_interface"},
    {"gpu", "gpu", "water"},
};

enum operation { PING, REBUILD, WAIT_FOR_EVENT, SET_EVENT, GENERATE, SAVE, BACK_OFF, MIGRATE };

struct request {
    enum operation operation;
    int ms;
};

static void send_request(int to, enum operation operation, int ms) {
    struct request request = {operation, ms};
    CHECK(write(to, &request, sizeof request) == sizeof request);
}

static void reply(int to) { CHECK(write(to, "", 1) == 1); }

static void await_reply(int from) { CHECK(read(from, &(char){0}, 1) == 1); }

// The other processes.

DISTINCT static void look_up_handle(void) { WORK_US(20); }
DISTINCT static void rebuild_registry(int ms) { WORK_MS(ms); }

static void run_broker(int requests, int replies) {
    struct request request;
    while (read(requests, &request, sizeof request) == sizeof request) {
        look_up_handle();
        if (request.operation == REBUILD) rebuild_registry(request.ms);
        // A wait is answered when another thread sets the event.
        if (request.operation != WAIT_FOR_EVENT) reply(replies);
    }
}

DISTINCT static void tick_world(void) { WORK_US(varied(500)); }
DISTINCT static void generate_chunk(int ms) { WORK_MS(ms); }
DISTINCT static void migrate_profile(int ms) { WORK_MS(ms); }
DISTINCT static void back_off(int ms) { usleep(ms * 1000); }

DISTINCT static void save_region(int file, int ms) {
    static char blocks[32 << 10];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(write(file, blocks, sizeof blocks) == sizeof blocks && fsync(file) == 0);
}

static int open_profile(void) {
    int file = open("profile.lock", O_RDWR | O_CREAT, 0644);
    CHECK(file >= 0);
    return file;
}

static void run_world_server(int requests, int replies) {
    int region = create_data_file("region.dat", 0, 0), profile = open_profile();
    struct request request;
    while (recv(requests, &request, sizeof request, MSG_WAITALL) == sizeof request) {
        tick_world();
        if (request.operation == GENERATE) generate_chunk(request.ms);
        if (request.operation == SAVE) save_region(region, request.ms);
        if (request.operation == BACK_OFF) back_off(request.ms);
        if (request.operation == MIGRATE) flock(profile, LOCK_EX);
        reply(replies);
        if (request.operation == MIGRATE) {
            migrate_profile(request.ms);
            flock(profile, LOCK_UN);
        }
    }
}

DISTINCT static void convert_model(int ms) {
    int64_t end_ns = ns_after_ms(ms);
    calibrate_work();
    while (now_ns() < end_ns) WORK_MS(1);
}

static void start_process(const char *name, void (*run)(int, int), int requests, int replies) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child) return;
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run(requests, replies);
    _exit(0);
}

// The game's worker thread, and the tasks that it runs.

enum { SIGNAL_DONE = SIGUSR1, SIGNAL_SUSPEND = SIGPWR, SIGNAL_RESUME = SIGXCPU };

static pthread_t main_thread;
static int to_broker, from_broker, world_server, event, poller, profile;
static atomic_int bundle_is_ready;
static sem_t task_posted, task_started;
static void (*task)(int ms);
static int task_ms;
static size_t arena_bytes_per_ms;

static void *run_worker(void *unused) {
    for (;;) {
        sem_wait(&task_posted);
        task(task_ms);
    }
    return unused;
}

static void post_task(void (*run)(int ms), int ms) {
    task = run;
    task_ms = ms;
    sem_post(&task_posted);
}

DISTINCT static void inflate_bundle(int ms) {
    WORK_MS(ms);
    bundle_is_ready = true;
    syscall(SYS_futex, &bundle_is_ready, FUTEX_WAKE_PRIVATE, 1);
}

DISTINCT static void parse_scene(int ms) {
    WORK_MS(ms);
    eventfd_write(event, 1);
}

DISTINCT static void resample_sound(int ms) {
    WORK_MS(ms);
    eventfd_write(event, 1);
}

DISTINCT static void verify_checksums(int ms) {
    WORK_MS(ms);
    eventfd_write(event, 1);
}

DISTINCT static void link_scripts(int ms) {
    WORK_MS(ms);
    pthread_kill(main_thread, SIGNAL_DONE);
}

DISTINCT static void bake_impostors(int ms) {
    WORK_MS(ms);
    send_request(to_broker, SET_EVENT, 0);
}

DISTINCT static void mark_heap(int ms) { WORK_MS(ms); }

// As Boehm's collector does: a signal stops the main thread wherever it is.
static void collect_garbage(int ms) {
    pthread_kill(main_thread, SIGNAL_SUSPEND);
    mark_heap(ms);
    pthread_kill(main_thread, SIGNAL_RESUME);
}

static void resume(int signal) { (void)signal; }

static void suspend(int signal) {
    (void)signal;
    sigset_t all_but_resume;
    sigfillset(&all_but_resume);
    sigdelset(&all_but_resume, SIGNAL_RESUME);
    sigsuspend(&all_but_resume);
}

// The kernel holds the lock of the address space while it fills the mapping.
DISTINCT static void reserve_arena(size_t bytes) {
    void *arena = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(arena != MAP_FAILED);
    munmap(arena, bytes);
}

static void prepare_next_level(int ms) {
    sem_post(&task_started);
    reserve_arena(ms * arena_bytes_per_ms);
}

// The main thread.

DISTINCT static void move_actors(void) { WORK_US(varied(3000)); }
DISTINCT static void update_camera(void) { WORK_US(varied(2000)); }
DISTINCT static void layout_interface(int ms) { WORK_MS(ms); }

DISTINCT static void call_broker(enum operation operation, int ms) {
    send_request(to_broker, operation, ms);
    await_reply(from_broker);
}

DISTINCT static void call_world_server(enum operation operation, int ms) {
    send_request(world_server, operation, ms);
    await_reply(world_server);
}

DISTINCT static void map_scratch_page(void) { munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096); }

DISTINCT static void wait_for_worker(void) {
    eventfd_t count;
    STALL("futex", ms) {
        bundle_is_ready = false;
        post_task(inflate_bundle, ms);
        while (!bundle_is_ready) syscall(SYS_futex, &bundle_is_ready, FUTEX_WAIT_PRIVATE, false, NULL);
    }
    STALL("eventfd", ms) {
        post_task(parse_scene, ms);
        eventfd_read(event, &count);
    }
    STALL("eventfd-in-poll", ms) {
        post_task(resample_sound, ms);
        poll(&(struct pollfd){event, POLLIN}, 1, -1);
        eventfd_read(event, &count);
    }
    STALL("epoll-with-timeouts", ms) {
        post_task(verify_checksums, ms);
        while (epoll_wait(poller, &(struct epoll_event){0}, 1, 4) < 1) {}
        eventfd_read(event, &count);
    }
    STALL("signal", ms) {
        sigset_t done;
        sigemptyset(&done);
        sigaddset(&done, SIGNAL_DONE);
        post_task(link_scripts, ms);
        sigwaitinfo(&done, NULL);
    }
    STALL("through-the-broker", ms) {
        post_task(bake_impostors, ms);
        call_broker(WAIT_FOR_EVENT, 0);
    }
}

DISTINCT static void wait_for_other_processes(void) {
    STALL("pipe", ms) call_broker(REBUILD, ms);
    STALL("socket", ms) call_world_server(GENERATE, ms);
    STALL("server-fsync", ms) call_world_server(SAVE, ms);
    STALL("server-sleep", ms) call_world_server(BACK_OFF, ms);
    STALL("file-lock", ms) {
        call_world_server(MIGRATE, ms);
        flock(profile, LOCK_EX);
        flock(profile, LOCK_UN);
    }
    STALL("child-exit", ms) {
        char length[16];
        snprintf(length, sizeof length, "%d", ms);
        pid_t child;
        CHECK(posix_spawn(&child, program_invocation_name, NULL, NULL, (char *[]){"convert", length, NULL}, environ) == 0);
        waitpid(child, NULL, 0);
    }
}

DISTINCT static void update(void) {
    call_broker(PING, 0);
    call_world_server(PING, 0);
    int ms;
    if ((ms = stall_delegate("stop-the-world"))) post_task(collect_garbage, ms);
    if ((ms = stall_delegate("address-space-lock"))) {
        post_task(prepare_next_level, ms);
        sem_wait(&task_started);
    }
    move_actors();
    map_scratch_page();
    wait_for_worker();
    call_broker(PING, 0);
    wait_for_other_processes();
    update_camera();
    STALL("work", ms) layout_interface(ms);
}

DISTINCT static void draw(void) {
    struct gfx_frame *frame = gfx_begin();
    gfx_pass(frame, "terrain", 0);
    gfx_pass(frame, "water", stall_delegate("gpu"));
    gfx_submit(frame);
    gfx_present(frame);
    gfx_wait(frame);
}

static void start_other_processes(void) {
    int requests[2], replies[2], sockets[2];
    CHECK(pipe(requests) == 0 && pipe(replies) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    start_process("broker", run_broker, requests[0], replies[1]);
    start_process("world-server", run_world_server, sockets[1], sockets[1]);
    to_broker = requests[1];
    from_broker = replies[0];
    world_server = sockets[0];
    profile = open_profile();
}

static void start_worker(void) {
    main_thread = pthread_self();
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGNAL_DONE);
    sigaddset(&blocked, SIGNAL_RESUME);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGNAL_SUSPEND, suspend);
    signal(SIGNAL_RESUME, resume);

    event = eventfd(0, 0);
    poller = epoll_create1(0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, event, &(struct epoll_event){EPOLLIN}) == 0);
    sem_init(&task_posted, 0, 0);
    sem_init(&task_started, 0, 0);

    const int64_t trial_bytes = 64 << 20, start_ns = now_ns();
    reserve_arena(trial_bytes);
    arena_bytes_per_ms = trial_bytes * 1000000 / (now_ns() - start_ns);
    start_thread("Worker", run_worker, NULL);
}

int main(int argument_count, char **arguments) {
    if (argument_count == 2) {
        convert_model(atoi(arguments[1]));
        return 0;
    }
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    start_other_processes();
    start_worker();
    gfx_open("processes");
    start_bystanders();
    while (plan_next_frame()) {
        update();
        draw();
    }
    gfx_close();
    plan_write_logs();
}
