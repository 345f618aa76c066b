// A Direct3D 11 game for Windows, which runs under Wine and DXVK.

#include <d3d11.h>
#include <windows.h>

#include "plan.h"

static const stall stalls[] = {
    {"work", "cpu", "update_squads"},
    {"work-after-drawing", "cpu", "sweep_handles"},
    {"sleep", "sleep", "wait_for_launcher"},
    {"event", "lock", "decompress_sector"},
    {"event-with-timeouts", "lock", "cook_collision"},
    {"critical-section", "lock", "rebuild_string_table"},
    {"condition-variable", "lock", "blend_morph_targets"},
    {"yield", "lock", "bin_lights"},
    {"thread-exit", "lock", "encode_thumbnail"},
    {"worker-sleep", "sleep", "wait_for_disc"},
    {"flush", "io", "write_checkpoint", "checkpoint.sav"},
    {"fresh-memory", "page-faults", "commit_level_heap"},
};

namespace {

// A thread that runs one task at a time, and sets an event after each.
class Worker {
public:
    using Task = void (*)(int ms);

    Worker() { CreateThread(nullptr, 0, run, this, 0, nullptr); }

    void post(Task task, int ms) {
        task_ = task;
        ms_ = ms;
        SetEvent(posted_);
    }

    bool wait(DWORD limit_ms = INFINITE) { return WaitForSingleObject(finished_, limit_ms) == WAIT_OBJECT_0; }

private:
    static DWORD WINAPI run(void *self) {
        for (auto &worker = *static_cast<Worker *>(self);; SetEvent(worker.finished_)) {
            WaitForSingleObject(worker.posted_, INFINITE);
            worker.task_(worker.ms_);
        }
    }

