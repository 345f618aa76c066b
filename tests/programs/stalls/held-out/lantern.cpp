// A game whose graphics thread polls for each frame instead of blocking, and whose parallel loops are
// OpenMP's. Its scripts run on fibres. Its limiter naps a millisecond at a time.

#include <fcntl.h>
#include <omp.h>
#include <signal.h>
#include <ucontext.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <future>
#include <sstream>
#include <thread>
#include <vector>

#include "background.h"
#include "gfx.h"

using namespace std::chrono_literals;

static const stall stalls[] = {
    {"fibre", "cpu", "spawn_dungeon"},
    {"mathematics", "cpu", "bake_noise"},
    {"formatting", "cpu", "dump_scene"},
    {"inlined", "cpu", "rebalance_tree"},
    {"graphics-work", "cpu|lock", "upload_skinning"},
    {"graphics-sleep", "sleep", "wait_for_headset"},
    {"graphics-gpu-memory", "gpu-memory", "vkAllocateMemory"},
    {"parallel-loop", "cpu|lock", "advect_smoke"},
    {"uneven-parallel-loop", "lock", "fracture_mesh"},
    {"polled-future", "lock", "import_prefab"},
    {"polled-future-reads", "io", "read_bundle", "shared.assets"},
    {"thread-for-each-item", "lock", "mesh_chunk"},
    {"stop-the-world", "lock", "trace_roots"},
    {"growing-vector", "page-faults", "resize_heightfield"},
    {"pool-takes-the-cores", "preempted", "precompute_visibility"},
    {"gpu", "gpu", "Transparent"},
};

namespace base {

template <typename Condition> DISTINCT void poll_until(Condition is_met) {
    for (int spins = 0; !is_met(); spins++) {
        if (spins < 2000) __builtin_ia32_pause();
        else std::this_thread::sleep_for(700us);
    }
}

class Fibre {
public:
    void run(void (*script)(int), int argument) {
        getcontext(&own_);
        own_.uc_stack = {stack_.data(), 0, stack_.size()};
        own_.uc_link = &caller_;
        makecontext(&own_, reinterpret_cast<void (*)()>(script), 1, argument);
        swapcontext(&caller_, &own_);
    }

private:
    std::vector<char> stack_ = std::vector<char>(64 << 10);
    ucontext_t own_, caller_;
};

// Threads that sleep until they are all told to work at once. Nobody waits for them.
class Pool {
public:
    Pool(int threads, void (*step)()) {
        for (int index = 0; index < threads; index++) {
            std::thread([this, step] {
                for (;;) {
                    std::unique_lock lock(mutex_);
                    started_.wait(lock, [this] { return now_ns() < end_ns_; });
                    lock.unlock();
                    while (now_ns() < end_ns_) step();
                }
            }).detach();
        }
    }

    void work_for(int ms) {
        end_ns_ = ns_after_ms(ms);
        started_.notify_all();
    }

private:
    std::mutex mutex_;
    std::condition_variable started_;
    std::atomic<int64_t> end_ns_ = 0;
};

} // namespace base

namespace gc {

std::atomic<bool> is_collecting;

DISTINCT void trace_roots(int ms) { WORK_MS(ms); }

// The signal parks the main thread wherever it is, until the collection is over.
void collect(pthread_t mutator, int ms) {
    is_collecting = true;
    pthread_kill(mutator, SIGRTMIN);
    trace_roots(ms);
    is_collecting = false;
    is_collecting.notify_all();
}

void park(int) { is_collecting.wait(true); }

} // namespace gc

namespace graphics {

std::atomic<int> recorded, presented;

DISTINCT void replay_commands() { WORK_US(varied(1800)); }
DISTINCT void upload_skinning(int ms) { WORK_MS(ms); }
DISTINCT void wait_for_headset(int ms) { std::this_thread::sleep_for(1ms * ms); }

void *run(void *) {
    for (;; presented++) {
        base::poll_until([] { return recorded > presented; });
        replay_commands();
        STALL("graphics-work", ms) upload_skinning(ms);
        STALL("graphics-sleep", ms) wait_for_headset(ms);
        STALL("graphics-gpu-memory", ms) gfx_allocate_memory(ms);
        gfx_frame *frame = gfx_begin();
        gfx_begin_marker(frame, "Camera");
        gfx_pass(frame, "Opaque", 0);
        gfx_pass(frame, "Transparent", stall_delegate("gpu"));
        gfx_end_marker(frame);
        gfx_submit(frame);
        gfx_present(frame);
        gfx_wait(frame);
    }
}

} // namespace graphics

