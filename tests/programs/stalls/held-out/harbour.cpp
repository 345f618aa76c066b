// A Direct3D 11 game for Windows, which runs under Wine and DXVK.
//
// The main thread only pumps the window's messages. The game thread simulates, draws and presents,
// and paces itself with a timer. Two services work beside it: the sea is simulated a frame ahead,
// and a loader fetches cargo, with the help of an unpacker. Sound, radar and telemetry keep busy on
// their own clocks, and are never to blame.

#include <d3d11.h>
#include <windows.h>

#include <functional>

#include "plan.h"

// Each row has the stall's name, its kind, the function to blame, and the file if there is one.
static const stall stalls[] = {
    {"own-work", "cpu", "PlanBerths"},
    {"retry-sleep", "sleep", "ReconnectGamepad"},
    {"own-flush", "io", "CommitLogbook", "logbook.dat"},
    {"fresh-memory", "page-faults", "GrowWakeBuffer"},
    {"late-event", "lock", "SolveMooringLines"},
    {"semaphore-chain", "lock", "InflateContainers"},
    {"mutex", "lock", "RepriceFreight"},
    {"critical-section", "lock", "CompactShipRegistry"},
    {"thread-join", "lock", "SurveySeabed"},
    {"polling", "lock", "LayOutManifest"},
    {"sleeping-holder", "sleep", "BackOffFromCustoms"},
    {"window-message", "lock", "RasterizeCursor"},
};

static HANDLE NewEvent() { return CreateEventW(nullptr, FALSE, FALSE, nullptr); }
static void Await(HANDLE object) { CHECK(WaitForSingleObject(object, INFINITE) == WAIT_OBJECT_0); }

// A thread that serves one request at a time. Call `Collect` once after each `Request`.
class Service {
public:
    Service() { CloseHandle(CreateThread(nullptr, 0, Serve, this, 0, nullptr)); }

    void Request(std::function<void()> request) {
        request_ = std::move(request);
        ReleaseSemaphore(requested_, 1, nullptr);
    }

    void Collect() { Await(served_); }
    bool TryCollect() { return WaitForSingleObject(served_, 0) == WAIT_OBJECT_0; }

private:
    static DWORD WINAPI Serve(void *self) {
        for (auto &service = *static_cast<Service *>(self);;) {
            Await(service.requested_);
            service.request_();
            ReleaseSemaphore(service.served_, 1, nullptr);
        }
    }

    HANDLE requested_ = CreateSemaphoreW(nullptr, 0, 1, nullptr);
    HANDLE served_ = CreateSemaphoreW(nullptr, 0, 1, nullptr);
    std::function<void()> request_;
};

// Bystanders: no frame ever waits for these threads.

static const HANDLE blockIsMixed = NewEvent();

DISTINCT static void MixGulls() { WORK_US(varied(700)); }
DISTINCT static void ApplyReverb() { WORK_US(varied(500)); }
DISTINCT static void SweepRadar() { WORK_US(varied(5000)); }
DISTINCT static void CALLBACK PackTelemetry(void *, BOOLEAN) { WORK_US(varied(1500)); }

static DWORD WINAPI RunMixer(void *) {
    HANDLE timer = CreateWaitableTimerW(nullptr, FALSE, nullptr);
    LARGE_INTEGER atOnce{};
    CHECK(SetWaitableTimer(timer, &atOnce, 10, nullptr, nullptr, FALSE));
    for (;; SetEvent(blockIsMixed)) {
        Await(timer);
        MixGulls();
    }
}

static DWORD WINAPI RunReverb(void *) {
    for (;; ApplyReverb()) Await(blockIsMixed);
}

static DWORD WINAPI RunRadar(void *) {
    for (HANDLE stop = NewEvent(); WaitForSingleObject(stop, 45) == WAIT_TIMEOUT;) SweepRadar();
    return 0;
}

static void StartBystanders() {
    for (auto run : {RunMixer, RunReverb, RunRadar}) CloseHandle(CreateThread(nullptr, 0, run, nullptr, 0, nullptr));
    HANDLE timer;
    CHECK(CreateTimerQueueTimer(&timer, nullptr, PackTelemetry, nullptr, 33, 33, WT_EXECUTEDEFAULT));
}

// The sea: its thread computes the next step while the game thread draws the last.

static const HANDLE seaMayStep = NewEvent(), seaHasStepped = NewEvent();

DISTINCT static void PropagateWaves() { WORK_US(varied(2200)); }
DISTINCT static void SolveMooringLines(int ms) { WORK_MS(ms); }

