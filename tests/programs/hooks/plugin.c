// A library that calls its function before `dlopen` has returned.
__attribute__((noinline, noipa)) int plugin_tick(int value) { return value * value + 12345; }

__attribute__((constructor)) static void start(void) {
    volatile int result = plugin_tick(0);
    (void)result;
}
