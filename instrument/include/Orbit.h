/* Orbit.h: scopes, async spans and values for the Orbit profiler, for C99 and C++98 or later.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Copy this file into your project and include it. There is nothing to link and nothing to call.
 *
 *   ORBIT_SCOPE("physics");              times the rest of the block (C++)
 *   ORBIT_START("ai"); ORBIT_STOP();     times what lies between, on one thread
 *   ORBIT_START_ASYNC("load", id);       a span that any thread may stop, on a track of that name
 *   ORBIT_ASYNC_STRING("map.bin", id);   adds text to it
 *   ORBIT_STOP_ASYNC(id);
 *   ORBIT_INT("enemies", n);             a graph; also _INT64, _UINT, _UINT64, _FLOAT, _DOUBLE
 *
 * Whatever takes text has a form that ends in _WITH_COLOR. Scopes and starts also have
 * _WITH_GROUP_ID and _WITH_COLOR_AND_GROUP_ID. Text is copied at once, and may be NULL.
 *
 * ORBIT_SCOPE always evaluates its arguments; the other macros do only while being recorded. With
 * ORBIT_API_ENABLED defined as 0, and on systems other than Linux, they all compile to nothing.
 *
 * The macros have the names and arguments of those in Google's Orbit.
 */

#ifndef ORBIT_H_INCLUDED
#define ORBIT_H_INCLUDED

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef ORBIT_API_ENABLED
#define ORBIT_API_ENABLED 1
#endif

#if defined(__GNUC__) && defined(__INCLUDE_LEVEL__) && __INCLUDE_LEVEL__ > 0
/* The colours exceed an int, and the casts suit both languages. */
#pragma GCC system_header
#endif

/* Red, green, blue and alpha, from the highest byte down. Cast any other value to this type. */
typedef enum {
  kOrbitColorAuto = 0,
  kOrbitColorAmber = 0xffc107ff,
  kOrbitColorBlue = 0x2196f3ff,
  kOrbitColorBlueGrey = 0x607d8bff,
  kOrbitColorBrown = 0x795548ff,
  kOrbitColorCyan = 0x00bcd4ff,
  kOrbitColorDeepOrange = 0xff5722ff,
  kOrbitColorDeepPurple = 0x673ab7ff,
  kOrbitColorGreen = 0x4caf50ff,
  kOrbitColorGrey = 0x9e9e9eff,
  kOrbitColorIndigo = 0x3f51b5ff,
  kOrbitColorLightBlue = 0x03a9f4ff,
  kOrbitColorLightGreen = 0x8bc34aff,
  kOrbitColorLime = 0xcddc39ff,
  kOrbitColorOrange = 0xff9800ff,
  kOrbitColorPink = 0xe91e63ff,
  kOrbitColorPurple = 0x9c27b0ff,
  kOrbitColorRed = 0xf44336ff,
  kOrbitColorTeal = 0x009688ff,
  kOrbitColorYellow = 0xffeb3bff
} orbit_api_color;

/* No group. */
enum { kOrbitDefaultGroupId = 0 };

/* Google's header needs this in one source file. Here it may stay or go. */
#define ORBIT_API_INSTANTIATE

#ifdef __cplusplus
#define ORBIT_SCOPE(name) ORBIT_DETAIL_SCOPE(name, 0, 0)
#define ORBIT_SCOPE_WITH_COLOR(name, color) ORBIT_DETAIL_SCOPE(name, color, 0)
#define ORBIT_SCOPE_WITH_GROUP_ID(name, group) ORBIT_DETAIL_SCOPE(name, 0, group)
#define ORBIT_SCOPE_WITH_COLOR_AND_GROUP_ID(name, color, group) ORBIT_DETAIL_SCOPE(name, color, group)
#endif

#define ORBIT_START(name) ORBIT_DETAIL_DO(start(name, 0, 0))
#define ORBIT_START_WITH_COLOR(name, color) ORBIT_DETAIL_DO(start(name, color, 0))
#define ORBIT_START_WITH_GROUP_ID(name, group) ORBIT_DETAIL_DO(start(name, 0, group))
#define ORBIT_START_WITH_COLOR_AND_GROUP_ID(name, color, group) ORBIT_DETAIL_DO(start(name, color, group))
#define ORBIT_STOP() ORBIT_DETAIL_DO(stop())

