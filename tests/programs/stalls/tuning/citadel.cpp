// A Direct3D 11 game for Windows with a render thread of its own, in front of DXVK's threads. DXVK's
// limiter paces it.

#include <d3d11.h>
#include <windows.h>

#include <atomic>

#include "plan.h"

static const stall stalls[] = {
    {"game-work", "cpu", "Campaign::ResolveBattles"},
    {"heap", "cpu", "Campaign::RebuildTooltips"},
    {"render-work", "cpu|lock", "Renderer::SortBanners"},
    {"render-sleep", "sleep", "Renderer::AwaitModeSwitch"},
    {"waitable-timer", "sleep", "Campaign::ThrottleAutosave"},
    {"several-events", "lock", "Jobs::PathArmies"},
    {"mutex", "lock", "Jobs::MergeBorders"},
    {"slim-lock", "lock", "Jobs::RecountTrade"},
    {"completion-port", "lock", "Jobs::UnzipPortraits"},
    {"sleep-loop", "lock", "Jobs::ScoreAlliances"},
    {"spin", "lock", "Jobs::BakeFog"},
    {"job-flush", "io", "Jobs::WriteIronman", "ironman.sav"},
};

namespace Jobs {

HANDLE port, holding, bordersMutex, armiesDone[2], saveFile;
SRWLOCK tradeLock = SRWLOCK_INIT;
std::atomic<bool> isDone;
int jobMs;

// Runs a job on the system's thread pool.
template <void (*Job)()> void Start(int ms) {
    jobMs = ms;
    auto run = [](void *) -> DWORD {
        Job();
        return 0;
    };
    CHECK(QueueUserWorkItem(run, nullptr, WT_EXECUTEDEFAULT));
}

DISTINCT void PathScouts() {
    WORK_US(varied(400));
    SetEvent(armiesDone[0]);
}

DISTINCT void PathArmies() {
    WORK_US(varied(400) + 1000 * jobMs);
    SetEvent(armiesDone[1]);
}

DISTINCT void MergeBorders() {
    WaitForSingleObject(bordersMutex, INFINITE);
    ReleaseSemaphore(holding, 1, nullptr);
    WORK_MS(jobMs);
    ReleaseMutex(bordersMutex);
}

DISTINCT void RecountTrade() {
    AcquireSRWLockExclusive(&tradeLock);
    ReleaseSemaphore(holding, 1, nullptr);
    WORK_MS(jobMs);
    ReleaseSRWLockExclusive(&tradeLock);
}

DISTINCT void UnzipPortraits() {
    WORK_MS(jobMs);
    PostQueuedCompletionStatus(port, 0, 0, nullptr);
}

DISTINCT void ScoreAlliances() {
    WORK_MS(jobMs);
    isDone = true;
}

DISTINCT void BakeFog() {
    WORK_MS(jobMs);
    isDone = true;
}

DISTINCT void WriteIronman() {
    static char provinces[32 << 10];
    DWORD written;
    for (int64_t endNs = ns_after_ms(jobMs); now_ns() < endNs;)
        CHECK(WriteFile(saveFile, provinces, sizeof provinces, &written, nullptr) && FlushFileBuffers(saveFile));
    ReleaseSemaphore(holding, 1, nullptr);
}

void Initialize() {
    port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, nullptr, 0, 1);
    holding = CreateSemaphoreW(nullptr, 0, 1, nullptr);
    bordersMutex = CreateMutexW(nullptr, FALSE, nullptr);
    for (HANDLE &event : armiesDone) event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
    saveFile = CreateFileW(L"ironman.sav", GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, 0, nullptr);
}

} // namespace Jobs

namespace Campaign {

DISTINCT void AdvanceDay() { WORK_US(varied(3500)); }
DISTINCT void ResolveBattles(int ms) { WORK_MS(ms); }

DISTINCT void RebuildTooltips(int ms) {
    void *texts[256];
    for (int64_t endNs = ns_after_ms(ms); now_ns() < endNs;) {
        for (int text = 0; text < COUNT(texts); text++) texts[text] = HeapAlloc(GetProcessHeap(), 0, 24 + text);
        for (void *text : texts) HeapFree(GetProcessHeap(), 0, text);
    }
}

DISTINCT void ThrottleAutosave(int ms) {
    HANDLE timer = CreateWaitableTimerW(nullptr, TRUE, nullptr);
    LARGE_INTEGER due;
    due.QuadPart = -10000LL * ms;
    SetWaitableTimer(timer, &due, 0, nullptr, nullptr, FALSE);
    WaitForSingleObject(timer, INFINITE);
    CloseHandle(timer);
}

DISTINCT void JoinJobs() {
    using namespace Jobs;
    Start<PathScouts>(0);
    Start<PathArmies>(stall_delegate("several-events"));
    WaitForMultipleObjects(COUNT(armiesDone), armiesDone, TRUE, INFINITE);
    STALL("mutex", ms) {
        Start<MergeBorders>(ms);
        WaitForSingleObject(holding, INFINITE);
        WaitForSingleObject(bordersMutex, INFINITE);
        ReleaseMutex(bordersMutex);
    }
    STALL("slim-lock", ms) {
        Start<RecountTrade>(ms);
        WaitForSingleObject(holding, INFINITE);
        AcquireSRWLockShared(&tradeLock);
        ReleaseSRWLockShared(&tradeLock);
    }
    STALL("completion-port", ms) {
        Start<UnzipPortraits>(ms);
        DWORD bytes;
        ULONG_PTR key;
        OVERLAPPED *request;
        GetQueuedCompletionStatus(port, &bytes, &key, &request, INFINITE);
    }
    STALL("sleep-loop", ms) {
        Start<ScoreAlliances>(ms);
        while (!isDone.exchange(false)) Sleep(1);
    }
    STALL("spin", ms) {
        Start<BakeFog>(ms);
        while (!isDone.exchange(false)) YieldProcessor();
    }
    STALL("job-flush", ms) {
        Start<WriteIronman>(ms);
        WaitForSingleObject(holding, INFINITE);
    }
}

DISTINCT void Update() {
    AdvanceDay();
    JoinJobs();
    STALL("game-work", ms) ResolveBattles(ms);
    STALL("heap", ms) RebuildTooltips(ms);
    STALL("waitable-timer", ms) ThrottleAutosave(ms);
}

} // namespace Campaign