static DWORD WINAPI RunSea(void *) {
    for (;; Await(seaMayStep)) {
        PropagateWaves();
        STALL("late-event", ms) SolveMooringLines(ms);
        SetEvent(seaHasStepped);
    }
}

// The window, which belongs to the main thread.

static HWND window;
constexpr UINT WM_CHANGE_CURSOR = WM_APP; // Its WPARAM is how many milliseconds that takes.

DISTINCT static void RasterizeCursor(int ms) { WORK_MS(ms); }

static LRESULT CALLBACK HandleMessage(HWND target, UINT message, WPARAM wParam, LPARAM lParam) {
    if (message != WM_CHANGE_CURSOR) return DefWindowProcW(target, message, wParam, lParam);
    RasterizeCursor(int(wParam));
    return 0;
}

// Slow things that the game thread has other threads do.

DISTINCT static void InflateContainers(int ms) { WORK_MS(ms); }
DISTINCT static void RepriceFreight(int ms) { WORK_MS(ms); }
DISTINCT static void CompactShipRegistry(int ms) { WORK_MS(ms); }
DISTINCT static void LayOutManifest(int ms) { WORK_MS(ms); }
DISTINCT static void BackOffFromCustoms(int ms) { Sleep(ms); }

DISTINCT static DWORD WINAPI SurveySeabed(void *ms) {
    WORK_MS(*static_cast<int *>(ms));
    return 0;
}

// Slow things that it does itself.

DISTINCT static void PlanBerths(int ms) { WORK_MS(ms); }

DISTINCT static void ReconnectGamepad(int ms) {
    for (int64_t endNs = ns_after_ms(ms); now_ns() < endNs;) Sleep(8);
}

DISTINCT static void CommitLogbook(HANDLE logbook, int ms) {
    static char page[64 << 10];
    SetFilePointer(logbook, 0, nullptr, FILE_BEGIN);
    DWORD written;
    for (int64_t endNs = ns_after_ms(ms); now_ns() < endNs;)
        CHECK(WriteFile(logbook, page, sizeof page, &written, nullptr) && FlushFileBuffers(logbook));
}