#define ORBIT_START_ASYNC(name, id) ORBIT_START_ASYNC_WITH_COLOR(name, id, 0)
#define ORBIT_START_ASYNC_WITH_COLOR(name, id, color) ORBIT_DETAIL_DO(note(kOrbitDetailStartAsync, name, color, id))
#define ORBIT_ASYNC_STRING(text, id) ORBIT_ASYNC_STRING_WITH_COLOR(text, id, 0)
#define ORBIT_ASYNC_STRING_WITH_COLOR(text, id, color) ORBIT_DETAIL_DO(note(kOrbitDetailAsyncString, text, color, id))
#define ORBIT_STOP_ASYNC(id) ORBIT_DETAIL_DO(note(kOrbitDetailStopAsync, NULL, 0, id))

#define ORBIT_INT(name, value) ORBIT_INT_WITH_COLOR(name, value, 0)
#define ORBIT_INT64(name, value) ORBIT_INT64_WITH_COLOR(name, value, 0)
#define ORBIT_UINT(name, value) ORBIT_UINT_WITH_COLOR(name, value, 0)
#define ORBIT_UINT64(name, value) ORBIT_UINT64_WITH_COLOR(name, value, 0)
#define ORBIT_FLOAT(name, value) ORBIT_FLOAT_WITH_COLOR(name, value, 0)
#define ORBIT_DOUBLE(name, value) ORBIT_DOUBLE_WITH_COLOR(name, value, 0)
#define ORBIT_INT_WITH_COLOR(name, value, color) ORBIT_DETAIL_DO(signed(name, color, (int)(value)))
#define ORBIT_INT64_WITH_COLOR(name, value, color) ORBIT_DETAIL_DO(signed(name, color, (int64_t)(value)))
#define ORBIT_UINT_WITH_COLOR(name, value, color) ORBIT_DETAIL_DO(unsigned(name, color, (uint32_t)(value)))
#define ORBIT_UINT64_WITH_COLOR(name, value, color) ORBIT_DETAIL_DO(unsigned(name, color, (uint64_t)(value)))
#define ORBIT_FLOAT_WITH_COLOR(name, value, color) ORBIT_DETAIL_DO(real(name, color, (double)(float)(value)))
#define ORBIT_DOUBLE_WITH_COLOR(name, value, color) ORBIT_DETAIL_DO(real(name, color, (double)(value)))

/* Only orbit_api_active(), which says whether the program is being recorded, is public below. */

#if !ORBIT_API_ENABLED || !defined(__linux__) || !defined(__GNUC__)

#define ORBIT_DETAIL_SCOPE(name, color, group) ((void)0)
#define ORBIT_DETAIL_DO(call) ((void)0)
static inline bool orbit_api_active(void) { return false; }

#else

#include <errno.h>