namespace Renderer {

HANDLE frameIsReady, frameIsTaken;
IDXGISwapChain *swapChain;
ID3D11DeviceContext *context;
ID3D11RenderTargetView *backBuffer;

DISTINCT void DrawMap() { WORK_US(varied(1500)); }
DISTINCT void SortBanners(int ms) { WORK_MS(ms); }
DISTINCT void AwaitModeSwitch(int ms) { SleepEx(ms, FALSE); }

DWORD WINAPI Run(void *) {
    for (;; ReleaseSemaphore(frameIsTaken, 1, nullptr)) {
        WaitForSingleObject(frameIsReady, INFINITE);
        DrawMap();
        STALL("render-work", ms) SortBanners(ms);
        STALL("render-sleep", ms) AwaitModeSwitch(ms);
        const float parchment[] = {0.9f, 0.8f, 0.6f, 1};
        context->ClearRenderTargetView(backBuffer, parchment);
        plan_log_present();
        CHECK(SUCCEEDED(swapChain->Present(0, 0)));
    }
}

void Initialize(HWND window) {
    DXGI_SWAP_CHAIN_DESC description{{0, 0, {}, DXGI_FORMAT_R8G8B8A8_UNORM}, {1, 0}, DXGI_USAGE_RENDER_TARGET_OUTPUT,
                                     2, window, TRUE, DXGI_SWAP_EFFECT_FLIP_DISCARD, 0};
    ID3D11Device *device;
    CHECK(SUCCEEDED(D3D11CreateDeviceAndSwapChain(nullptr, D3D_DRIVER_TYPE_HARDWARE, nullptr, 0, nullptr, 0,
                                                  D3D11_SDK_VERSION, &description, &swapChain, &device, nullptr,
                                                  &context)));
    IDXGIDevice1 *dxgiDevice;
    CHECK(SUCCEEDED(device->QueryInterface(IID_PPV_ARGS(&dxgiDevice))));
    dxgiDevice->SetMaximumFrameLatency(1);
    ID3D11Resource *texture;
    CHECK(SUCCEEDED(swapChain->GetBuffer(0, IID_PPV_ARGS(&texture))));
    CHECK(SUCCEEDED(device->CreateRenderTargetView(texture, nullptr, &backBuffer)));
    frameIsReady = CreateSemaphoreW(nullptr, 0, 1, nullptr);
    frameIsTaken = CreateSemaphoreW(nullptr, 1, 1, nullptr);
    CreateThread(nullptr, 0, Run, nullptr, 0, nullptr);
}

} // namespace Renderer

DISTINCT static void StreamMusic() { WORK_US(varied(1200)); }

static DWORD WINAPI RunOrchestra(void *) {
    for (HANDLE stop = CreateEventW(nullptr, TRUE, FALSE, nullptr); WaitForSingleObject(stop, 15) == WAIT_TIMEOUT;)
        StreamMusic();
    return 0;
}

int main() {
    plan_start(stalls, COUNT(stalls));
    SetEnvironmentVariableW(L"DXVK_FRAME_RATE", L"72");
    Jobs::Initialize();
    Renderer::Initialize(
        CreateWindowW(L"static", L"citadel", WS_POPUP | WS_VISIBLE, 0, 0, 48, 48, nullptr, nullptr, nullptr, nullptr));
    CreateThread(nullptr, 0, RunOrchestra, nullptr, 0, nullptr);
    for (;;) {
        for (MSG message; PeekMessageW(&message, nullptr, 0, 0, PM_REMOVE);) DispatchMessageW(&message);
        Campaign::Update();
        WaitForSingleObject(Renderer::frameIsTaken, INFINITE);
        if (!plan_next_frame()) break;
        ReleaseSemaphore(Renderer::frameIsReady, 1, nullptr);
    }
    plan_write_logs();
    TerminateProcess(GetCurrentProcess(), 0);
}
