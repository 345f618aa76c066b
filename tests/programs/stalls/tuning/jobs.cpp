// A game on a job system. Its workers spin before they sleep, and its main thread waits for them
// in each of the ways that engines do.

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "bystanders.h"
#include "gfx.h"

static const stall stalls[] = {
    {"main-work", "cpu", "rehash_entities"},
    {"block", "lock", "bake_navmesh"},
    {"spin", "lock", "solve_cloth"},
    {"yield", "lock", "build_occluders"},
    {"nap", "lock", "trace_audio_paths"},
    {"spin-lock", "lock", "defragment_pool"},
    {"job-in-templates", "lock", "sort_draw_keys"},
    {"short-jobs", "lock", "cull_cluster"},
    {"short-jobs-with-help", "cpu|lock", "skin_crowd_member"},
    {"chain-of-jobs", "lock", "relax_constraints"},
    {"short-lived-threads", "lock", "decode_tile"},
    {"one-new-thread", "lock", "compress_screenshot"},
    {"job-sleep", "sleep", "throttle_upload"},
    {"job-read", "io", "stream_terrain", "terrain.bin"},
    {"job-fresh-memory", "page-faults", "zero_voxels"},
    {"own-threads-take-the-cores", "preempted", "bake_light_probe"},
};

// Many engines call their own namespace this, as Rust's standard library does.
namespace core {

enum class Wait { block, spin, yield, nap, help };

class JobSystem {
public:
    explicit JobSystem(int workers) {
        for (int index = 0; index < workers; index++) {
            std::thread([this, index] {
                pthread_setname_np(pthread_self(), ("Job.Worker " + std::to_string(index)).c_str());
                for (;;) work();
            }).detach();
        }
    }

    template <typename Job> void add(int count, Job job) {
        std::lock_guard lock(mutex_);
        jobs_.insert(jobs_.end(), count, job);
        queued_ += count;
        unfinished_ += count;
        added_.notify_all();
    }

    DISTINCT void wait(Wait how) {
        while (unfinished_) {
            switch (how) {
            case Wait::block: block(); break;
            case Wait::spin: __builtin_ia32_pause(); break;
            case Wait::yield: std::this_thread::yield(); break;
            case Wait::nap: usleep(500); break;
            case Wait::help: if (!run_one()) block(); break;
            }
        }
    }

    template <typename Job> void run(int count, Wait how, Job job) {
        add(count, job);
        wait(how);
    }

private:
    void block() {
        std::unique_lock lock(mutex_);
        finished_.wait(lock, [this] { return !unfinished_; });
    }

    bool run_one() {
        std::unique_lock lock(mutex_);
        if (jobs_.empty()) return false;
        auto job = std::move(jobs_.front());
        jobs_.pop_front();
        queued_--;
        lock.unlock();
        job();
        lock.lock();
        if (--unfinished_ == 0) finished_.notify_all();
        return true;
    }

    void work() {
        while (run_one()) {}
        for (int64_t end_ns = now_ns() + 100'000; !queued_ && now_ns() < end_ns;) __builtin_ia32_pause();
        std::unique_lock lock(mutex_);
        added_.wait(lock, [this] { return !jobs_.empty(); });
    }

    std::mutex mutex_;
    std::condition_variable added_, finished_;
    std::deque<std::function<void()>> jobs_;
    std::atomic<int> queued_ = 0, unfinished_ = 0;
};

class SpinLock {
public:
    DISTINCT void lock() {
        while (held_.exchange(true)) __builtin_ia32_pause();
    }
    void unlock() { held_ = false; }
    bool is_held() const { return held_; }

private:
    std::atomic<bool> held_ = false;
};

DISTINCT void rehash_entities(int ms) { WORK_MS(ms); }
DISTINCT void defragment_pool(int ms) { WORK_MS(ms); }

} // namespace core

namespace world {

using core::Wait;

constexpr int terrain_bytes = 16 << 20;

DISTINCT void run_scripts() { WORK_US(varied(2500)); }
DISTINCT void animate_skeleton() { WORK_US(varied(250)); }
DISTINCT void bake_navmesh(int ms) { WORK_MS(ms); }
DISTINCT void solve_cloth(int ms) { WORK_MS(ms); }
DISTINCT void build_occluders(int ms) { WORK_MS(ms); }
DISTINCT void trace_audio_paths(int ms) { WORK_MS(ms); }
DISTINCT void compress_screenshot(int ms) { WORK_MS(ms); }
DISTINCT void cull_cluster() { WORK_US(250); }
DISTINCT void skin_crowd_member() { WORK_US(250); }
DISTINCT void relax_constraints() { WORK_US(500); }
DISTINCT void decode_tile() { WORK_MS(2); }
DISTINCT void bake_light_probe() { WORK_US(100); }
DISTINCT void throttle_upload(int ms) { usleep(ms * 1000); }

DISTINCT void sort_draw_keys(int ms) {
    std::vector<uint32_t> keys(8192, 1);
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        uint32_t key = keys.back();
        std::generate(keys.begin(), keys.end(), [&] { return key = key * 1664525 + 1013904223; });
        std::sort(keys.begin(), keys.end());
    }
}

DISTINCT void stream_terrain(int file, int ms) {
    alignas(4096) static char chunk[256 << 10];
    off_t offset = 0;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; offset = (offset + sizeof chunk) % terrain_bytes)
        CHECK(pread(file, chunk, sizeof chunk, offset) == sizeof chunk);
}

