// Does what a profiler's own queries could disturb, and prints all that it sees.

#define _GNU_SOURCE
#include "window.h"

static int messages;

static void count_message(GLenum source, GLenum type, GLuint id, GLenum severity, GLsizei length,
                          const char *text, const void *user) {
    messages += type != GL_DEBUG_TYPE_PERFORMANCE && source != GL_DEBUG_SOURCE_SHADER_COMPILER;
}

static int integer(GLenum name) {
    GLint value = -1;
    glGetIntegerv(name, &value);
    return value;
}

static void draw(void) {
    glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "scene");
    glDrawArrays(GL_TRIANGLES, 0, 3);
    glPopDebugGroup();
}

static void end_frame(const char *what, GLuint result) {
    swap_buffers();
    printf("%s: %u, error %x, %d messages, query buffer %d, depth %d\n", what, result, glGetError(), messages,
           integer(GL_QUERY_BUFFER_BINDING), integer(GL_DEBUG_GROUP_STACK_DEPTH));
}

int main(void) {
    open_window(64);
    glEnable(GL_DEBUG_OUTPUT);
    glEnable(GL_DEBUG_OUTPUT_SYNCHRONOUS);
    glDebugMessageCallback(count_message, NULL);
    use_program("red", RED);
    upload_triangle();
    end_frame("first", 0);
    Dl_info linked, found;
    REQUIRE(dladdr(glDrawArrays, &linked) && dladdr(glXGetProcAddress((const GLubyte *)"glDrawArrays"), &found));
    printf("a draw call goes to %s or %s\n", linked.dli_fname, found.dli_fname);

    glEnable(0xbad);
    draw();
    end_frame("an error waits across a swap", 0);

    for (GLuint name = 1; name <= 40; name++) {
        GLuint samples = 0, exists = glIsQuery(name);
        glBeginQuery(GL_SAMPLES_PASSED, name);
        draw();
        glEndQuery(GL_SAMPLES_PASSED);
        glGetQueryObjectuiv(name, GL_QUERY_RESULT, &samples);
        end_frame("an invented query", samples + exists);
    }
    for (GLuint name = 1; name <= 200; name++) glDeleteQueries(1, &name);
    end_frame("names that are not the game's are deleted", 0);

    GLuint timer, buffer, contents[4] = {7, 7, 7, 7};
    glGenQueries(1, &timer);
    glBeginQuery(GL_TIME_ELAPSED, timer);
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_QUERY_BUFFER, buffer);
    glBufferData(GL_QUERY_BUFFER, sizeof contents, contents, GL_DYNAMIC_READ);
    for (int frame = 0; frame < 5; frame++) {
        draw();
        glGetBufferSubData(GL_QUERY_BUFFER, 0, sizeof contents, contents);
        end_frame("a query buffer is bound, and a timer runs", contents[0] + contents[1]);
    }
    glEndQuery(GL_TIME_ELAPSED);
    glBindBuffer(GL_QUERY_BUFFER, 0);

    GLuint list = glGenLists(1);
    glNewList(list, GL_COMPILE);
    glFlush();
    end_frame("a display list is open", 0);
    glEndList();
    for (int frame = 0; frame < 3; frame++) {
        glCallList(list);
        end_frame("it is called", 0);
    }

    glPopDebugGroup();
    end_frame("a group too many is closed", 0);
    glPushDebugGroup(GL_DEBUG_SOURCE_API, 0, -1, "refused");
    end_frame("a group is refused", 0);

    GLuint pixel = 0;
    draw();
    glReadPixels(5, 5, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &pixel);
    end_frame("a pixel", pixel);
    close_window();
}
