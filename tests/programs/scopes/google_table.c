/* What the header of Google's Orbit leaves in a module: a table for the profiler to fill in, and
 * the function that finds it. */

#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static volatile struct {
  uint32_t enabled, initialized;
  void (*start)(const char*, uint32_t, uint64_t, uint64_t);
  void (*stop)(void);
  void (*start_async)(const char*, uint64_t, uint32_t, uint64_t);
  void (*stop_async)(uint64_t);
  void (*async_string)(const char*, uint64_t, uint32_t);
  void (*track_int)(const char*, int, uint32_t);
  void (*track_int64)(const char*, int64_t, uint32_t);
  void (*track_uint)(const char*, uint32_t, uint32_t);
  void (*track_uint64)(const char*, uint64_t, uint32_t);
  void (*track_float)(const char*, float, uint32_t);
  void (*track_double)(const char*, double, uint32_t);
} table;

_Static_assert(sizeof table == 96, "the table has 96 bytes");

volatile void* orbit_api_get_function_table_address_v2(void) { return &table; }

/* With `wait`, it goes on when it gets a line. */
int play(int wait) {
  if (wait) {
    puts("ready");
    fflush(stdout);
    getchar();
  }
  if (!table.initialized || !table.enabled) return 3;
  table.start("outer", 0xf44336ff, 5, 0x1234);
  table.start(NULL, 0, 0, 0);
  table.stop();
  table.stop();
  table.start_async("load", 1, 0, 0);
  table.async_string("a.bin", 1, 0);
  table.stop_async(1);
  table.track_int("int", -1, 0);
  table.track_int64("int64", INT64_MIN, 0);
  table.track_uint("uint", UINT32_MAX, 0);
  table.track_uint64("uint64", UINT64_MAX, 0);
  table.track_float("float", 0.25f, 0);
  table.track_double("double", 0.1, 0);
  return 0;
}
