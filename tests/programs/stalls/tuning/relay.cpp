// A game whose frames pass through relay threads, as under DXVK:
//
//     game -> command stream -> submit (presents) -> fence (waits for the GPU) -> game
//
// Two frames are in flight. The game's limiter sleeps, and spins for its last stretch.

#include <fcntl.h>

#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "bystanders.h"
#include "gfx.h"

using namespace std::chrono_literals;

static const stall stalls[] = {
    {"game-work", "cpu", "resolve_contacts"},
    {"game-work-in-containers", "cpu", "rebuild_name_index"},
    {"game-sleep", "sleep", "wait_for_controller"},
    {"game-read", "io", "read_dialogue", "dialogue.db"},
    {"game-fresh-memory", "page-faults", "grow_particle_pool"},
    {"stream-work", "cpu|lock", "convert_vertex_formats"},
    {"stream-pipeline", "pipeline", "vkCreateComputePipelines"},
    {"first-use-of-pipeline", "pipeline", "vkQueuePresentKHR|vkWaitForFences|LLVM|llvm|compil"},
    {"future", "lock", "unpack_mesh"},
    {"timed-wait", "lock", "transcode_texture"},
    {"mutex", "lock", "compact_cache"},
    {"loader-fsync", "io", "flush_cache_file", "assets.cache"},
    {"loader-pipeline", "pipeline", "vkCreateComputePipelines"},
    {"gpu", "gpu", "shadows"},
    {"overlay", "cpu", "rasterize_glyphs"},
    {"hog", "preempted", NEIGHBOUR_NAME},
};

namespace util {

// A thread that runs what it is given, in order.
class TaskThread {
public:
    explicit TaskThread(const char *name) {
        std::thread([this, name] {
            pthread_setname_np(pthread_self(), name);
            for (;;) take()();
        }).detach();
    }

    template <typename Task> std::future<void> post(Task task) {
        std::packaged_task<void()> packaged(std::move(task));
        auto done = packaged.get_future();
        std::lock_guard lock(mutex_);
        tasks_.push_back(std::move(packaged));
        posted_.notify_one();
        return done;
    }

private:
    std::packaged_task<void()> take() {
        std::unique_lock lock(mutex_);
        posted_.wait(lock, [this] { return !tasks_.empty(); });
        auto task = std::move(tasks_.front());
        tasks_.pop_front();
        return task;
    }

    std::mutex mutex_;
    std::condition_variable posted_;
    std::deque<std::packaged_task<void()>> tasks_;
};

// A count that only rises, and for which threads can wait.
class Timeline {
public:
    void advance() {
        std::lock_guard lock(mutex_);
        value_++;
        changed_.notify_all();
    }

    void wait_for(int value) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return value_ >= value; });
    }

    bool wait_for(int value, std::chrono::milliseconds limit) {
        std::unique_lock lock(mutex_);
        return changed_.wait_for(lock, limit, [&] { return value_ >= value; });
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    int value_ = 0;
};

class FrameLimiter {
public:
    DISTINCT void delay() {
        sleep_until_ns(next_ns_ - spin_ns);
        while (now_ns() < next_ns_) __builtin_ia32_pause();
        next_ns_ = now_ns() + period_ns;
    }

private:
    static constexpr int64_t period_ns = 10'000'000, spin_ns = 1'000'000;
    int64_t next_ns_ = now_ns();
};

} // namespace util

namespace render {

DISTINCT void translate_draws() { WORK_US(varied(1200)); }
DISTINCT void convert_vertex_formats(int ms) { WORK_MS(ms); }

class Device {
public:
    // Hands the frame on, and waits until no more than one other is unfinished.
    void present() {
        stream_.post([this] { record(); });
        finished_.wait_for(++presented_ - 1);
    }

    void wait_until_idle() { finished_.wait_for(presented_); }

private:
    void record() {
        translate_draws();
        STALL("stream-work", ms) convert_vertex_formats(ms);
        STALL("stream-pipeline", ms) gfx_create_pipelines(ms);
        gfx_frame *frame = gfx_begin();
        gfx_begin_marker(frame, "scene");
        gfx_pass(frame, "shadows", stall_delegate("gpu"));
        gfx_pass(frame, "opaque", 0);
        gfx_use_new_pipelines(frame, stall_delegate("first-use-of-pipeline"));
        gfx_end_marker(frame);
        submit_.post([this, frame] { submit(frame); });
    }

    void submit(gfx_frame *frame) {
        gfx_submit(frame);
        if (int ms = stall_delegate("overlay")) gfx_burden_overlay(ms);
        gfx_present(frame);
        fence_.post([this, frame] {
            gfx_wait(frame);
            finished_.advance();
        });
    }

