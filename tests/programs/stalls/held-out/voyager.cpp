// Three pipelined threads and a task graph. The last of the three presents at 50 Hz, as with vsync.

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>

#include <atomic>
#include <functional>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <queue>
#include <regex>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "background.h"
#include "gfx.h"

static const stall stalls[] = {
    {"recursion", "cpu", "MarkReachable"},
    {"many-functions", "cpu", "BeginPlayForLevel|::OnSpawn"},
    {"regex", "cpu", "FilterChatMessage"},
    {"render-work", "cpu|lock", "CacheMeshDrawCommands"},
    {"presenter-work", "cpu|lock", "DeleteRetiredResources"},
    {"presenter-misses-refresh", "cpu|lock", "PatchDescriptors", nullptr, 22},
    {"latch", "lock", "EvaluatePose"},
    {"shared-mutex", "lock", "RebuildAssetRegistry"},
    {"atomic-wait", "lock", "BuildLandscapeCollision"},
    {"two-hops", "lock", "DecryptPakIndex"},
    {"render-waits-for-task", "lock", "ComputeRelevance"},
    {"task-sleep", "sleep", "PollPlatformService"},
    {"task-mapped-file", "page-faults", "SerializeExports", "content.ucas"},
    {"game-fsync", "io", "WriteSaveSlot", "slot0.sav"},
    {"render-pipeline", "pipeline", "vkCreateComputePipelines"},
    {"task-gpu-memory", "gpu-memory", "vkAllocateMemory"},
    {"gpu", "gpu", "ScreenProbeGather"},
    {"overlay", "cpu", "rasterize_glyphs"},
    {"hog", "preempted", NEIGHBOUR_NAME},
};

namespace engine::threading {

class Semaphore {
public:
    explicit Semaphore(unsigned count = 0) { sem_init(&semaphore_, 0, count); }
    void Acquire() { sem_wait(&semaphore_); }
    void Release() { sem_post(&semaphore_); }

private:
    sem_t semaphore_;
};

// Commands for one named thread, or for a pool.
class CommandQueue {
public:
    CommandQueue(const char *name, int threads) {
        for (int index = 0; index < threads; index++) start_thread(name, Run, this);
    }

    void Enqueue(std::function<void()> command) {
        {
            std::scoped_lock lock(mutex_);
            commands_.push(std::move(command));
        }
        available_.Release();
    }

    void EnqueueAndWait(const std::function<void()> &command) {
        auto done = std::make_shared<Semaphore>();
        Enqueue([&command, done] {
            command();
            done->Release();
        });
        done->Acquire();
    }

private:
    static void *Run(void *self) {
        for (auto &queue = *static_cast<CommandQueue *>(self);;) {
            queue.available_.Acquire();
            std::unique_lock lock(queue.mutex_);
            auto command = std::move(queue.commands_.front());
            queue.commands_.pop();
            lock.unlock();
            command();
        }
    }

    std::mutex mutex_;
    std::queue<std::function<void()>> commands_;
    Semaphore available_;
};

} // namespace engine::threading

namespace engine {

struct Actor {
    virtual ~Actor() = default;
    virtual void OnSpawn() = 0;
};

template <int Kind> struct ActorOfKind : Actor {
    DISTINCT void OnSpawn() override { WORK_US(100); }
};

template <int... Kinds> DISTINCT void BeginPlayForLevel(int ms, std::integer_sequence<int, Kinds...>) {
    std::unique_ptr<Actor> actors[] = {std::make_unique<ActorOfKind<Kinds>>()...};
    for (int spawned = 0; spawned < 10 * ms; spawned++) actors[spawned % sizeof...(Kinds)]->OnSpawn();
}

DISTINCT void MarkReachable(int objects) {
    WORK_US(50);
    if (objects > 2) {
        MarkReachable(objects / 3);
        MarkReachable(objects - 1 - objects / 3);
    }
}

DISTINCT int FilterChatMessage(int ms) {
    int matches = 0;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        matches += std::regex_search("well played, everyone", std::regex("(gr[i1]e+f|sp[a4]m+)\\w*"));
    return matches;
}

DISTINCT void WriteSaveSlot(int ms) {
    std::vector<char> slot(96 << 10);
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        int file = open("slot0.sav", O_WRONLY | O_CREAT, 0644);
        CHECK(write(file, slot.data(), slot.size()) > 0 && fsync(file) == 0 && close(file) == 0);
    }
}

constexpr size_t kContentBytes = 12 << 20;

DISTINCT void SerializeExports(int content, int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; evict_file(content)) {
        void *mapped = mmap(nullptr, kContentBytes, PROT_READ, MAP_PRIVATE, content, 0);
        CHECK(mapped != MAP_FAILED && madvise(mapped, kContentBytes, MADV_RANDOM) == 0);
        for (size_t at = kContentBytes; at > 0 && now_ns() < end_ns; at -= 8192)
            (void)static_cast<volatile char *>(mapped)[at - 1];
        munmap(mapped, kContentBytes);
    }
}

