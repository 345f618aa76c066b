// Opens an X11 window with an OpenGL context, in each of the ways that games do.
//
//   -DEGL      through EGL rather than GLX
//   -DES       with EGL, for OpenGL ES
//   -DLOADED   finds every function at run time, as SDL does, rather than linking it
#pragma once

#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <GL/glx.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

#ifdef EGL
#define LIBRARY "libEGL.so.1"
#define PROC_ADDRESS "eglGetProcAddress"
#else
#define LIBRARY "libGL.so.1"
#define PROC_ADDRESS "glXGetProcAddressARB"
#endif

// SYSTEM gives a function of GLX or EGL, and GL one of OpenGL.
#ifdef LOADED
static void *library;
#define SYSTEM(name) ((__typeof__(&name))dlsym(library, #name))
#define GL(name) ((__typeof__(&name))((void *(*)(const char *))dlsym(library, PROC_ADDRESS))(#name))
#else
#define SYSTEM(name) name
#define GL(name) name
#endif

static Display *display;
static Window window;

static void create_window(Visual *visual, int depth, int size) {
    Window root = DefaultRootWindow(display);
    XSetWindowAttributes attributes = {.colormap = XCreateColormap(display, root, visual, AllocNone)};
    window = XCreateWindow(display, root, 0, 0, size, size, 0, depth, InputOutput, visual, CWColormap, &attributes);
    XMapWindow(display, window);
}

#ifdef EGL
static EGLDisplay egl;
static EGLSurface surface;
static EGLContext context;

static void create_context(int size) {
    EGLConfig config;
    EGLint count;
    egl = SYSTEM(eglGetDisplay)(display);
    REQUIRE(SYSTEM(eglInitialize)(egl, NULL, NULL));
#ifndef ES
    REQUIRE(SYSTEM(eglBindAPI)(EGL_OPENGL_API));
#endif
    REQUIRE(SYSTEM(eglChooseConfig)(egl, (EGLint[]){EGL_RED_SIZE, 8, EGL_NONE}, &config, 1, &count) && count);
    create_window(DefaultVisual(display, 0), DefaultDepth(display, 0), size);
    surface = SYSTEM(eglCreateWindowSurface)(egl, config, window, NULL);
    context = SYSTEM(eglCreateContext)(egl, config, NULL, (EGLint[]){EGL_CONTEXT_MAJOR_VERSION, 2, EGL_NONE});
    REQUIRE(SYSTEM(eglMakeCurrent)(egl, surface, surface, context));
}

static inline void swap_buffers(void) { REQUIRE(SYSTEM(eglSwapBuffers)(egl, surface)); }

static inline void destroy_context(void) {
    SYSTEM(eglMakeCurrent)(egl, NULL, NULL, NULL);
    SYSTEM(eglDestroyContext)(egl, context);
    SYSTEM(eglTerminate)(egl);
}
#else
static GLXContext context;

static void create_context(int size) {
    XVisualInfo *info = SYSTEM(glXChooseVisual)(display, 0, (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
    REQUIRE(info);
    create_window(info->visual, info->depth, size);
    context = SYSTEM(glXCreateContext)(display, info, NULL, True);
    REQUIRE(SYSTEM(glXMakeCurrent)(display, window, context));
}

static inline void swap_buffers(void) { SYSTEM(glXSwapBuffers)(display, window); }

static inline void destroy_context(void) {
    SYSTEM(glXMakeCurrent)(display, None, NULL);
    SYSTEM(glXDestroyContext)(display, context);
}
#endif

static void open_window(int size) {
#ifdef LOADED
    REQUIRE(library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL));
#endif
    REQUIRE(display = XOpenDisplay(NULL));
    create_context(size);
}

static inline void close_window(void) {
    destroy_context();
    XCloseDisplay(display);
#ifdef LOADED
    dlclose(library);
#endif
}

// Compiles and links a program whose vertices are attribute 0, and makes it the current one.
static inline GLuint use_program(const char *label, const char *fragment_source) {
    const char *sources[] = {"#version 100\nattribute vec4 at; void main() { gl_Position = at; }", fragment_source};
    GLuint program = GL(glCreateProgram)();
    GL(glObjectLabel)(GL_PROGRAM, program, -1, label);
    for (int stage = 0; stage < 2; stage++) {
        GLuint shader = GL(glCreateShader)(stage ? GL_FRAGMENT_SHADER : GL_VERTEX_SHADER);
        GL(glShaderSource)(shader, 1, &sources[stage], NULL);
        GL(glCompileShader)(shader);
        GL(glAttachShader)(program, shader);
    }
    GL(glBindAttribLocation)(program, 0, "at");
    GL(glLinkProgram)(program);
    GLint is_linked = 0;
    GL(glGetProgramiv)(program, GL_LINK_STATUS, &is_linked);
    REQUIRE(is_linked);
    GL(glUseProgram)(program);
    return program;
}

#define FRAGMENT_HEADER "#version 100\nprecision highp float;\n"
#define RED FRAGMENT_HEADER "void main() { gl_FragColor = vec4(1.0, 0.0, 0.0, 1.0); }"

// Gives attribute 0 a triangle that covers the window.
static inline void upload_triangle(void) {
    static const float corners[] = {-1, -1, 3, -1, -1, 3};
    GLuint buffer;
    GL(glGenBuffers)(1, &buffer);
    GL(glBindBuffer)(GL_ARRAY_BUFFER, buffer);
    GL(glBufferData)(GL_ARRAY_BUFFER, sizeof corners, corners, GL_STATIC_DRAW);
    GL(glVertexAttribPointer)(0, 2, GL_FLOAT, GL_FALSE, 0, NULL);
    GL(glEnableVertexAttribArray)(0);
}
