// A game that keeps its scripts, its simulation and its log in processes of their own, each started
// from this same file. It has no limiter.

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "background.h"
#include "gfx.h"

static const stall stalls[] = {
    {"hash-table", "cpu", "reindexInventory"},
    {"shared-semaphore", "lock", "compileQuest"},
    {"shared-mutex", "lock", "sweepScriptHeap"},
    {"script-sleep", "sleep", "scriptDelay"},
    {"script-fresh-memory", "page-faults", "growScriptHeap"},
    {"datagram", "lock", "solveTraffic"},
    {"many-round-trips", "lock", "lookUpCitizen"},
    {"thread-of-the-server", "lock", "erodeTerrain"},
    {"signalfd", "lock", "simulateWeather"},
    {"record-lock", "lock", "vacuumDatabase"},
    {"server-read", "io", "fetchDistrict", "city.db"},
    {"full-pipe", "lock", "symbolizeBacktrace"},
    {"popen", "lock", "probeHardware"},
    {"several-children", "lock", "packTexture"},
    {"pipeline", "pipeline", "vkCreateComputePipelines"},
    {"overlay", "cpu", "rasterize_glyphs"},
    {"hog", "preempted", NEIGHBOUR_NAME},
};

namespace outpost {

template <typename Body> void spawn(const char *name, Body body) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, name);
    body();
    _exit(0);
}

// A function and its argument, which mean the same in every process forked from the game.
struct Call {
    void (*function)(int);
    int argument;
};

namespace script {

// In memory that the game shares with the script host.
struct Mailbox {
    sem_t called, returned;
    pthread_mutex_t heap;
    Call call;
};

Mailbox *mailbox;

DISTINCT void runHandlers(int us) { WORK_US(us); }
DISTINCT void compileQuest(int ms) { WORK_MS(ms); }
DISTINCT void scriptDelay(int ms) { poll(nullptr, 0, ms); }

DISTINCT void sweepScriptHeap(int ms) {
    pthread_mutex_lock(&mailbox->heap);
    sem_post(&mailbox->returned);
    WORK_MS(ms);
    pthread_mutex_unlock(&mailbox->heap);
}

DISTINCT void growScriptHeap(int ms) {
    constexpr long bytes = 2 << 20;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; sbrk(-bytes)) {
        auto heap = static_cast<volatile char *>(sbrk(bytes));
        for (long at = 0; at < bytes; at += 4096) heap[at] = 1;
    }
}

void start() {
    void *shared = mmap(nullptr, sizeof *mailbox, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    mailbox = static_cast<Mailbox *>(shared);
    sem_init(&mailbox->called, 1, 0);
    sem_init(&mailbox->returned, 1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&mailbox->heap, &attributes);
    spawn("script-host", [] {
        for (;; sem_post(&mailbox->returned)) {
            sem_wait(&mailbox->called);
            mailbox->call.function(mailbox->call.argument);
        }
    });
}

DISTINCT void call(Call call) {
    mailbox->call = call;
    sem_post(&mailbox->called);
    sem_wait(&mailbox->returned);
}

} // namespace script

namespace sim {

constexpr off_t cityBytes = 16 << 20;
int sockets[2], city, weatherSignal;

void lockCity(short type) {
    struct flock whole {};
    whole.l_type = type;
    CHECK(fcntl(city, F_SETLKW, &whole) == 0);
}

void answer() { CHECK(send(sockets[1], "", 1, 0) == 1); }

DISTINCT void advance(int us) {
    WORK_US(us);
    answer();
}

DISTINCT void solveTraffic(int ms) {
    WORK_MS(ms);
    answer();
}

DISTINCT void lookUpCitizen(int us) {
    WORK_US(us);
    answer();
}

DISTINCT void erodeTerrain(int ms) { WORK_MS(ms); }

void ageTheMap(int ms) {
    std::thread(erodeTerrain, ms).join();
    answer();
}

DISTINCT void simulateWeather(int ms) {
    answer();
    WORK_MS(ms);
    kill(getppid(), SIGRTMIN + 2);
}

DISTINCT void vacuumDatabase(int ms) {
    lockCity(F_WRLCK);
    answer();
    WORK_MS(ms);
    lockCity(F_UNLCK);
}

DISTINCT void fetchDistrict(int ms) {
    alignas(4096) static char rows[32 << 10];
    off_t offset = 0;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; offset = (offset + 7 * sizeof rows) % cityBytes)
        CHECK(pread(city, rows, sizeof rows, offset) == sizeof rows);
    answer();
}

void start() {
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) == 0);
    city = create_data_file("city.db", cityBytes, O_DIRECT);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN + 2);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    weatherSignal = signalfd(-1, &signals, 0);
    spawn("city-sim", [] {
        for (Call call; recv(sockets[1], &call, sizeof call, 0) == sizeof call;) call.function(call.argument);
    });
}

DISTINCT void call(Call call) {
    CHECK(send(sockets[0], &call, sizeof call, 0) == sizeof call);
    pollfd answered{sockets[0], POLLIN, 0};
    while (poll(&answered, 1, 20) < 1) {}
    char byte;
    CHECK(recv(sockets[0], &byte, 1, 0) == 1);
}

} // namespace sim