DISTINCT void zero_voxels(int ms) {
    alignas(4096) static volatile char voxels[8 << 20];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        for (size_t at = 0; at < sizeof voxels; at += 4096) voxels[at] = 0;
        madvise(const_cast<char *>(voxels), sizeof voxels, MADV_DONTNEED);
    }
}

// Far more threads than cores. The frame never waits for them.
class LightBaker {
public:
    LightBaker() {
        pthread_barrier_init(&start_, nullptr, threads + 1);
        for (int index = 0; index < threads; index++) {
            std::thread([this] {
                pthread_setname_np(pthread_self(), "Background");
                for (;;) {
                    pthread_barrier_wait(&start_);
                    while (now_ns() < end_ns_) bake_light_probe();
                }
            }).detach();
        }
    }

    void start(int ms) {
        end_ns_ = ns_after_ms(ms);
        pthread_barrier_wait(&start_);
    }

private:
    static constexpr int threads = 40;
    pthread_barrier_t start_;
    std::atomic<int64_t> end_ns_ = 0;
};

class World {
public:
    DISTINCT void update() {
        if (int ms = stall_delegate("own-threads-take-the-cores")) baker_.start(ms);
        run_scripts();
        STALL("main-work", ms) core::rehash_entities(ms);
        jobs_.run(10, Wait::help, animate_skeleton);
        run_long_jobs();
        run_short_jobs();
        STALL("spin-lock", ms) allocate_while_defragmenting(ms);
        STALL("short-lived-threads", ms) decode_tiles(ms);
        STALL("one-new-thread", ms) std::thread([ms] { compress_screenshot(ms); }).join();
    }

private:
    void run_long_jobs() {
        STALL("block", ms) jobs_.run(1, Wait::block, [ms] { bake_navmesh(ms); });
        STALL("spin", ms) jobs_.run(1, Wait::spin, [ms] { solve_cloth(ms); });
        STALL("yield", ms) jobs_.run(1, Wait::yield, [ms] { build_occluders(ms); });
        STALL("nap", ms) jobs_.run(1, Wait::nap, [ms] { trace_audio_paths(ms); });
        STALL("job-in-templates", ms) jobs_.run(1, Wait::block, [ms] { sort_draw_keys(ms); });
        STALL("job-sleep", ms) jobs_.run(1, Wait::block, [ms] { throttle_upload(ms); });
        STALL("job-read", ms) jobs_.run(1, Wait::nap, [this, ms] { stream_terrain(terrain_, ms); });
        STALL("job-fresh-memory", ms) jobs_.run(1, Wait::block, [ms] { zero_voxels(ms); });
    }

    // Beside the other threads, two cores finish about six jobs of 250 µs in a millisecond.
    void run_short_jobs() {
        STALL("short-jobs", ms) jobs_.run(6 * ms, Wait::block, cull_cluster);
        STALL("short-jobs-with-help", ms) jobs_.run(6 * ms, Wait::help, skin_crowd_member);
        STALL("chain-of-jobs", ms) {
            for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) jobs_.run(1, Wait::block, relax_constraints);
        }
    }

    void allocate_while_defragmenting(int ms) {
        jobs_.add(1, [this, ms] {
            std::lock_guard lock(pool_lock_);
            core::defragment_pool(ms);
        });
        while (!pool_lock_.is_held()) std::this_thread::yield();
        std::lock_guard lock(pool_lock_);
    }

    static void decode_tiles(int ms) {
        for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
            std::thread left(decode_tile), right(decode_tile);
            left.join();
            right.join();
        }
    }

    int terrain_ = create_data_file("terrain.bin", terrain_bytes, O_DIRECT);
    core::JobSystem jobs_{3};
    core::SpinLock pool_lock_;
    LightBaker baker_;
};

DISTINCT void draw() {
    gfx_frame *frame = gfx_begin();
    gfx_pass(frame, "world", 0);
    gfx_submit(frame);
    gfx_present(frame);
    gfx_wait(frame);
}

} // namespace world

int main() {
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    gfx_open("jobs");
    start_bystanders();
    // Never destroyed, since its threads run until the process ends.
    auto &world = *new world::World;
    while (plan_next_frame()) {
        int64_t next_frame_ns = ns_after_ms(9);
        world.update();
        world::draw();
        sleep_until_ns(next_frame_ns);
    }
    gfx_close();
    plan_write_logs();
}
