// A 32-bit program that needs no 32-bit libc.
#define KEEP __attribute__((noinline, used))

static volatile int sink;

KEEP int c(int n) { return n * 3 + sink; }
KEEP int b(int n) {
    int first = c(n), second = c(first);
    return first + second + c(second) * n;
}
KEEP int a(int n) {
    char aligned[64] __attribute__((aligned(64)));
    __asm__ volatile("" : : "r"(aligned) : "memory");
    return b(n) + b(-n) + 1;
}

KEEP int main(void) {
    __asm__ volatile(".byte 0xcd, 3" ::: "memory");
    sink += a(2) + a(3);
    __asm__ volatile(".byte 0xcd, 3" ::: "memory");
    return 0;
}

__asm__(".text; .globl _start; _start: xor %ebp, %ebp; and $-16, %esp; call main; mov $1, %eax; xor %ebx, %ebx; int $0x80; hlt");
