// A program that uses no OpenGL, and prints what the dynamic loader tells it.
// With -DLINK=NAME it is a library that passes `chain` on to the next one.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#define TEXT(name) #name
#define NAME(name) TEXT(name)

#ifdef LINK
// Loaders of OpenGL often keep its functions in variables of the same names.
void (*glLinkProgram)(unsigned);

void chain(void) {
    glLinkProgram = NULL;
    void (*next)(void) = dlsym(RTLD_NEXT, "chain");
    puts(NAME(LINK));
    if (next) next();
}
#else
void chain(void);

static void look_up(void *scope, const char *name) {
    void *address = dlsym(scope, name);
    printf("%s: found %d, error %d\n", name, address != NULL, dlerror() != NULL);
}

int main(void) {
    chain();
    void *scopes[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW), dlopen("libc.so.6", RTLD_NOW)};
    const char *names[] = {"glXSwapBuffers", "eglGetProcAddress", "glFinish", "glob", "puts", "g", ""};
    for (int scope = 0; scope < 4; scope++)
        for (int name = 0; name < 7; name++) look_up(scopes[scope], names[name]);
    void **variable = dlsym(RTLD_DEFAULT, "glLinkProgram");
    *variable = main;
    puts("a variable stays a variable");
}
#endif
