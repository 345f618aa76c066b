// Usage: host LIBRARY ARGUMENTS
// Runs a game that is a library, as Java and Python do. Its OpenGL is then visible only to itself.

#include <dlfcn.h>

int main(int count, char **arguments) {
    int (*game)(int, char **) = dlsym(dlopen(arguments[1], RTLD_LAZY | RTLD_LOCAL), "main");
    return game(count - 1, arguments + 1);
}
