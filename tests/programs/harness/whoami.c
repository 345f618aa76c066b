// Prints its user id, and proves that it can write to its home.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    if (chdir(getenv("HOME")) != 0 || !fopen("written", "w")) return 1;
    printf("%d\n", (int)getuid());
    return 0;
}
