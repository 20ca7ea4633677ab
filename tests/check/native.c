// One race, in a program whose own handler catches a stack overflow on a small alternate stack.
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 1 << 20, PAGE = 4096 };
int cuInit(int), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(void **, size_t), cuMemHostAlloc(void **, size_t, int);
int cuMemcpyHtoDAsync_v2(void *, void *, size_t, void *);

static void overflowed(int signal) {
  _exit(write(1, "overflow handled\n", 17) != 17 || signal != SIGSEGV);
}

static int descend(volatile char *above) {
  volatile char here[256] = {*above};
  return descend(here) + here[1];
}

static void refill(void *host) {
  memset(host, 1, BYTES);
}

int main(void) {
  void *context, *device, *host;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc_v2(&device, BYTES);
  cuMemHostAlloc(&host, BYTES, 0);

  size_t size = getauxval(AT_MINSIGSTKSZ) + PAGE;
  char *guard = mmap(0, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(guard, PAGE, PROT_NONE);
  sigaltstack(&(stack_t){.ss_sp = guard + PAGE, .ss_size = size}, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = overflowed, .sa_flags = SA_ONSTACK}, 0);

  cuMemcpyHtoDAsync_v2(device, host, BYTES, 0);
  refill(host);
  return descend(host);
}
