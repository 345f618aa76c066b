// Usage: cost [timestamps]
// Prints the drawing thread's CPU time for a frame of 20 uploads and draws, and for a draw call.
// With an argument it takes and reads two timestamps a frame, as any profiler of the GPU must.

#include <time.h>

#include "window.h"

enum { WARM_UP = 100, FRAMES = 1000, DRAWS = 1000000, IN_FLIGHT = 8 };

static double thread_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int compare(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int count, char **arguments) {
    static double frame_ns[WARM_UP + FRAMES];
    GLuint queries[IN_FLIGHT][2];
    open_window(16);
    use_program("red", RED);
    upload_triangle();
    if (count > 1) glGenQueries(IN_FLIGHT * 2, *queries);
    for (int frame = 0; frame < WARM_UP + FRAMES; frame++) {
        double start = thread_ns();
        GLuint *pair = queries[frame % IN_FLIGHT];
        GLuint64 ticks;
        if (count > 1 && frame >= IN_FLIGHT) {
            glGetQueryObjectui64v(pair[1], GL_QUERY_RESULT_AVAILABLE, &ticks);
            for (int end = 0; end < 2; end++) glGetQueryObjectui64v(pair[end], GL_QUERY_RESULT, &ticks);
        }
        if (count > 1) glQueryCounter(pair[0], GL_TIMESTAMP);
        glClear(GL_COLOR_BUFFER_BIT);
        for (int draw = 0; draw < 20; draw++) {
            glBufferSubData(GL_ARRAY_BUFFER, 0, sizeof(float), (float[]){-1});
            glDrawArrays(GL_TRIANGLES, 0, 3);
        }
        if (count > 1) glQueryCounter(pair[1], GL_TIMESTAMP);
        swap_buffers();
        frame_ns[frame] = thread_ns() - start;
    }
    qsort(frame_ns + WARM_UP, FRAMES, sizeof *frame_ns, compare);

    // With no vertices the driver returns at once, so this is the way there and back.
    double start = thread_ns();
    for (int draw = 0; draw < DRAWS; draw++) glDrawArrays(GL_TRIANGLES, 0, 0);
    printf("cost: %f %f\n", frame_ns[WARM_UP + FRAMES / 2], (thread_ns() - start) / DRAWS);
    close_window();
}
