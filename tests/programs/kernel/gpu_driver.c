// Stands in for a GPU driver: uprobes on its first three functions make the events of jobs. Two
// processes each submit to Vulkan in two ways, and print every job that they make, as CSV.
// With an argument, it prints where the three functions are in its file.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#define EVENT(name)                                                                    \
  __attribute__((noipa)) void name(const char* timeline, long context, long seqno) { \
    __asm__ volatile("" ::"r"(timeline), "r"(context), "r"(seqno));                    \
  }
EVENT(queued)
EVENT(run)
EVENT(done)

#define SUBMITS 6

extern char __ehdr_start;
// A uprobe cannot fault a page in, so the names lie in one that has been written to.
static char timelines[2][8] = {"?fx", "sdma0"};
static long seqno, submit;
static __thread int jobs_due;

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void make_jobs(void) {
  int count = jobs_due;
  jobs_due = 0;
  for (int job = 0; job < count; job++) {
    const char* timeline = timelines[job % 2];
    long context = 2 * getpid();
    long long before = now();
    queued(timeline, context, ++seqno);
    long long after_queued = now();
    run(timeline, context, seqno);
    long long after_run = now();
    done(timeline, context - 1, seqno);  // The job's other fence.
    done(timeline, context, seqno);
    dprintf(1, "%s,%ld,%ld,%d,%d,%ld,%lld,%lld,%lld,%lld\n", timeline, context, seqno, getpid(),
            gettid(), submit, before, after_queued, after_run, now());
  }
}

// The driver allocates during a submit, which is how this program gets to run inside one.
static void* allocate(void* user, size_t size, size_t alignment, VkSystemAllocationScope scope) {
  (void)user, (void)scope;
  make_jobs();
  return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void* reallocate(void* user, void* old, size_t size, size_t alignment,
                        VkSystemAllocationScope scope) {
  (void)user, (void)alignment, (void)scope;
  return realloc(old, size);
}

static void release(void* user, void* memory) {
  (void)user;
  free(memory);
}

static pthread_barrier_t handover;

static void* driver_thread(void* unused) {
  for (int round = 0; round < SUBMITS; round++) {
    pthread_barrier_wait(&handover);
    jobs_due = 1 + round % 2;
    make_jobs();
    pthread_barrier_wait(&handover);
  }
  return unused;
}

static void play(void) {
  VkInstance instance;
  VkPhysicalDevice gpu;
  VkDevice device;
  VkQueue queue;
  VkFence fence;
  VkAllocationCallbacks allocator = {NULL, allocate, reallocate, release, NULL, NULL};
  VkInstanceCreateInfo instance_info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
  VkDeviceQueueCreateInfo queue_info = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueCount = 1,
                                        .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo device_info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                    .queueCreateInfoCount = 1,
                                    .pQueueCreateInfos = &queue_info};
  VkFenceCreateInfo fence_info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  if (vkCreateInstance(&instance_info, NULL, &instance) ||
      vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu) < 0 ||
      vkCreateDevice(gpu, &device_info, &allocator, &device) ||
      vkCreateFence(device, &fence_info, NULL, &fence))
    abort();
  vkGetDeviceQueue(device, 0, 0, &queue);

  pthread_t thread;
  pthread_barrier_init(&handover, NULL, 2);
  pthread_create(&thread, NULL, driver_thread, NULL);
  for (submit = 0; submit < 2 * SUBMITS; submit++) {
    int from_thread = submit >= SUBMITS;
    jobs_due = from_thread ? 0 : 1 + submit % 3;
    vkQueueSubmit(queue, 1, &(VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO}, fence);
    if (jobs_due) abort();
    if (from_thread) {
      pthread_barrier_wait(&handover);
      pthread_barrier_wait(&handover);
    }
    vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX);
    vkResetFences(device, 1, &fence);
  }
  pthread_join(thread, NULL);
  vkDestroyFence(device, fence, NULL);
  vkDestroyDevice(device, &allocator);
  vkDestroyInstance(instance, NULL);
}

int main(int count, char** arguments) {
  (void)arguments;
  if (count > 1) {
    char* file = &__ehdr_start;
    printf("%td %td %td\n", (char*)queued - file, (char*)run - file, (char*)done - file);
    return 0;
  }
  dprintf(1, "timeline,context,seqno,pid,tid,submit,before,after_queued,after_run,after_done\n");
  pid_t child = fork();
  timelines[0][0] = 'g';
  play();
  int status = 0;
  if (child) waitpid(child, &status, 0);
  return status != 0;
}
