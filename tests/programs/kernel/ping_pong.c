// ping_pong ROUNDS: two threads on one core hand a byte back and forth, which makes two context
// switches a round. Prints the time and the CPU time that it took, in nanoseconds, and the switches
// that the kernel counted. With a second argument, it starts and ends on a line of input, and paces
// itself so as not to flood other tests' recordings.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];
static long rounds;

static long long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void* answer(void* unused) {
  char byte;
  for (long round = 0; round < rounds; round++)
    if (read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1) abort();
  return unused;
}

int main(int count, char** arguments) {
  rounds = atol(arguments[1]);
  if (count > 2) {
    dprintf(1, "ready %d\n", getpid());
    getchar();
  }
  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(sched_getcpu(), &one_core);
  if (sched_setaffinity(0, sizeof one_core, &one_core) || pipe(there) || pipe(back)) abort();

  long long start = now(CLOCK_MONOTONIC), cpu = now(CLOCK_PROCESS_CPUTIME_ID);
  pthread_t thread;
  pthread_create(&thread, NULL, answer, NULL);
  char byte = 0;
  for (long round = 0; round < rounds; round++) {
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) abort();
    if (count > 2 && round % 10 == 0) usleep(1000);
  }
  pthread_join(thread, NULL);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  dprintf(1, "done %lld %lld %ld\n", now(CLOCK_MONOTONIC) - start,
          now(CLOCK_PROCESS_CPUTIME_ID) - cpu, usage.ru_nvcsw + usage.ru_nivcsw);
  if (count > 2) getchar();
}
