// Plots values that do not compress for so many seconds, prints how many, and makes the file `flooded`.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "Orbit.h"

ORBIT_API_INSTANTIATE

int main(int count, char **words) {
    unsigned long plotted = 0;
    for (time_t start = time(NULL); count > 1 && time(NULL) - start < atoi(words[1]); usleep(2000))
        for (int burst = 0; burst < 100; burst++, plotted++) ORBIT_UINT64("noise", (unsigned long)random() << 31 | random());
    printf("%lu\n", plotted);
    return fclose(fopen("flooded", "w"));
}