namespace logging {

struct Record {
    int backtraceMs;
    char text[1020];
};

int records[2];

DISTINCT void symbolizeBacktrace(int ms) { WORK_MS(ms); }

void start() {
    CHECK(pipe(records) == 0 && fcntl(records[1], F_SETPIPE_SZ, 4 * sizeof(Record)) > 0);
    spawn("logger", [] {
        for (Record record; read(records[0], &record, sizeof record) == sizeof record;)
            if (record.backtraceMs) symbolizeBacktrace(record.backtraceMs);
    });
}

DISTINCT void write(int backtraceMs) {
    Record record{backtraceMs, "tick"};
    CHECK(::write(records[1], &record, sizeof record) == sizeof record);
}

} // namespace logging

namespace tools {

DISTINCT void probeHardware(int64_t end_ns) {
    while (now_ns() < end_ns) WORK_US(500);
}

DISTINCT void packTexture(int64_t end_ns) {
    while (now_ns() < end_ns) WORK_US(500);
}

// Starts this program again, through the shell, as a tool that works for `ms`.
FILE *open(const char *tool, int ms) {
    std::string command = std::string(program_invocation_name) + " " + tool + " " + std::to_string(ns_after_ms(ms));
    FILE *output = popen(command.c_str(), "r");
    CHECK(output);
    return output;
}

void run(const std::string &tool, int64_t end_ns) {
    work_steps_per_us = 500;
    tool == "probe" ? probeHardware(end_ns) : packTexture(end_ns);
    std::puts("done");
}

} // namespace tools

DISTINCT void updateAgents() { WORK_US(varied(4500)); }

DISTINCT size_t reindexInventory(int ms) {
    size_t items = 0;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        std::unordered_map<int, std::vector<int>> owners;
        for (int item = 0; item < 1500; item++) owners[item * 31 % 499].push_back(item);
        items += owners.size();
    }
    return items;
}

DISTINCT void runScripts() {
    script::call({script::runHandlers, varied(900)});
    STALL("shared-semaphore", ms) script::call({script::compileQuest, ms});
    STALL("script-sleep", ms) script::call({script::scriptDelay, ms});
    STALL("script-fresh-memory", ms) script::call({script::growScriptHeap, ms});
    STALL("shared-mutex", ms) {
        script::call({script::sweepScriptHeap, ms});
        pthread_mutex_lock(&script::mailbox->heap);
        pthread_mutex_unlock(&script::mailbox->heap);
        sem_wait(&script::mailbox->returned);
    }
}

DISTINCT void stepSimulation() {
    sim::call({sim::advance, varied(1200)});
    STALL("datagram", ms) sim::call({sim::solveTraffic, ms});
    STALL("many-round-trips", ms) {
        for (int citizen = 0; citizen < ms; citizen++) sim::call({sim::lookUpCitizen, 900});
    }
    STALL("thread-of-the-server", ms) sim::call({sim::ageTheMap, ms});
    STALL("server-read", ms) sim::call({sim::fetchDistrict, ms});
    STALL("signalfd", ms) {
        sim::call({sim::simulateWeather, ms});
        signalfd_siginfo signal;
        CHECK(read(sim::weatherSignal, &signal, sizeof signal) == sizeof signal);
    }
    STALL("record-lock", ms) {
        sim::call({sim::vacuumDatabase, ms});
        sim::lockCity(F_RDLCK);
        sim::lockCity(F_UNLCK);
    }
}

DISTINCT void runTools() {
    STALL("popen", ms) {
        FILE *output = tools::open("probe", ms);
        char line[16];
        CHECK(std::fgets(line, sizeof line, output));
        pclose(output);
    }
    STALL("several-children", ms) {
        for (int64_t end_ns = ns_after_ms(ms - 10); now_ns() < end_ns;) {
            FILE *output = tools::open("pack", 25);
            while (std::fgetc(output) != EOF) {}
            pclose(output);
        }
    }
}

DISTINCT void frame() {
    ask_neighbour(TAKE_THE_CORES, stall_delegate("hog"));
    updateAgents();
    STALL("hash-table", ms) reindexInventory(ms);
    runScripts();
    stepSimulation();
    runTools();
    logging::write(0);
    STALL("full-pipe", ms) {
        logging::write(ms);
        for (int line = 0; line < 12; line++) logging::write(0);
    }
    STALL("pipeline", ms) gfx_create_pipelines(ms);

    gfx_frame *frame = gfx_begin();
    gfx_pass(frame, "city", 0);
    gfx_submit(frame);
    if (int ms = stall_delegate("overlay")) gfx_burden_overlay(ms);
    gfx_present(frame);
    gfx_wait(frame);
}

} // namespace outpost

int main(int argumentCount, char **arguments) {
    if (argumentCount == 3) {
        outpost::tools::run(arguments[1], std::atoll(arguments[2]));
        return 0;
    }
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    outpost::script::start();
    outpost::sim::start();
    outpost::logging::start();
    gfx_open("outpost");
    start_background_threads();
    while (plan_next_frame()) outpost::frame();
    gfx_close();
    plan_write_logs();
}
