// A JIT whose perf map is garbled but for one line, and whose list for GDB loops. It prints its id.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../sampling/common.h"

static struct entry {
    struct entry *next, *previous;
    const char *file;
    uint64_t size;
} ring[2] = {{ring + 1}, {ring}};

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {1, 0, NULL, ring};

KEEP void native(void) { BURN(100); }

KEEP void run_script(void (*script)(long)) {
    for (long end = cpu_microseconds() + 600000; cpu_microseconds() < end;) script(1000000);
}

int main(void) {
    // 1: dec %rdi; jnz 1b; ret
    static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    char path[32];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "\xff\xfe%c\nzz 10 bad\nffffffffffffffff ffffffffffffffff huge\n%p 6 count_down\n12", 0, code);
    fclose(map);
    run_script(code);
    native();
    printf("%d\n", getpid());
}