    int presented_ = 0;
    util::Timeline finished_;
    util::TaskThread stream_{"gfx-stream"}, submit_{"gfx-submit"}, fence_{"gfx-fence"};
};

} // namespace render

namespace assets {

DISTINCT void unpack_mesh(int ms) { WORK_MS(ms); }
DISTINCT void transcode_texture(int ms) { WORK_MS(ms); }
DISTINCT void compact_cache(int ms) { WORK_MS(ms); }
DISTINCT void touch_recent_assets() { WORK_US(varied(300)); }

DISTINCT void flush_cache_file(int file, int ms) {
    static char entries[128 << 10];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(pwrite(file, entries, sizeof entries, 0) == sizeof entries && fdatasync(file) == 0);
}

class Library {
public:
    DISTINCT void update() {
        loader_.post(touch_recent_assets);
        STALL("future", ms) loader_.post([ms] { unpack_mesh(ms); }).wait();
        STALL("timed-wait", ms) require_texture(ms);
        STALL("mutex", ms) look_up_while_compacting(ms);
        STALL("loader-fsync", ms) loader_.post([this, ms] { flush_cache_file(cache_file_, ms); }).wait();
        STALL("loader-pipeline", ms) loader_.post([ms] { gfx_create_pipelines(ms); }).wait();
    }

private:
    DISTINCT void require_texture(int ms) {
        loader_.post([this, ms] {
            transcode_texture(ms);
            textures_.advance();
        });
        requested_textures_++;
        while (!textures_.wait_for(requested_textures_, 2ms)) {}
    }

    DISTINCT void look_up_while_compacting(int ms) {
        std::promise<void> locked;
        loader_.post([&, ms] {
            std::lock_guard lock(cache_mutex_);
            locked.set_value();
            compact_cache(ms);
        });
        locked.get_future().wait();
        std::lock_guard lock(cache_mutex_);
    }

    int cache_file_ = create_data_file("assets.cache", 0, 0);
    std::mutex cache_mutex_;
    int requested_textures_ = 0;
    util::Timeline textures_;
    util::TaskThread loader_{"AssetLoader"};
};

} // namespace assets

namespace game {

template <int Microseconds> struct System {
    DISTINCT static void tick() { WORK_US(varied(Microseconds)); }
};

template <typename Shape> DISTINCT void resolve_contacts(int ms) { WORK_MS(ms); }
struct Capsule;

DISTINCT void rebuild_name_index(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        std::map<std::string, int> index;
        for (int entity = 0; entity < 500; entity++) index["entity of the world " + std::to_string(entity)] = entity;
    }
}

DISTINCT void wait_for_controller(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

constexpr int dialogue_bytes = 16 << 20;

// Scattered reads through the page cache, as a database makes them.
DISTINCT void read_dialogue(int file, int ms) {
    char page[4096];
    posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; evict_file(file))
        for (int at = 0; at < dialogue_bytes && now_ns() < end_ns; at += 2 * sizeof page)
            CHECK(pread(file, page, sizeof page, at) == sizeof page);
}

DISTINCT void grow_particle_pool(int ms) {
    // Above malloc's largest threshold for mmap, so that the memory is new every time.
    constexpr size_t bytes = 64 << 20, step = 1 << 20;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        std::unique_ptr<char[]> pool(new char[bytes]);
        for (size_t at = 0; at < bytes && now_ns() < end_ns; at += step) std::memset(&pool[at], 1, step);
        __asm__ volatile("" : : "r"(pool.get()) : "memory");
    }
}

DISTINCT void simulate(int dialogue) {
    ask_neighbour(TAKE_THE_CORES, stall_delegate("hog"));
    STALL("game-sleep", ms) wait_for_controller(ms);
    System<2200>::tick();
    STALL("game-work", ms) resolve_contacts<Capsule>(ms);
    STALL("game-work-in-containers", ms) rebuild_name_index(ms);
    System<1300>::tick();
    STALL("game-read", ms) read_dialogue(dialogue, ms);
    STALL("game-fresh-memory", ms) grow_particle_pool(ms);
}

} // namespace game

int main() {
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    int dialogue = create_data_file("dialogue.db", game::dialogue_bytes, 0);
    gfx_open("relay");
    start_bystanders();
    // Never destroyed, since their threads run until the process ends.
    auto &device = *new render::Device;
    auto &library = *new assets::Library;
    util::FrameLimiter limiter;
    while (plan_next_frame()) {
        library.update();
        game::simulate(dialogue);
        device.present();
        limiter.delay();
    }
    device.wait_until_idle();
    gfx_close();
    plan_write_logs();
}