namespace lantern {

constexpr off_t bundle_bytes = 16 << 20;

DISTINCT void run_behaviours(int us) { WORK_US(us); }
DISTINCT void spawn_dungeon(int ms) { WORK_MS(ms); }
DISTINCT void move_particles() { WORK_US(varied(200)); }
DISTINCT void advect_smoke() { WORK_US(250); }
DISTINCT void fracture_mesh(int ms) { WORK_MS(ms); }
DISTINCT void import_prefab(int ms) { WORK_MS(ms); }
DISTINCT void mesh_chunk() { WORK_US(1200); }
DISTINCT void precompute_visibility() { WORK_US(120); }

[[gnu::always_inline]] inline void rebalance_tree(int ms) { WORK_MS(ms); }

DISTINCT double bake_noise(int ms) {
    double sum = 0;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        for (int texel = 1; texel < 2000; texel++) sum += std::pow(std::sin(texel + sum) + 2, 1.7);
    return sum;
}

DISTINCT void dump_scene(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        std::ostringstream text;
        for (int object = 0; object < 300; object++) text << "position: " << object * 0.37 << '\n';
    }
}

DISTINCT void read_bundle(int bundle, int ms) {
    alignas(4096) static char block[1 << 20];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        if (read(bundle, block, sizeof block) <= 0) lseek(bundle, 0, SEEK_SET);
}

DISTINCT void resize_heightfield(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        std::vector<float> heights;
        // Beyond what malloc takes from its own heap.
        heights.reserve(10 << 20);
        while (heights.size() < heights.capacity() && now_ns() < end_ns) heights.resize(heights.size() + (1 << 17));
    }
}

template <typename Body> void parallel_for(int count, Body body) {
#pragma omp parallel for num_threads(2) schedule(static)
    for (int index = 0; index < count; index++) body(index);
}

template <typename Result> void finish(std::future<Result> pending) {
    base::poll_until([&] { return pending.wait_for(0s) == std::future_status::ready; });
}

class Player {
public:
    DISTINCT void loop() {
        int64_t next_frame_ns = ns_after_ms(13);
        if (int ms = stall_delegate("pool-takes-the-cores")) pool_.work_for(ms);
        if (int ms = stall_delegate("stop-the-world")) std::thread(gc::collect, pthread_self(), ms).detach();
        update();
        simulate();
        load();
        base::poll_until([] { return graphics::presented == graphics::recorded; });
        graphics::recorded++;
        while (now_ns() < next_frame_ns) std::this_thread::sleep_for(1ms);
    }

private:
    DISTINCT void update() {
        fibre_.run(run_behaviours, varied(3500));
        STALL("fibre", ms) fibre_.run(spawn_dungeon, ms);
        STALL("mathematics", ms) bake_noise(ms);
        STALL("formatting", ms) dump_scene(ms);
        STALL("inlined", ms) rebalance_tree(ms);
        STALL("growing-vector", ms) resize_heightfield(ms);
    }

    DISTINCT void simulate() {
        parallel_for(6, [](int) { move_particles(); });
        STALL("parallel-loop", ms) parallel_for(6 * ms, [](int) { advect_smoke(); });
        STALL("uneven-parallel-loop", ms) {
            parallel_for(2, [ms](int) {
                if (omp_get_thread_num() != 0) fracture_mesh(ms);
            });
        }
    }

    DISTINCT void load() {
        STALL("polled-future", ms) finish(std::async(std::launch::async, import_prefab, ms));
        STALL("polled-future-reads", ms) finish(std::async(std::launch::async, read_bundle, bundle_, ms));
        STALL("thread-for-each-item", ms) {
            for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) std::jthread joined(mesh_chunk);
        }
    }

    int bundle_ = create_data_file("shared.assets", bundle_bytes, O_DIRECT);
    base::Fibre fibre_;
    base::Pool pool_{32, precompute_visibility};
};

} // namespace lantern

int main() {
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    signal(SIGRTMIN, gc::park);
    gfx_open("lantern");
    start_background_threads();
    start_thread("GfxDeviceWorker", graphics::run, nullptr);
    // Never destroyed, since its threads run until the process ends.
    auto *player = new lantern::Player;
    while (plan_next_frame()) player->loop();
    base::poll_until([] { return graphics::presented == graphics::recorded; });
    gfx_close();
    plan_write_logs();
}
