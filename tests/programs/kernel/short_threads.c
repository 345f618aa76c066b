// Starts threads that end within their first time slice, and prints their ids as CSV.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void* note_id(void* tid) {
  *(int*)tid = gettid();
  return NULL;
}

int main(void) {
  puts("pid,tid");
  for (int count = 0; count < 200; count++) {
    pthread_t thread;
    int tid;
    pthread_create(&thread, NULL, note_id, &tid);
    pthread_join(thread, NULL);
    printf("%d,%d\n", getpid(), tid);
  }
}
