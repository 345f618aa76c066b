// Functions that a five-byte jump would break.
#include "truth.h"

#define FUNCTION(name, body) ".globl " #name "; .type " #name ", @function; " #name ": " body "; .size " #name ", . - " #name "\n"
__asm__(".text\n"
        FUNCTION(h_loop_at_2, "xor %eax, %eax; 1: add %edi, %eax; dec %edi; jnz 1b; ret")
        FUNCTION(h_loop_at_0, "1: mov %edi, %eax; shr %edi; jnz 1b; ret")
        FUNCTION(h_one_byte, "ret")
        FUNCTION(neighbour, "mov $7, %eax; ret")
        FUNCTION(h_early_call, "push %rbx; call *%rdi; pop %rbx; nop; nop; ret")
        FUNCTION(h_entered_from_afar, "inc %edi; 2: lea 1(%rdi), %eax; ret")
        ".fill 300, 1, 0xcc\n"
        FUNCTION(afar, "jmp 2b"));
int h_loop_at_2(int), h_loop_at_0(int), neighbour(void), h_early_call(int (*)(void)), h_entered_from_afar(int), afar(int);
void h_one_byte(void);

HOOKED int h_ordinary(int value) { return COUNT(0), value * 2; }

int main(void) {
    long result = 0;
    for (int i = 1; i <= 20; i++) {
        result += h_loop_at_2(i), COUNT_AS("h_loop_at_2", 0);
        result += h_loop_at_0(i), COUNT_AS("h_loop_at_0", 0);
        h_one_byte(), COUNT_AS("h_one_byte", 0);
        result += h_early_call(neighbour), COUNT_AS("h_early_call", 0);
        result += h_entered_from_afar(i), COUNT_AS("h_entered_from_afar", 0);
        result += afar(i) + h_ordinary(i);
    }
    print_truth();
    printf("result %ld\n", result);
}