    HANDLE posted_ = CreateEventA(nullptr, FALSE, FALSE, nullptr);
    HANDLE finished_ = CreateEventA(nullptr, FALSE, FALSE, nullptr);
    Task task_ = nullptr;
    int ms_ = 0;
};

CRITICAL_SECTION strings;
HANDLE strings_are_locked;
SRWLOCK morph_lock = SRWLOCK_INIT;
CONDITION_VARIABLE morphs_changed = CONDITION_VARIABLE_INIT;
bool morphs_are_ready;
volatile LONG lights_are_ready;

DISTINCT void mix_sound() { WORK_US(varied(600)); }
DISTINCT void tick_actors() { WORK_US(varied(5000)); }
DISTINCT void prefetch_sector(int) { WORK_US(varied(300)); }
DISTINCT void update_squads(int ms) { WORK_MS(ms); }
DISTINCT void sweep_handles(int ms) { WORK_MS(ms); }
DISTINCT void decompress_sector(int ms) { WORK_MS(ms); }
DISTINCT void cook_collision(int ms) { WORK_MS(ms); }
DISTINCT void wait_for_launcher(int ms) { Sleep(ms); }
DISTINCT void wait_for_disc(int ms) { Sleep(ms); }

DISTINCT void rebuild_string_table(int ms) {
    EnterCriticalSection(&strings);
    SetEvent(strings_are_locked);
    WORK_MS(ms);
    LeaveCriticalSection(&strings);
}

DISTINCT void blend_morph_targets(int ms) {
    WORK_MS(ms);
    AcquireSRWLockExclusive(&morph_lock);
    morphs_are_ready = true;
    ReleaseSRWLockExclusive(&morph_lock);
    WakeConditionVariable(&morphs_changed);
}

DISTINCT void bin_lights(int ms) {
    WORK_MS(ms);
    InterlockedExchange(&lights_are_ready, 1);
}

DISTINCT DWORD WINAPI encode_thumbnail(void *ms) {
    WORK_MS(*static_cast<int *>(ms));
    return 0;
}

DISTINCT void write_checkpoint(HANDLE file, int ms) {
    static char state[64 << 10];
    DWORD written;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(WriteFile(file, state, sizeof state, &written, nullptr) && FlushFileBuffers(file));
}

DISTINCT void commit_level_heap(int ms) {
    constexpr size_t bytes = 4 << 20;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        auto heap = static_cast<char *>(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
        CHECK(heap);
        for (size_t at = 0; at < bytes; at += 4096) heap[at] = 1;
        VirtualFree(heap, 0, MEM_RELEASE);
    }
}

DWORD WINAPI run_mixer(void *) {
    for (;; Sleep(8)) mix_sound();
}

DISTINCT void wait_for_worker(Worker &worker) {
    STALL("event", ms) {
        worker.post(decompress_sector, ms);
        worker.wait();
    }
    STALL("event-with-timeouts", ms) {
        worker.post(cook_collision, ms);
        while (!worker.wait(5)) {}
    }
    STALL("worker-sleep", ms) {
        worker.post(wait_for_disc, ms);
        worker.wait();
    }
    STALL("critical-section", ms) {
        worker.post(rebuild_string_table, ms);
        WaitForSingleObject(strings_are_locked, INFINITE);
        EnterCriticalSection(&strings);
        LeaveCriticalSection(&strings);
        worker.wait();
    }
    STALL("condition-variable", ms) {
        AcquireSRWLockExclusive(&morph_lock);
        morphs_are_ready = false;
        worker.post(blend_morph_targets, ms);
        while (!morphs_are_ready) SleepConditionVariableSRW(&morphs_changed, &morph_lock, INFINITE, 0);
        ReleaseSRWLockExclusive(&morph_lock);
        worker.wait();
    }
    STALL("yield", ms) {
        worker.post(bin_lights, ms);
        while (!InterlockedExchange(&lights_are_ready, 0)) SwitchToThread();
        worker.wait();
    }
}

DISTINCT void update(Worker &worker, HANDLE checkpoint) {
    worker.post(prefetch_sector, 0);
    tick_actors();
    worker.wait();
    wait_for_worker(worker);
    STALL("work", ms) update_squads(ms);
    STALL("sleep", ms) wait_for_launcher(ms);
    STALL("flush", ms) write_checkpoint(checkpoint, ms);
    STALL("fresh-memory", ms) commit_level_heap(ms);
    STALL("thread-exit", ms) {
        HANDLE thread = CreateThread(nullptr, 0, encode_thumbnail, &ms, 0, nullptr);
        WaitForSingleObject(thread, INFINITE);
        CloseHandle(thread);
    }
}

class Renderer {
public:
    Renderer() {
        DXGI_SWAP_CHAIN_DESC chain{};
        chain.BufferDesc.Format = DXGI_FORMAT_B8G8R8A8_UNORM;
        chain.SampleDesc.Count = 1;
        chain.BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT;
        chain.BufferCount = 2;
        chain.OutputWindow =
            CreateWindowA("static", "direct3d", WS_POPUP | WS_VISIBLE, 0, 0, 64, 64, nullptr, nullptr, nullptr, nullptr);
        chain.Windowed = TRUE;
        ID3D11Device *device;
        ID3D11Texture2D *image;
        CHECK(SUCCEEDED(D3D11CreateDeviceAndSwapChain(nullptr, D3D_DRIVER_TYPE_HARDWARE, nullptr, 0, nullptr, 0,
                                                      D3D11_SDK_VERSION, &chain, &chain_, &device, nullptr, &context_)));
        CHECK(SUCCEEDED(chain_->GetBuffer(0, IID_PPV_ARGS(&image))));
        CHECK(SUCCEEDED(device->CreateRenderTargetView(image, nullptr, &target_)));
    }

    DISTINCT void draw() {
        const float sky[] = {0.2f, 0.4f, 0.8f, 1};
        context_->ClearRenderTargetView(target_, sky);
        STALL("work-after-drawing", ms) sweep_handles(ms);
        plan_log_present();
        CHECK(SUCCEEDED(chain_->Present(0, 0)));
    }

private:
    IDXGISwapChain *chain_;
    ID3D11DeviceContext *context_;
    ID3D11RenderTargetView *target_;
};

} // namespace

int main() {
    plan_start(stalls, COUNT(stalls));
    InitializeCriticalSection(&strings);
    strings_are_locked = CreateEventA(nullptr, FALSE, FALSE, nullptr);
    HANDLE checkpoint = CreateFileA("checkpoint.sav", GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, 0, nullptr);
    CreateThread(nullptr, 0, run_mixer, nullptr, 0, nullptr);
    Worker worker;
    Renderer renderer;
    while (plan_next_frame()) {
        for (MSG message; PeekMessageA(&message, nullptr, 0, 0, PM_REMOVE);) DispatchMessageA(&message);
        update(worker, checkpoint);
        renderer.draw();
    }
    plan_write_logs();
    // Without running DXVK's destructors, which would race with its threads.
    TerminateProcess(GetCurrentProcess(), 0);
}