DISTINCT void TickGroup(int us) { WORK_US(varied(us)); }
DISTINCT void EvaluatePose(int us) { WORK_US(us); }
DISTINCT void RebuildAssetRegistry(int ms) { WORK_MS(ms); }
DISTINCT void BuildLandscapeCollision(int ms) { WORK_MS(ms); }
DISTINCT void DecryptPakIndex(int ms) { WORK_MS(ms); }
DISTINCT void PollPlatformService(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }
DISTINCT void InitViews() { WORK_US(varied(2500)); }
DISTINCT void ComputeRelevance(int us) { WORK_US(us); }
DISTINCT void CacheMeshDrawCommands(int ms) { WORK_MS(ms); }
DISTINCT void TranslateCommandList() { WORK_US(varied(1500)); }
DISTINCT void DeleteRetiredResources(int ms) { WORK_MS(ms); }
DISTINCT void PatchDescriptors(int ms) { WORK_MS(ms); }

class Engine {
public:
    void Tick() {
        game_may_start_.Acquire();
        ask_neighbour(TAKE_THE_CORES, stall_delegate("hog"));
        TickGroup(2500);
        Animate();
        TickGroup(2000);
        STALL("recursion", ms) MarkReachable(20 * ms);
        STALL("many-functions", ms) BeginPlayForLevel(ms, std::make_integer_sequence<int, 12>());
        STALL("regex", ms) FilterChatMessage(ms);
        STALL("game-fsync", ms) WriteSaveSlot(ms);
        FlushAsyncLoading();
        render_thread_.Enqueue([this] { Render(); });
    }

    void Drain() {
        render_thread_.EnqueueAndWait([] {});
        rhi_thread_.EnqueueAndWait([] {});
    }

private:
    // One of the poses can take far longer than the others.
    DISTINCT void Animate() {
        constexpr int kPoses = 4;
        auto done = std::make_shared<std::latch>(kPoses);
        int extra_us = 1000 * stall_delegate("latch");
        for (int pose = 0; pose < kPoses; pose++) {
            tasks_.Enqueue([done, us = varied(400) + (pose == 1 ? extra_us : 0)] {
                EvaluatePose(us);
                done->count_down();
            });
        }
        done->wait();
    }

    DISTINCT void FlushAsyncLoading() {
        STALL("shared-mutex", ms) {
            tasks_.Enqueue([this, ms] {
                std::unique_lock writing(registry_);
                registry_is_locked_.Release();
                RebuildAssetRegistry(ms);
            });
            registry_is_locked_.Acquire();
            std::shared_lock reading(registry_);
        }
        STALL("atomic-wait", ms) {
            has_collision_ = false;
            tasks_.Enqueue([this, ms] {
                BuildLandscapeCollision(ms);
                has_collision_ = true;
                has_collision_.notify_one();
            });
            has_collision_.wait(false);
        }
        STALL("two-hops", ms) tasks_.EnqueueAndWait([ms] { std::async(std::launch::async, DecryptPakIndex, ms).get(); });
        STALL("task-sleep", ms) tasks_.EnqueueAndWait([ms] { PollPlatformService(ms); });
        STALL("task-mapped-file", ms) tasks_.EnqueueAndWait([this, ms] { SerializeExports(content_, ms); });
        STALL("task-gpu-memory", ms) tasks_.EnqueueAndWait([ms] { gfx_allocate_memory(ms); });
    }

    DISTINCT void Render() {
        InitViews();
        int relevance_us = varied(300) + 1000 * stall_delegate("render-waits-for-task");
        tasks_.EnqueueAndWait([=] { ComputeRelevance(relevance_us); });
        STALL("render-work", ms) CacheMeshDrawCommands(ms);
        STALL("render-pipeline", ms) gfx_create_pipelines(ms);
        rhi_is_idle_.Acquire();
        rhi_thread_.Enqueue([this] { Present(); });
        game_may_start_.Release();
    }

    DISTINCT void Present() {
        constexpr int64_t kRefreshNs = 20'000'000;
        TranslateCommandList();
        STALL("presenter-work", ms) DeleteRetiredResources(ms);
        STALL("presenter-misses-refresh", ms) PatchDescriptors(ms);
        gfx_frame *frame = gfx_begin();
        gfx_begin_marker(frame, "Scene");
        gfx_pass(frame, "BasePass", 0);
        gfx_begin_marker(frame, "Lighting");
        gfx_pass(frame, "ScreenProbeGather", stall_delegate("gpu"));
        gfx_pass(frame, "Reflections", 0);
        gfx_end_marker(frame);
        gfx_end_marker(frame);
        gfx_submit(frame);
        gfx_wait(frame);
        sleep_until_ns(now_ns() / kRefreshNs * kRefreshNs + kRefreshNs);
        if (int ms = stall_delegate("overlay")) gfx_burden_overlay(ms);
        gfx_present(frame);
        rhi_is_idle_.Release();
    }

    int content_ = create_data_file("content.ucas", kContentBytes, 0);
    std::shared_mutex registry_;
    std::atomic<bool> has_collision_;
    threading::Semaphore game_may_start_{1}, rhi_is_idle_{1}, registry_is_locked_;
    threading::CommandQueue tasks_{"Foreground Work", 3}, render_thread_{"RenderThread 1", 1}, rhi_thread_{"RHIThread", 1};
};

} // namespace engine

int main() {
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    gfx_open("voyager");
    start_background_threads();
    // Never destroyed, since its threads run until the process ends.
    auto *engine = new engine::Engine;
    while (plan_next_frame()) engine->Tick();
    engine->Drain();
    gfx_close();
    plan_write_logs();
}
