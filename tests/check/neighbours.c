// Correct programs that use the rest of a page while a download into it is in flight.
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

int cuInit(int), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(void **, size_t), cuMemHostAlloc(char **, size_t, int);
int cuMemcpyDtoHAsync_v2(void *, void *, size_t, void *), cuStreamSynchronize(void *);

static void *context, *device;
static char *page;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void touch(int signal) { page[2048] += signal > 0; }
static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void *download_often(void *unused) {
  cuCtxSetCurrent(context);
  for (int round = 0; round < 5000; round++) {
    lock();
    cuMemcpyDtoHAsync_v2(page, device, 64, 0);
    if (round % 4 == 0) cuStreamSynchronize(0);
    unlock();
  }
  return unused;
}

int main(int count, char **words) {
  const char *name = words[count - 1];
  pthread_atfork(lock, unlock, unlock);
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc_v2(&device, 4096);
  cuMemHostAlloc(&page, 4096, 0);
  memset(page, 0, 4096);
  cuMemcpyDtoHAsync_v2(page, device, 64, 0);

  struct sigaction action = {.sa_handler = touch, .sa_flags = SA_RESTART};
  sigfillset(&action.sa_mask);
  sigaction(SIGALRM, &action, 0);
  if (!strcmp(name, "masked_handler")) return raise(SIGALRM) || page[2048] != 1;
  if (!strcmp(name, "frequent_handler")) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
    return download_often(0) != 0;
  }
  if (!strcmp(name, "list_on_the_page")) {
    struct iovec *list = (struct iovec *)(page + 1024);
    *list = (struct iovec){"written\n", 8};
    return writev(1, list, 1) != 8;
  }
  pthread_t thread;
  pthread_create(&thread, 0, download_often, 0);
  for (int round = 0, status; round < 50; round++) {
    if (fork() == 0) _exit(page[0] == 1);
    if (wait(&status) < 0 || status) return 1;
  }
  return pthread_join(thread, 0);
}
