// Stalls for any OpenGL game. The macro ONCE_A_FRAME names a function with at most two arguments that
// the game's drawing thread calls once a frame. This library comes before Orbit's in LD_PRELOAD.

#define GL_GLEXT_PROTOTYPES
#include <GL/gl.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"
#include "preload.h"

static const struct stall stalls[] = {
    {"work", "cpu", "rebuild_light_grid"},
    {"sleep", "sleep", "wait_for_controller"},
    {"fsync", "io", "write_screenshot_index", "shots.idx"},
    {"join", "lock", "mesh_next_chunk"},
    {"compile", "pipeline", "glCompileShader|glLinkProgram|glGetProgramiv"},
    {"upload", "gpu-memory", "glTexImage2D"},
    // The last three need a driver that draws.
    {"finish", "gpu", "shadow map"},
    {"sync", "gpu", "reflections"},
    {"read-back", "gpu", "picking"},
};

enum { SIDE = 2048 };

static void *(*proc_address)(const char *);
#define GL(name) ((__typeof__(&name))proc_address(#name))

static int index_file;
static GLuint texture, framebuffer;
static unsigned char texels[SIDE * SIDE * 3];

static GLuint bound(GLenum binding) {
    GLint name;
    GL(glGetIntegerv)(binding, &name);
    return name;
}

DISTINCT static void rebuild_light_grid(int ms) { WORK_MS(ms); }
DISTINCT static void wait_for_controller(int ms) { usleep(ms * 1000); }

DISTINCT static void write_screenshot_index(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(write(index_file, texels, 16 << 10) > 0 && fsync(index_file) == 0);
}

DISTINCT static void *mesh_next_chunk(void *ms) {
    WORK_MS((intptr_t)ms);
    return NULL;
}

DISTINCT static void compile_materials(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        char fragment[256];
        snprintf(fragment, sizeof fragment,
                 "#version 120\nuniform vec4 u; void main() { vec4 c = u;"
                 " for (int i = 0; i < 24; i++) c = sin(c * %d.0) + cos(c.yzwx); gl_FragColor = c; }",
                 (int)(now_ns() % 1000000));
        const char *sources[] = {"#version 120\nattribute vec4 at; void main() { gl_Position = at; }", fragment};
        GLuint program = GL(glCreateProgram)();
        GL(glObjectLabel)(GL_PROGRAM, program, -1, "wet stone");
        for (int stage = 0; stage < 2; stage++) {
            GLuint shader = GL(glCreateShader)(stage ? GL_FRAGMENT_SHADER : GL_VERTEX_SHADER);
            GL(glShaderSource)(shader, 1, &sources[stage], NULL);
            GL(glCompileShader)(shader);
            GL(glAttachShader)(program, shader);
            GL(glDeleteShader)(shader);
        }
        GL(glLinkProgram)(program);
        GL(glDeleteProgram)(program);
    }
}

DISTINCT static void stream_terrain(int ms) {
    GLuint games = bound(GL_TEXTURE_BINDING_2D);
    GL(glBindTexture)(GL_TEXTURE_2D, texture);
    int64_t end_ns = ns_after_ms(ms);
    do GL(glTexImage2D)(GL_TEXTURE_2D, 0, GL_RGBA8, SIDE, SIDE, 0, GL_RGB, GL_UNSIGNED_BYTE, texels);
    while (now_ns() < end_ns);
    GL(glBindTexture)(GL_TEXTURE_2D, games);
}

static void finish(void) { GL(glFinish)(); }

static void wait_for_fence(void) {
    GLsync fence = GL(glFenceSync)(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    GL(glClientWaitSync)(fence, GL_SYNC_FLUSH_COMMANDS_BIT, 10000000000);
    GL(glDeleteSync)(fence);
}

static void read_pixel(void) {
    GLuint pixel;
    GL(glReadPixels)(0, 0, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &pixel);
}

// Fills a large texture again and again, which needs none of the game's state, and waits each time.
DISTINCT static void keep_gpu_busy(int ms, const char *group, void (*wait)(void)) {
    GLuint drawn = bound(GL_DRAW_FRAMEBUFFER_BINDING), read = bound(GL_READ_FRAMEBUFFER_BINDING);
    GLboolean has_scissor = GL(glIsEnabled)(GL_SCISSOR_TEST);
    GL(glDisable)(GL_SCISSOR_TEST);
    GL(glBindFramebuffer)(GL_FRAMEBUFFER, framebuffer);
    GL(glFramebufferTexture2D)(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; wait()) {
        GL(glPushDebugGroup)(GL_DEBUG_SOURCE_APPLICATION, 0, -1, group);
        for (int layer = 0; layer < 4; layer++) GL(glClearBufferfv)(GL_COLOR, 0, (float[]){layer / 4.0, 0, 1, 1});
        GL(glPopDebugGroup)();
    }
    GL(glBindFramebuffer)(GL_DRAW_FRAMEBUFFER, drawn);
    GL(glBindFramebuffer)(GL_READ_FRAMEBUFFER, read);
    if (has_scissor) GL(glEnable)(GL_SCISSOR_TEST);
}

static void start(void) {
    // With glvnd, these pointers serve a context of EGL too.
    proc_address = dlsym(dlopen("libGL.so.1", RTLD_LAZY), "glXGetProcAddressARB");
    memset(texels, 1, sizeof texels);
    GL(glGenTextures)(1, &texture);
    GL(glGenFramebuffers)(1, &framebuffer);
    stream_terrain(0);
    index_file = create_data_file("shots.idx", 0, 0);
    plan_start(stalls, COUNT(stalls) - (getenv("LP_NO_RAST") ? 3 : 0));
}

__attribute__((constructor)) static void load(void) { use_two_cores(); }

static void *module_of(void *address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fbase : NULL;
}

#define TEXT(name) #name
#define NAME(name) TEXT(name)

INTERPOSED long ONCE_A_FRAME(void *first, void *second) {
    static long (*original)(void *, void *);
    static void *game;
    if (!original) original = dlsym(RTLD_NEXT, NAME(ONCE_A_FRAME));
    // The driver may call the function too, but the game is the first to.
    if (!game) game = module_of(__builtin_return_address(0));
    if (module_of(__builtin_return_address(0)) != game) return original(first, second);

    advance_plan(LOADING_FRAMES, start);
    STALL("work", ms) rebuild_light_grid(ms);
    STALL("sleep", ms) wait_for_controller(ms);
    STALL("fsync", ms) write_screenshot_index(ms);
    STALL("join", ms) pthread_join(start_thread("mesher", mesh_next_chunk, (void *)(intptr_t)ms), NULL);
    STALL("compile", ms) compile_materials(ms);
    STALL("upload", ms) stream_terrain(ms);
    STALL("finish", ms) keep_gpu_busy(ms, "shadow map", finish);
    STALL("sync", ms) keep_gpu_busy(ms, "reflections", wait_for_fence);
    STALL("read-back", ms) keep_gpu_busy(ms, "picking", read_pixel);
    return original(first, second);
}
