// Stops at a breakpoint under calls of distinct functions, whose frames differ in size and saved registers.
#define KEEP __attribute__((noinline))

static volatile long sink;

KEEP long level0(long n) {
    __asm__ volatile(".byte 0xcd, 3" ::: "memory");
    return n;
}

#define LEVEL(this, below, size)             \
    KEEP long level##this(long n) {          \
        volatile long locals[size];          \
        long a = sink, b = size % 2 ? sink : 0, c = size % 3 ? sink : 0; \
        locals[0] = n;                       \
        return level##below(n) * a + b * locals[0] + c; \
    }
#define EIGHT(tens, below) \
    LEVEL(tens##0, below, 1) LEVEL(tens##1, tens##0, 2) LEVEL(tens##2, tens##1, 3) LEVEL(tens##3, tens##2, 4) \
    LEVEL(tens##4, tens##3, 5) LEVEL(tens##5, tens##4, 6) LEVEL(tens##6, tens##5, 7) LEVEL(tens##7, tens##6, 8)

EIGHT(1, 0) EIGHT(2, 17) EIGHT(3, 27) EIGHT(4, 37) EIGHT(5, 47) EIGHT(6, 57) EIGHT(7, 67) EIGHT(8, 77)

// With level0, main and the three frames of libc's start-up, level87 is 69 frames deep and level10 is 6.
int main(void) { return OUTERMOST(sink) + 1; }
