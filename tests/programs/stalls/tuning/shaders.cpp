// A Direct3D 11 game that first uses a large pixel shader in the middle of play. It runs under Wine
// and DXVK, which saves each shader under its own name for it if DXVK_SHADER_DUMP_PATH is set.

#include <d3d11.h>
#include <d3dcompiler.h>
#include <windows.h>

#include <string>

#include "plan.h"

static const stall stalls[] = {
    {"shader", "pipeline", "FS_"},
};

namespace {

ID3DBlob *compile(const std::string &source, const char *profile) {
    ID3DBlob *code;
    CHECK(SUCCEEDED(D3DCompile(source.data(), source.size(), nullptr, nullptr, nullptr, "main", profile, 0, 0, &code, nullptr)));
    return code;
}

ID3DBlob *compile_water() {
    std::string source = "float4 main(float4 at : SV_Position) : SV_Target {\n";
    for (int wave = 1; wave <= 8; wave++) source += "at = sin(at.yzwx * " + std::to_string(wave) + ".5) + at;\n";
    return compile(source + "return at; }", "ps_4_0");
}

DISTINCT void show_water(ID3D11Device *device, ID3D11DeviceContext *context, ID3DBlob *code) {
    ID3D11PixelShader *water;
    CHECK(SUCCEEDED(device->CreatePixelShader(code->GetBufferPointer(), code->GetBufferSize(), nullptr, &water)));
    context->PSSetShader(water, nullptr, 0);
    context->Draw(3, 0);
}

} // namespace

int main() {
    plan_start(stalls, COUNT(stalls));
    DXGI_SWAP_CHAIN_DESC description{};
    description.BufferDesc.Format = DXGI_FORMAT_B8G8R8A8_UNORM;
    description.SampleDesc.Count = 1;
    description.BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT;
    description.BufferCount = 2;
    description.OutputWindow =
        CreateWindowA("static", "shaders", WS_POPUP | WS_VISIBLE, 0, 0, 64, 64, nullptr, nullptr, nullptr, nullptr);
    description.Windowed = TRUE;
    IDXGISwapChain *chain;
    ID3D11Device *device;
    ID3D11DeviceContext *context;
    ID3D11Texture2D *image;
    ID3D11RenderTargetView *target;
    ID3D11VertexShader *triangle;
    CHECK(SUCCEEDED(D3D11CreateDeviceAndSwapChain(nullptr, D3D_DRIVER_TYPE_HARDWARE, nullptr, 0, nullptr, 0,
                                                  D3D11_SDK_VERSION, &description, &chain, &device, nullptr, &context)));
    CHECK(SUCCEEDED(chain->GetBuffer(0, IID_PPV_ARGS(&image))));
    CHECK(SUCCEEDED(device->CreateRenderTargetView(image, nullptr, &target)));
    ID3DBlob *water = compile_water();
    ID3DBlob *corners =
        compile("float4 main(uint id : SV_VertexID) : SV_Position { return float4(id / 2, id & 1, 0, 1); }", "vs_4_0");
    CHECK(SUCCEEDED(device->CreateVertexShader(corners->GetBufferPointer(), corners->GetBufferSize(), nullptr, &triangle)));
    const D3D11_VIEWPORT viewport{0, 0, 64, 64, 0, 1};
    context->VSSetShader(triangle, nullptr, 0);
    context->IASetPrimitiveTopology(D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST);
    context->RSSetViewports(1, &viewport);
    context->OMSetRenderTargets(1, &target, nullptr);

    while (plan_next_frame()) {
        for (MSG message; PeekMessageA(&message, nullptr, 0, 0, PM_REMOVE);) DispatchMessageA(&message);
        WORK_US(varied(8000));
        const float sky[] = {0.2f, 0.4f, 0.8f, 1};
        context->ClearRenderTargetView(target, sky);
        // The compile happens later, on DXVK's and the driver's threads.
        if (stall_delegate("shader")) show_water(device, context, water);
        plan_log_present();
        CHECK(SUCCEEDED(chain->Present(0, 0)));
    }
    plan_write_logs();
    // Without running DXVK's destructors, which would race with its threads.
    TerminateProcess(GetCurrentProcess(), 0);
}
