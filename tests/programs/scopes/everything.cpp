// Uses every macro of Orbit.h once, as a program written for Google's header would, and prints the
// clock around one scope. With an argument, it first waits for a recorder.

#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <string>
#include <thread>

#include "Orbit.h"

ORBIT_API_INSTANTIATE;

static long long now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

struct BeforeMain {
  BeforeMain() { ORBIT_SCOPE("before main"); }
} before_main;

int main(int argc, char**) {
  if (argc > 1) {
    ORBIT_SCOPE("began before the recording");
    ORBIT_START("so did this");
    puts("ready");
    fflush(stdout);
    while (!orbit_api_active()) usleep(1000);
    usleep(50000);
    ORBIT_STOP();
  }

  long long before = now(), inside;
  {
    ORBIT_SCOPE("timed");
    usleep(2000);
    inside = now();
    usleep(2000);
  }
  printf("%lld %lld %lld\n", before, inside, now());

  {
    ORBIT_SCOPE_WITH_COLOR("red", kOrbitColorRed);
    ORBIT_SCOPE_WITH_GROUP_ID("grouped", 7);
    ORBIT_SCOPE_WITH_COLOR_AND_GROUP_ID("both", orbit_api_color(0x01020304), 8);
    ORBIT_START(std::string("made at ").append("run time, and longer than most names").c_str());
    ORBIT_START_WITH_COLOR("teal", kOrbitColorTeal);
    ORBIT_STOP();
    ORBIT_START_WITH_GROUP_ID("started in group", 9);
    ORBIT_STOP();
    ORBIT_START_WITH_COLOR_AND_GROUP_ID("started with both", kOrbitColorLime, 10);
    ORBIT_STOP();
    ORBIT_STOP();
  }
  try {
    ORBIT_SCOPE("thrown out of");
    throw 1;
  } catch (int) {
  }

  ORBIT_START_ASYNC("load", 1);
  ORBIT_START_ASYNC_WITH_COLOR("load", 2, kOrbitColorBlue);
  std::thread([] {
    ORBIT_SCOPE("worker");
    ORBIT_ASYNC_STRING("a.bin", 1);
    ORBIT_ASYNC_STRING_WITH_COLOR("b.bin", 2, kOrbitColorPink);
    ORBIT_STOP_ASYNC(1);
    ORBIT_START_ASYNC("save", 3);
  }).join();
  ORBIT_STOP_ASYNC(3);
  ORBIT_STOP_ASYNC(2);

  ORBIT_INT("int", INT_MIN);
  ORBIT_INT64("int64", LLONG_MIN);
  ORBIT_UINT("uint", UINT_MAX);
  ORBIT_UINT64("uint64", ULLONG_MAX);
  ORBIT_FLOAT("float", 0.25f);
  ORBIT_DOUBLE("double", 0.1);
  ORBIT_INT_WITH_COLOR("red int", 1, kOrbitColorRed);
  ORBIT_INT64_WITH_COLOR("red int64", 2, kOrbitColorRed);
  ORBIT_UINT_WITH_COLOR("red uint", 3, kOrbitColorRed);
  ORBIT_UINT64_WITH_COLOR("red uint64", 4, kOrbitColorRed);
  ORBIT_FLOAT_WITH_COLOR("red float", 5, kOrbitColorRed);
  ORBIT_DOUBLE_WITH_COLOR("red double", 6, kOrbitColorRed);
}
