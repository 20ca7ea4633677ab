// A loop that computes between its calls. With an argument, it handles SIGURG once CUDA has started.
#include <signal.h>
#include <stdio.h>

int cuInit(int), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *), cuCtxSynchronize(void);
int cuMemAlloc_v2(void **, size_t), cuMemHostAlloc(void **, size_t, int);
int cuMemcpyHtoDAsync_v2(void *, void *, size_t, void *);

static void ignore(int signal) { (void)signal; }

static char text[1 << 24];

// Its time goes in libc, so its line is known only by unwinding.
static void count(void) {
  for (int turn = 0; turn < 200; turn++) snprintf(text, sizeof text, "%1000000d", turn);
}

int main(int words, char **_) {
  void *context, *device, *host;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc_v2(&device, 4096);
  cuMemHostAlloc(&host, 4096, 0);
  if (words > 1) signal(SIGURG, ignore);
  for (int step = 0; step < 12; step++) {
    count();
    cuMemcpyHtoDAsync_v2(device, host, 4096, 0);
    cuCtxSynchronize();
  }
}
