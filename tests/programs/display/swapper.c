// Swaps an OpenGL window 120 times, and hands the X server a pixmap for each swap; see `pixmaps.h`.

#include "../opengl/window.h"
#include "pixmaps.h"

int main(void) {
    setlinebuf(stdout);
    open_window(SIZE);
    XSync(display, False);
    xcb_connection_t *x = xcb_connect(NULL, NULL);
    CHECK(!xcb_connection_has_error(x));
    prepare_pixmaps(x, window);
    for (uint32_t frame = 1; frame <= 120; frame++) {
        GL(glClear)(GL_COLOR_BUFFER_BIT);
        swap_buffers();
        send_pixmap(x, window, frame);
    }
    close_window();
}
