// Usage: game SWAPS [WINDOWS]
// Draws in one window after another, and prints the time of each swap. Every frame sleeps, draws inside
// two debug groups, and waits for the GPU. With 0 swaps it goes on for ever.

#include <stdint.h>
#include <time.h>
#include <unistd.h>

#include "window.h"

static long long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void load_level(void) {
    use_program("red paint", RED);
    upload_triangle();
    // The arguments on the stack must arrive too.
    uint32_t texels[8 * 4] = {[9] = 0xff123456}, read = 0;
    GLuint texture, framebuffer;
    GL(glGenTextures)(1, &texture);
    GL(glBindTexture)(GL_TEXTURE_2D, texture);
    GL(glTexImage2D)(GL_TEXTURE_2D, 0, GL_RGBA, 8, 4, 0, GL_RGBA, GL_UNSIGNED_BYTE, texels);
    GL(glGenFramebuffers)(1, &framebuffer);
    GL(glBindFramebuffer)(GL_FRAMEBUFFER, framebuffer);
    GL(glFramebufferTexture2D)(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
    GL(glReadPixels)(1, 1, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &read);
    REQUIRE(read == texels[9]);
    GL(glBindFramebuffer)(GL_FRAMEBUFFER, 0);
}

static void draw_frame(void) {
    usleep(2000);
    GL(glPushDebugGroup)(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "scene");
    GL(glPushDebugGroup)(GL_DEBUG_SOURCE_APPLICATION, 0, 3, "sky, and no more");
    GL(glDrawArrays)(GL_TRIANGLES, 0, 3);
    GL(glPopDebugGroup)();
    GL(glPopDebugGroup)();
    GLsync drawn = GL(glFenceSync)(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    // The lower half of the timeout is 0.
    GLenum state = GL(glClientWaitSync)(drawn, GL_SYNC_FLUSH_COMMANDS_BIT, UINT64_C(16) << 32);
    REQUIRE(state == GL_ALREADY_SIGNALED || state == GL_CONDITION_SATISFIED);
    GL(glDeleteSync)(drawn);
    GL(glFinish)();
}

int main(int count, char **arguments) {
    int swaps = atoi(arguments[1]), windows = count > 2 ? atoi(arguments[2]) : 1;
    setlinebuf(stdout);
    puts("start_ns,duration_ns");
    while (windows--) {
        open_window(64);
        load_level();
        for (int swap = 0; swap < swaps || !swaps; swap++) {
            draw_frame();
            long long start_ns = now_ns();
            swap_buffers();
            printf("%lld,%lld\n", start_ns, now_ns() - start_ns);
        }
        REQUIRE(GL(glGetError)() == GL_NO_ERROR);
        close_window();
    }
    return 0;
}
