// Needs no C library, so that clang and lld can build it for Windows without a Windows SDK.
static volatile int sink;

static inline __attribute__((always_inline)) int square(int n) { return n * sink * n; }

static __attribute__((noinline)) int hidden(int n) { return square(n) + sink; }

__declspec(dllexport) __attribute__((noinline)) int update_world(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += hidden(i) + square(sum);
    return sum;
}

void __main(void) {}

int main(void) { return update_world(sink) + 1; }
