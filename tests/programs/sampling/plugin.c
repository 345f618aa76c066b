// A library whose one busy function is named by -DNAME.
#include "common.h"

KEEP void NAME(void) { BURN(80); }

void run(void) {
    NAME();
    STAY();
}