#ifdef __cplusplus
#if __cplusplus >= 201103L
#include <atomic> /* Code written for Google's header may count on this. */
#endif
extern "C" {
#endif

/* These two structures and the numbers of the notes never change. */
struct orbit_detail_functions {
  void (*start)(const char* name, size_t length, uint32_t color, uint64_t group);
  void (*stop)(void);
  void (*note)(const char* text, size_t length, uint32_t color, uint64_t number, uint32_t note);
};

struct orbit_detail_link {
  uint64_t state;            /* Zero until the constructor below has run. */
  const uint32_t* listening; /* Its low 30 bits are zero unless somebody records. */
  const struct orbit_detail_functions* functions;
  uint32_t nobody; /* Where `listening` points until the back end connects. */
};

enum {
  kOrbitDetailStartAsync = 1,
  kOrbitDetailStopAsync,
  kOrbitDetailAsyncString,
  kOrbitDetailSigned,
  kOrbitDetailUnsigned,
  kOrbitDetailReal
};

/* One for each executable or library. A recorder that attaches finds it by its section. */
__attribute__((weak, used, visibility("hidden"), section("orbit_link_v1"), aligned(8)))
struct orbit_detail_link orbit_detail_link_v1 = {0, &orbit_detail_link_v1.nobody, NULL, 0};

/* Weak, so that no program needs -ldl. Without them, the recorder loads the back end itself. */
static char* orbit_detail_getenv(const char*) __attribute__((weakref("secure_getenv")));
static void* orbit_detail_dlopen(const char*, int) __attribute__((weakref("dlopen")));
static void* orbit_detail_dlsym(void*, const char*) __attribute__((weakref("dlsym")));
static char* orbit_detail_dlerror(void) __attribute__((weakref("dlerror")));

/* Loads the back end if the environment names it, as it does under `orbit record`. */
__attribute__((constructor(101))) static void orbit_detail_connect(void) {
  const int lazy_binding = 1, saved_errno = errno;
  const char* path;
  if (orbit_detail_link_v1.state != 0) return;
  path = orbit_detail_getenv ? orbit_detail_getenv("ORBIT_INSTRUMENT_LIBRARY") : NULL;
  if (path && *path && orbit_detail_dlopen && orbit_detail_dlsym && orbit_detail_dlerror) {
    void* library = orbit_detail_dlopen(path, lazy_binding);
    void* entry = library ? orbit_detail_dlsym(library, "orbit_connect_v1") : NULL;
    if (entry) {
      ((void (*)(struct orbit_detail_link*))entry)(&orbit_detail_link_v1);
    } else {
      orbit_detail_dlerror();
    }
  }
  __atomic_store_n(&orbit_detail_link_v1.state, 0x6b6e4c746962724fULL, __ATOMIC_RELEASE);
  errno = saved_errno;
}

/* In C++ these are shared between source files, since inline functions use them. */
#ifdef __cplusplus
#define ORBIT_DETAIL_INLINE __attribute__((always_inline, visibility("hidden"))) inline
#else
#define ORBIT_DETAIL_INLINE extern __attribute__((always_inline, gnu_inline)) inline
#endif

ORBIT_DETAIL_INLINE bool orbit_api_active(void) {
  const uint32_t* word = __atomic_load_n(&orbit_detail_link_v1.listening, __ATOMIC_ACQUIRE);
  return __builtin_expect((__atomic_load_n(word, __ATOMIC_RELAXED) & 0x3fffffffu) != 0, 0);
}

/* For a literal, the compiler works this out. */
ORBIT_DETAIL_INLINE size_t orbit_detail_length(const char* text) {
  return text ? __builtin_strlen(text) : 0;
}

ORBIT_DETAIL_INLINE void orbit_detail_start(const char* name, uint32_t color, uint64_t group) {
  orbit_detail_link_v1.functions->start(name, orbit_detail_length(name), color, group);
}

ORBIT_DETAIL_INLINE void orbit_detail_stop(void) { orbit_detail_link_v1.functions->stop(); }

ORBIT_DETAIL_INLINE void orbit_detail_note(uint32_t note, const char* text, uint32_t color, uint64_t number) {
  orbit_detail_link_v1.functions->note(text, orbit_detail_length(text), color, number, note);
}

ORBIT_DETAIL_INLINE void orbit_detail_signed(const char* name, uint32_t color, int64_t value) {
  orbit_detail_note(kOrbitDetailSigned, name, color, (uint64_t)value);
}

ORBIT_DETAIL_INLINE void orbit_detail_unsigned(const char* name, uint32_t color, uint64_t value) {
  orbit_detail_note(kOrbitDetailUnsigned, name, color, value);
}

ORBIT_DETAIL_INLINE void orbit_detail_real(const char* name, uint32_t color, double value) {
  uint64_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  orbit_detail_note(kOrbitDetailReal, name, color, bits);
}

#define ORBIT_DETAIL_DO(call)                    \
  do {                                           \
    if (orbit_api_active()) orbit_detail_##call; \
  } while (0)

#ifdef __cplusplus
} /* extern "C" */

class orbit_detail_scope {
 public:
  __attribute__((always_inline)) orbit_detail_scope(const char* name, uint32_t color, uint64_t group)
      : started_(orbit_api_active()) {
    if (started_) orbit_detail_start(name, color, group);
  }
  __attribute__((always_inline)) ~orbit_detail_scope() {
    if (started_) orbit_detail_stop();
  }

 private:
  orbit_detail_scope(const orbit_detail_scope&);
  void operator=(const orbit_detail_scope&);
  const bool started_;
};

#define ORBIT_DETAIL_PASTE(prefix, number) prefix##number
#define ORBIT_DETAIL_NAME(number) ORBIT_DETAIL_PASTE(orbit_scope_, number)
#define ORBIT_DETAIL_SCOPE(name, color, group) \
  const ::orbit_detail_scope ORBIT_DETAIL_NAME(__COUNTER__)(name, color, group)
#endif

#endif /* enabled */
#endif /* ORBIT_H_INCLUDED */
