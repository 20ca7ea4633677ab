// Correct programs that use the rest of a page while a download into it is in flight.
#define _GNU_SOURCE
#include <aio.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

#define REQUIRE(condition) \
  if (!(condition)) return perror(#condition), 1

static int system_calls(void) {
  struct {
    int ends[2], waiting;
    char path[16], data[8];
    struct iovec into, from;
    struct mmsghdr message;
    struct pollfd ready;
    struct stat facts;
    struct aiocb request;
  } *own = (void *)(page + 1024);
  REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, own->ends) == 0);
  strcpy(own->path, "/dev/zero");
  REQUIRE(stat(own->path, &own->facts) == 0 && S_ISCHR(own->facts.st_mode));
  own->into = (struct iovec){own->data, 8}, own->from = (struct iovec){own->path, 8};
  REQUIRE(process_vm_readv(getpid(), &own->into, 1, &own->from, 1, 0) == 8);
  REQUIRE(syscall(SYS_write, own->ends[0], own->data, 8) == 8);
  own->ready = (struct pollfd){own->ends[1], POLLIN};
  REQUIRE(poll(&own->ready, 1, 0) == 1);
  REQUIRE(ioctl(own->ends[1], FIONREAD, &own->waiting) == 0 && own->waiting == 8);
  own->message.msg_hdr = (struct msghdr){.msg_iov = &own->into, .msg_iovlen = 1};
  REQUIRE(recvmmsg(own->ends[1], &own->message, 1, 0, 0) == 1);
  own->request = (struct aiocb){.aio_fildes = open(own->path, O_RDONLY), .aio_buf = own->data, .aio_nbytes = 8};
  REQUIRE(aio_read(&own->request) == 0);
  aio_suspend(&(const struct aiocb *){&own->request}, 1, 0);
  REQUIRE(aio_return(&own->request) == 8);
  return 0;
}

static void post(union sigval semaphore) { sem_post(semaphore.sival_ptr); }
static void touch_and_post(union sigval semaphore) { touch(1), post(semaphore); }

static int wait_for_timer(sem_t *semaphore, void (*notify)(union sigval)) {
  timer_t timer;
  sem_init(semaphore, 0, 0);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value.sival_ptr = semaphore};
  REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000000}, 0);
  return sem_wait(semaphore);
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
  if (!strcmp(name, "own_fault_handler")) return sigaction(SIGSEGV, &action, 0) || raise(SIGSEGV) || page[2048] != 1;
  if (!strcmp(name, "system_calls")) return system_calls();
  if (!strcmp(name, "semaphore")) return wait_for_timer((sem_t *)(page + 1024), post);
  if (!strcmp(name, "timer_thread")) return wait_for_timer(&(sem_t){0}, touch_and_post);
  if (!strcmp(name, "racing_call")) return fstat(0, (struct stat *)page);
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
    if (fork() == 0) _exit(page[64] == 1);
    if (wait(&status) < 0 || status) return 1;
  }
  return pthread_join(thread, 0);
}
