// A game that brings its own libstdc++, and loads the libraries that its arguments name.
// With RUNTIME this is that libstdc++, and with LAYER a library that needs a newer one.

#if defined(RUNTIME)

extern "C" int old_runtime() { return 0; }

#elif defined(LAYER)

#include <string>

std::string greet(const std::string& name) { return "hello, " + name; }

#else

#include <dlfcn.h>
#include <stdio.h>

extern "C" int old_runtime();

int main(int count, char** paths) {
  for (int i = 1; i < count; i++) {
    if (!dlopen(paths[i], RTLD_NOW)) {
      fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
  }
  return old_runtime();
}

#endif
