// A Windows program with no C library: it computes, and now and then calls into Wine's Unix side.
#define IMPORT __declspec(dllimport)
#define KEEP __attribute__((noinline))

IMPORT void Sleep(unsigned long);
IMPORT void ExitProcess(unsigned);

static volatile unsigned long long sink;

KEEP void integrate(void) {
    for (int i = 0; i < 1000000; i++) sink += i;
}

KEEP void step_physics(void) {
    integrate();
    sink++;
}

KEEP void wait_for_frame(void) {
    Sleep(8);
    sink++;
}

void start(void) {
    for (int frame = 0; frame < 200; frame++) {
        step_physics();
        if (frame % 10 == 0) wait_for_frame();
    }
    ExitProcess(0);
}
