// Spends its time in library code that is inlined into one line of its own.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <vector>

static std::vector<unsigned> ranks(1 << 16, 1);

extern "C" __attribute__((noipa)) long count_allies(unsigned team) {
    auto is_ally = std::bind_front(std::equal_to<unsigned>(), team);
    return std::count_if(ranks.begin(), ranks.end(), is_ally); // The hot line.
}

int main() {
    std::puts("ready");
    std::fflush(stdout);
    for (;;) count_allies(1);
}
