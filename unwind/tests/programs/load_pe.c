// Loads PROGRAM.exe as Wine loads a module whose sections are not page-aligned: the header is mapped, the rest copied.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define AT(type, address) (*(type *)(address))

int main(int count, char **arguments) {
    char path[4096], *base = (char *)0x140000000;
    snprintf(path, sizeof path, "%s.exe", arguments[0]);
    int file = open(path, O_RDONLY);
    mmap(base, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    mmap(base, 4096, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0);
    char *header = base + AT(uint32_t, base + 60), *section = header + 24 + AT(uint16_t, header + 20);
    for (int i = 0; i < AT(uint16_t, header + 6); i++, section += 40) {
        char *start = base + AT(uint32_t, section + 12);
        if (pread(file, start, AT(uint32_t, section + 16), AT(uint32_t, section + 20)) < 0) return 1;
        if (AT(uint32_t, section + 36) & 0x20000000) mprotect(start, AT(uint32_t, section + 8), PROT_READ | PROT_EXEC);
    }
    void(__attribute__((ms_abi)) * entry)(void) = (void *)(base + AT(uint32_t, header + 40));
    __asm__ volatile(".byte 0xcd, 3" ::: "memory");
    entry();
    __asm__ volatile(".byte 0xcd, 3" ::: "memory");
    return 0;
}
