// Spins for a moment of CPU time where its unwind table is wrong, so that its samples cannot be unwound.
#include <time.h>

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 5) {
        // The table says that the frame is at rcx, which only counts.
        __asm__ volatile("mov $1000000, %%ecx\n"
                         ".cfi_remember_state\n.cfi_def_cfa %%rcx, 8\n"
                         "1: dec %%ecx\njnz 1b\n"
                         ".cfi_restore_state" ::: "rcx", "cc");
    }
    return 0;
}
