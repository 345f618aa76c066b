// After a line of input, loads the plugin three times and calls it 100 times each.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    puts("ready"), fflush(stdout);
    getchar();
    long result = 0;
    for (int load = 0; load < 3; load++) {
        void *plugin = dlopen(argv[argc - 1], RTLD_NOW);
        int (*tick)(int) = dlsym(plugin, "plugin_tick");
        for (int i = 0; i < 100; i++) result += tick(i);
        dlclose(plugin);
    }
    printf("call plugin_tick 0 303\nresult %ld\n", result);
}
