// Waits in every way that the scheduler tells apart, and prints what the kernel's own counters say
// of each episode, as CSV.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 20
// Keeps a function, and its frame, in the stack.
#define VISIBLE __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static long long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void read_proc(int tid, const char* name, char text[1024]) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task/%d/%s", tid, tid, name);
  int file = open(path, O_RDONLY);
  ssize_t length = read(file, text, 1023);
  if (length <= 0) abort();
  text[length] = 0;
  close(file);
}

static long long cpu_time_in_proc(void) {
  char text[1024];
  now(CLOCK_THREAD_CPUTIME_ID);  // Brings the kernel's count up to date.
  read_proc(gettid(), "schedstat", text);
  return atoll(text);
}

// The counters are read on both sides of each time, which bounds the switches between the times.
static void episode(const char* kind, void (*action)(void), int partner) {
  struct rusage before, first, last, after;
  long long cpu = cpu_time_in_proc();
  getrusage(RUSAGE_THREAD, &before);
  long long start = now(CLOCK_MONOTONIC);
  getrusage(RUSAGE_THREAD, &first);
  action();
  getrusage(RUSAGE_THREAD, &last);
  long long end = now(CLOCK_MONOTONIC);
  getrusage(RUSAGE_THREAD, &after);
  cpu = cpu_time_in_proc() - cpu;
  dprintf(1, "%s,%d,%d,%lld,%lld,%lld,%ld,%ld,%ld,%ld\n", kind, gettid(), partner, start,
          end - start, cpu, last.ru_nvcsw - first.ru_nvcsw, after.ru_nvcsw - before.ru_nvcsw,
          last.ru_nivcsw - first.ru_nivcsw, after.ru_nivcsw - before.ru_nivcsw);
}

VISIBLE static void nap_on_a_timer(void) { nanosleep(&(struct timespec){0, 5000000}, NULL); }

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int holder, turn;
static pthread_barrier_t meeting;

VISIBLE static void take_the_lock(void) {
  atomic_store(&turn, 1);
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
}

VISIBLE static void release_the_lock(void) { pthread_mutex_unlock(&lock); }

static void* hold_the_lock(void* unused) {
  pthread_setname_np(pthread_self(), "holder");
  atomic_store(&holder, gettid());
  for (int round = 0; round < ROUNDS; round++) {
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&meeting);
    // The kernel shows a thread's system call only once it is off its core.
    char text[1024] = "r";
    while (!atomic_load(&turn) || text[0] == 'r') {
      int begun = atomic_load(&turn);
      usleep(2000);
      if (begun) read_proc(getpid(), "syscall", text);
    }
    atomic_store(&turn, 0);
    release_the_lock();
    pthread_barrier_wait(&meeting);
  }
  return unused;
}

static int disk_file;

VISIBLE static void read_from_the_disk(void) {
  static _Alignas(4096) char block[1 << 18];
  if (pread(disk_file, block, sizeof block, 0) != sizeof block) abort();
}

VISIBLE static void spin(void) {
  long long end = now(CLOCK_THREAD_CPUTIME_ID) + 500000000;
  while (now(CLOCK_THREAD_CPUTIME_ID) < end)
    for (volatile int step = 0; step < 10000; step++) {
    }
}

static atomic_int rival;

static void* contend(void* unused) {
  pthread_setname_np(pthread_self(), "rival");
  atomic_store(&rival, gettid());
  pthread_barrier_wait(&meeting);
  episode("contention", spin, getpid());
  return unused;
}

VISIBLE static void stop_until_continued(void) { raise(SIGSTOP); }

int main(void) {
  dprintf(1, "kind,tid,partner,start_ns,duration_ns,cpu_ns,least_waits,most_waits,"
             "least_preemptions,most_preemptions\n");
  pthread_barrier_init(&meeting, NULL, 2);
  for (int round = 0; round < ROUNDS; round++) episode("sleep", nap_on_a_timer, 0);

  pthread_t thread;
  pthread_create(&thread, NULL, hold_the_lock, NULL);
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(&meeting);
    episode("lock", take_the_lock, atomic_load(&holder));
    pthread_barrier_wait(&meeting);
  }
  pthread_join(thread, NULL);

  static _Alignas(4096) char data[1 << 18];
  memset(data, 1, sizeof data);
  disk_file = open("disk", O_RDWR | O_CREAT | O_DIRECT, 0600);
  if (write(disk_file, data, sizeof data) == sizeof data)
    for (int round = 0; round < ROUNDS; round++) episode("disk", read_from_the_disk, 0);

  pid_t child = fork();
  if (child == 0) {
    episode("stop", stop_until_continued, getppid());
    _exit(0);
  }
  waitpid(child, NULL, WUNTRACED);
  usleep(5000);
  kill(child, SIGCONT);
  waitpid(child, NULL, 0);

  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(sched_getcpu(), &one_core);
  sched_setaffinity(0, sizeof one_core, &one_core);
  pthread_create(&thread, NULL, contend, NULL);
  pthread_barrier_wait(&meeting);
  episode("contention", spin, atomic_load(&rival));
  pthread_join(thread, NULL);
}