// Touches each page of new memory, block by block.
DISTINCT static void GrowWakeBuffer(int ms) {
    constexpr size_t blockBytes = 64 << 20, pageBytes = 4096;
    for (int64_t endNs = ns_after_ms(ms); now_ns() < endNs;) {
        void *block = VirtualAlloc(nullptr, blockBytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
        CHECK(block);
        for (size_t at = 0; at < blockBytes; at += pageBytes) {
            static_cast<volatile char *>(block)[at] = 1;
            if (at % (1 << 20) == 0 && now_ns() >= endNs) break;
        }
        VirtualFree(block, 0, MEM_RELEASE);
    }
}

class Game {
public:
    Game() {
        InitializeCriticalSectionAndSpinCount(&registryLock_, 4000);
        OpenSwapChain();
    }

    DISTINCT void RunFrame() {
        Await(seaHasStepped);
        SetEvent(seaMayStep);
        UpdateShips();
        UpdateCargo();
        UpdateInterface();
        Draw();
        LimitFrameRate();
    }

private:
    DISTINCT void SteerShips() { WORK_US(varied(2500)); }
    DISTINCT void CullQuays() { WORK_US(varied(1300)); }

    DISTINCT void UpdateShips() {
        // The loader takes the lock first, so that the ordinary code below has to wait for it.
        int compactMs = stall_delegate("critical-section");
        if (compactMs) {
            loader_.Request([this, compactMs] {
                EnterCriticalSection(&registryLock_);
                SetEvent(lockIsTaken_);
                CompactShipRegistry(compactMs);
                LeaveCriticalSection(&registryLock_);
            });
            Await(lockIsTaken_);
        }
        EnterCriticalSection(&registryLock_);
        SteerShips();
        LeaveCriticalSection(&registryLock_);
        if (compactMs) loader_.Collect();

        STALL("own-work", ms) PlanBerths(ms);
        STALL("fresh-memory", ms) GrowWakeBuffer(ms);
        STALL("thread-join", ms) {
            HANDLE surveyor = CreateThread(nullptr, 0, SurveySeabed, &ms, 0, nullptr);
            Await(surveyor);
            CloseHandle(surveyor);
        }
    }

    // Reads the market while the loader holds its mutex to run `update`.
    DISTINCT void ReadMarketDuring(void (*update)(int), int ms) {
        loader_.Request([this, update, ms] {
            Await(marketMutex_);
            SetEvent(lockIsTaken_);
            update(ms);
            ReleaseMutex(marketMutex_);
        });
        Await(lockIsTaken_);
        Await(marketMutex_);
        ReleaseMutex(marketMutex_);
        loader_.Collect();
    }

    DISTINCT void UpdateCargo() {
        // The game waits for the loader, which waits for the unpacker.
        STALL("semaphore-chain", ms) {
            loader_.Request([this, ms] {
                unpacker_.Request([ms] { InflateContainers(ms); });
                unpacker_.Collect();
            });
            loader_.Collect();
        }
        STALL("mutex", ms) ReadMarketDuring(RepriceFreight, ms);
        STALL("sleeping-holder", ms) ReadMarketDuring(BackOffFromCustoms, ms);
        STALL("own-flush", ms) CommitLogbook(logbook_, ms);
    }

    DISTINCT void UpdateInterface() {
        STALL("retry-sleep", ms) ReconnectGamepad(ms);
        // A sent message returns only once the window's thread has handled it.
        STALL("window-message", ms) SendMessageW(window, WM_CHANGE_CURSOR, ms, 0);
        STALL("polling", ms) {
            unpacker_.Request([ms] { LayOutManifest(ms); });
            while (!unpacker_.TryCollect()) Sleep(2);
        }
    }

    DISTINCT void Draw() {
        CullQuays();
        const float seaGreen[] = {0.1f, 0.4f, 0.4f, 1};
        context_->ClearRenderTargetView(backBuffer_, seaGreen);
        plan_log_present();
        CHECK(SUCCEEDED(swapChain_->Present(0, 0)));
    }

    // Waits out the rest of 12.5 ms. A late frame is not made up for.
    DISTINCT void LimitFrameRate() {
        LARGE_INTEGER due; // In units of 100 ns; negative means from now.
        due.QuadPart = (now_ns() - frameEndNs_) / 100;
        if (due.QuadPart < 0) {
            CHECK(SetWaitableTimer(frameTimer_, &due, 0, nullptr, nullptr, FALSE));
            Await(frameTimer_);
        }
        frameEndNs_ = now_ns() + 12'500'000;
    }

    void OpenSwapChain() {
        DXGI_SWAP_CHAIN_DESC description{};
        description.BufferDesc.Format = DXGI_FORMAT_B8G8R8A8_UNORM;
        description.SampleDesc.Count = 1;
        description.BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT;
        description.BufferCount = 2;
        description.OutputWindow = window;
        description.Windowed = TRUE;
        description.SwapEffect = DXGI_SWAP_EFFECT_FLIP_DISCARD;
        ID3D11Device *device;
        CHECK(SUCCEEDED(D3D11CreateDeviceAndSwapChain(nullptr, D3D_DRIVER_TYPE_HARDWARE, nullptr, 0, nullptr, 0,
                                                      D3D11_SDK_VERSION, &description, &swapChain_, &device, nullptr,
                                                      &context_)));
        ID3D11Resource *texture;
        CHECK(SUCCEEDED(swapChain_->GetBuffer(0, IID_PPV_ARGS(&texture))));
        CHECK(SUCCEEDED(device->CreateRenderTargetView(texture, nullptr, &backBuffer_)));
    }

    Service loader_, unpacker_;
    CRITICAL_SECTION registryLock_;
    HANDLE marketMutex_ = CreateMutexW(nullptr, FALSE, nullptr);
    HANDLE lockIsTaken_ = NewEvent();
    HANDLE logbook_ = CreateFileW(L"logbook.dat", GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, 0, nullptr);
    HANDLE frameTimer_ = CreateWaitableTimerW(nullptr, FALSE, nullptr);
    int64_t frameEndNs_ = 0;
    IDXGISwapChain *swapChain_;
    ID3D11DeviceContext *context_;
    ID3D11RenderTargetView *backBuffer_;
};

static DWORD WINAPI RunGame(void *) {
    Game game;
    StartBystanders();
    CloseHandle(CreateThread(nullptr, 0, RunSea, nullptr, 0, nullptr));
    while (plan_next_frame()) game.RunFrame();
    plan_write_logs();
    return TerminateProcess(GetCurrentProcess(), 0);
}

int main() {
    plan_start(stalls, COUNT(stalls));
    WNDCLASSW windowClass{};
    windowClass.lpfnWndProc = HandleMessage;
    windowClass.lpszClassName = L"harbour";
    CHECK(RegisterClassW(&windowClass));
    window =
        CreateWindowW(L"harbour", L"harbour", WS_POPUP | WS_VISIBLE, 0, 0, 48, 48, nullptr, nullptr, nullptr, nullptr);
    CHECK(window);
    CloseHandle(CreateThread(nullptr, 0, RunGame, nullptr, 0, nullptr));
    for (MSG message; GetMessageW(&message, nullptr, 0, 0) > 0;) DispatchMessageW(&message);
}
