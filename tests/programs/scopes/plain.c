/* Valid as C and as C++ of any age, so that the header can be compiled in every dialect. */

#include "Orbit.h"

ORBIT_API_INSTANTIATE

inline int twice(int value) {
  ORBIT_START("in an inline function");
  ORBIT_STOP();
  return 2 * value;
}

int main(void) {
  int evaluated = 0;
#ifdef __cplusplus
  ORBIT_SCOPE("one");
  ORBIT_SCOPE_WITH_COLOR("two", kOrbitColorRed);
#endif
  if (evaluated)
    ORBIT_STOP();
  else
    ORBIT_START_WITH_COLOR_AND_GROUP_ID("span", kOrbitColorYellow, kOrbitDefaultGroupId);
  ORBIT_INT("count", ++evaluated);
  ORBIT_FLOAT("ratio", 0.5f);
  ORBIT_START_ASYNC("load", 1);
  ORBIT_ASYNC_STRING("text", 1);
  ORBIT_STOP_ASYNC(1);
  ORBIT_STOP();
  return evaluated;
}
