// `main` leaves, and a thread whose name is not UTF-8 runs on until standard input ends.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t first;

static void* play(void* unused) {
  pthread_setname_np(pthread_self(), "cut: \xc3");
  pthread_join(first, NULL);
  dprintf(1, "%d\n", gettid());
  getchar();
  exit(0);
}

int main(void) {
  pthread_t thread;
  first = pthread_self();
  pthread_create(&thread, NULL, play, NULL);
  pthread_exit(NULL);
}
