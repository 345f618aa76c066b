/* Runs the commands that it is given as arguments, or else on standard input, and prints "done
 * COMMAND" after each. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "Orbit.h"

static void scope(const char* name) {
  ORBIT_START(name);
  ORBIT_STOP();
}

static void bad_input(void) {
  static char huge[1 << 20];
  memset(huge, 'x', sizeof huge - 1);
  ORBIT_STOP();
  ORBIT_STOP_ASYNC(99);
  scope(NULL);
  scope("");
  scope("not \xff UTF-8");
  scope("=a,\"b\"\nc");
  scope(huge);
  ORBIT_INT(NULL, 1);
  ORBIT_DOUBLE("not a number", __builtin_nan(""));
  ORBIT_ASYNC_STRING(NULL, 98);
  ORBIT_START_ASYNC("same id", 1);
  ORBIT_START_ASYNC("same id", 1);
  ORBIT_STOP_ASYNC(1);
  ORBIT_START_ASYNC(NULL, 2);
  for (int i = 0; i < 2000; i++) ORBIT_START("never stopped");
}

/* Each "inner" is made to be lost or kept whatever becomes of its "outer". */
static void flood(long count) {
  static char padded[4000];
  memset(padded, ' ', sizeof padded - 1);
  memcpy(padded, "outer", 5);
  for (long i = 0; i < count; i++) {
    ORBIT_START(padded);
    scope("inner");
    ORBIT_STOP();
  }
}

static pthread_barrier_t all_started;

static void* worker(void* unused) {
  char name[32];
  snprintf(name, sizeof name, "thread %d", gettid());
  scope(name);
  pthread_barrier_wait(&all_started);
  return unused;
}

static void threads(long count) {
  pthread_t* ids = calloc(count, sizeof *ids);
  pthread_barrier_init(&all_started, NULL, count);
  for (long i = 0; i < count; i++) pthread_create(&ids[i], NULL, worker, NULL);
  for (long i = 0; i < count; i++) pthread_join(ids[i], NULL);
  free(ids);
}

static void* resident(void* unused) {
  pthread_setname_np(pthread_self(), "resident");
  scope("in a resident thread");
  pthread_barrier_wait(&all_started);
  for (;;) pause();
  return unused;
}

static void run(const char* command) {
  const char* argument = strchr(command, '=') ? strchr(command, '=') + 1 : "";
#define IS(word) (strncmp(command, word, strlen(word)) == 0)
  if (IS("scope=")) {
    errno = EDOM;
    scope(argument);
    if (errno != EDOM) abort();
  } else if (IS("start=")) {
    ORBIT_START(argument);
  } else if (IS("stop")) {
    ORBIT_STOP();
  } else if (IS("await-recorder")) {
    while (!orbit_api_active()) usleep(1000);
  } else if (IS("await-idle")) {
    while (orbit_api_active()) usleep(1000);
  } else if (IS("busy")) {
    for (unsigned i = 1; orbit_api_active(); i++) {
      scope("busy");
      if (i % 100 == 0) usleep(1000);
    }
  } else if (IS("bad-input")) {
    bad_input();
  } else if (IS("flood=")) {
    flood(atol(argument));
  } else if (IS("threads=")) {
    threads(atol(argument));
  } else if (IS("resident")) {
    pthread_t id;
    pthread_barrier_init(&all_started, NULL, 2);
    pthread_create(&id, NULL, resident, NULL);
    pthread_barrier_wait(&all_started);
  } else if (IS("fork")) {
    if (fork() == 0) {
      scope("in the child");
      _exit(0);
    }
    wait(NULL);
  } else if (IS("exec=")) {
    execl("/proc/self/exe", "puppet", argument, NULL);
  } else if (IS("plugin=")) {
    void* plugin = dlopen(argument, RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "run_plugin"))();
    dlclose(plugin);
  } else if (IS("close-files")) {
    for (int fd = 3; fd < 256; fd++) close(fd);
  } else if (IS("die")) {
    raise(SIGKILL);
  } else {
    abort();
  }
  printf("done %s\n", command);
  fflush(stdout);
}

int main(int argc, char** argv) {
  char line[4096];
  for (int i = 1; i < argc; i++) run(argv[i]);
  if (argc > 1) return 0;
  puts("ready");
  fflush(stdout);
  while (fgets(line, sizeof line, stdin)) run(strtok(line, "\n"));
}
