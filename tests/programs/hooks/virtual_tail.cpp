// `Actor::update` is called through a pointer and ends by jumping through one, so it has no `ret`
// and no direct caller. With an argument, the calls start when standard input ends.
#include <cstdio>

struct Actor {
    volatile int steps = 0;
    virtual void update();
    virtual void think();
};

__attribute__((noipa)) void Actor::think() { steps = steps * 3 + 1; }

__attribute__((noipa, optimize("no-devirtualize-speculatively"))) void Actor::update() {
    steps = steps + 1;
    think();
}

int main(int count, char **) {
    if (count > 1) puts("ready"), fflush(stdout), getchar();
    Actor actor;
    Actor *volatile any = &actor;
    for (int i = 0; i < 100; i++) any->update();
}
