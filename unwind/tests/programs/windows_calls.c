// A Windows program that imports nothing, so that load_pe.c can run it.
#define KEEP __attribute__((noinline, used))

static volatile long long sink;
static volatile double scale = 1.5;
KEEP static void touch(void *memory) { sink += *(volatile char *)memory; }
static void (*volatile escape)(void *) = touch;
int _fltused;

KEEP long long c(long long n) { return n * 3 + sink; }
KEEP long long b(long long n) {
    if (n < 0) return 0;
    double kept = scale * n;
    long long first = c(n), second = c(first);
    escape((void *)&sink);
    return first + second + c(second) * n + (long long)kept;
}
KEEP long long a(long long n) { return b(n) + b(-n) + 1; }

KEEP long long tail(long long n) {
    for (int i = 0; i < n; i++) sink & 1 ? a(i) : c(i);
    return a(n + 1);
}

KEEP long long sized(long long n) {
    char *bytes = __builtin_alloca(n);
    bytes[0] = 1;
    escape(bytes);
    return a(n) + n;
}

KEEP long long large(long long n) {
    char buffer[20000];
    buffer[0] = n;
    escape(buffer);
    return a(n) + 1;
}

void start(void) { sink += tail(3) + sized((sink & 7) + 24) + large(2); }
