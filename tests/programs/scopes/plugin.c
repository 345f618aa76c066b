#include <unistd.h>

#include "Orbit.h"

void run_plugin(void) {
  while (!orbit_api_active()) usleep(1000);
  ORBIT_START("in the plugin");
  ORBIT_STOP();
}
