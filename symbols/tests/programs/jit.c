// Plays a JIT: each line of input makes it describe its code in another way, and it answers when it has.
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry {
    struct entry *next, *previous;
    const char *file;
    uint64_t size;
};

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {1};

// Registers an object file as LLVM does: unlinked, with the address of its code filled in.
static void describe(const char *path, uint64_t address, struct entry *entry) {
    static char files[4][1 << 16];
    char *file = files[address >> 12 & 3];
    entry->size = read(open(path, O_RDONLY), file, sizeof files[0]);
    entry->file = file;
    Elf64_Ehdr *header = (Elf64_Ehdr *)file;
    Elf64_Shdr *sections = (Elf64_Shdr *)(file + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_flags & SHF_EXECINSTR) sections[i].sh_addr = address;
}

int main(void) {
    static struct entry entries[4];
    char word[16], path[64];
    unsigned long address;
    setlinebuf(stdout);
    printf("%d\n", getpid());
    while (scanf("%15s %63s %lx", word, path, &address) == 3) {
        struct entry *entry = &entries[address >> 12 & 3], **first = &__jit_debug_descriptor.first;
        if (!strcmp(word, "register")) entry->next = *first, *first = entry;
        if (!strcmp(word, "register") || !strcmp(word, "replace")) describe(path, address, entry);
        if (!strcmp(word, "unregister")) *first = entry->next;
        if (!strcmp(word, "loop")) entry->next = *first;
        if (!strcmp(word, "announce")) mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(path, O_RDONLY), 0);
        puts("done");
    }
}
