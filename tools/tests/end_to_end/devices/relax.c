// Calls relax.mlir under all sorts of drivers, contexts and processes. It aborts on a wrong answer.
#include "driver.h"
#include "kernels.h"
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

// Enough steps for the launches to become a graph.
enum { N = 24, STEPS = 8 };
typedef struct { int32_t x[2 * N], y[N]; } Arrays;

static Arrays fresh(int seed) {
  Arrays arrays;
  for (int i = 0; i < 2 * N; i++) arrays.y[i / 2] = (arrays.x[i] = i * i + seed) + 1;
  return arrays;
}

static void check(const Arrays *actual, int seed, int steps) {
  Arrays expected = fresh(seed);
  for (int step = 0; step < steps; step++) {
    Arrays old = expected;
    for (int i = 0; i < N; i++) {
      expected.x[2 * i] = old.y[i] + old.x[2 * (N - 1 - i)];
      expected.y[i] = old.x[2 * i];
    }
  }
  OK(memcmp(actual, &expected, sizeof expected));
}

static void call_on(Arrays *arrays, int seed, int steps) {
  *arrays = fresh(seed);
  relax_plain(steps, N, arrays->x, N, 2, arrays->y, N);
  check(arrays, seed, steps);
}

static void call(int seed, int steps) { call_on(&(Arrays){}, seed, steps); }

static int call_device(Arrays *arrays, int steps, Handle stream) {
  return relax_device(steps, N, arrays->x, N, 2, arrays->y, N, stream);
}

static size_t bytes_in_use(void) {
  size_t free_bytes, total;
  OK(cuMemGetInfo_v2(&free_bytes, &total));
  return total - free_bytes;
}

static Handle enter_primary(int device) {
  Handle context;
  OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context));
  return context;
}

// A call of this program's own may be the one that is made to fail. If so there is nothing to test.
#define OWN(call) do if (call) exit(0); while (0)

static void print_leak(void) {
  Handle context;
  size_t free_bytes, total;
  OWN(cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuCtxSynchronize());
  OWN(cuMemGetInfo_v2(&free_bytes, &total));
  printf("leaked %zu\n", total - free_bytes);
}

static Arrays *managed_arrays(void) {
  Handle context;
  Arrays *arrays;
  OWN(cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAllocManaged(&arrays, sizeof *arrays, ATTACH_GLOBAL));
  return arrays;
}

// The first call launches, the second records a graph, and the third replays it.
static void on_host_arrays(void) {
  for (int round = 0; round < 3; round++) call(round, STEPS);
  print_leak();
}

static void on_managed_arrays(void) {
  Arrays *arrays = managed_arrays();
  for (int round = 0; round < 2; round++) call_on(arrays, round, 2);
  OWN(cuMemFree_v2(arrays));
  print_leak();
}

static void on_the_device(void) {
  Arrays *arrays = managed_arrays();
  for (int round = 0; round < 2; round++) {
    *arrays = fresh(round);
    int status = call_device(arrays, round ? STEPS : 1, NULL);
    printf("status %d\n", status);
    OWN(cuCtxSynchronize());
    if (status == 0) check(arrays, round, round ? STEPS : 1);
  }
  OWN(cuMemFree_v2(arrays));
  print_leak();
}

static void with_no_driver(void) { assert(call_device(&(Arrays){}, 1, NULL) == -2); }

static void with_memory_short(void) {
  void *hoard;
  enter_primary(0);
  OK(cuMemAlloc_v2(&hoard, (1 << 20) - N * sizeof(int32_t)));
  call(1, 1);
  OK(cuMemFree_v2(hoard));
  call(2, 1);
}

static atomic_bool is_over;

static void *keep_calling(void *seed) {
  for (int round = 0; round < 20 || !is_over; round++) call((intptr_t)seed + round % 3, STEPS);
  return NULL;
}

static void *keep_calling_device(void *seed) {
  Handle stream;
  Arrays *arrays;
  enter_primary(0);
  OK(cuStreamCreate(&stream, NON_BLOCKING) || cuMemAllocManaged(&arrays, sizeof *arrays, ATTACH_GLOBAL));
  *arrays = fresh((intptr_t)seed);
  for (int round = 0; round < 20; round++) OK(call_device(arrays, 1, stream));
  OK(cuStreamSynchronize(stream));
  check(arrays, (intptr_t)seed, 20);
  return NULL;
}

static void threads(void) {
  pthread_t all[16];
  is_over = true;
  for (intptr_t at = 0; at < 16; at++) OK(pthread_create(&all[at], NULL, at % 4 ? keep_calling : keep_calling_device, (void *)at));
  for (int at = 0; at < 16; at++) OK(pthread_join(all[at], NULL));
}

// Another thread is at work, so some children are born with its locks held.
static void forks(void) {
  pthread_t busy;
  call(0, 1);
  OK(pthread_create(&busy, NULL, keep_calling, NULL));
  for (int child = 0; child < 20; child++) {
    int status;
    if (fork() == 0) {
      alarm(20);
      call(child, 2);
      exit(0);
    }
    assert(wait(&status) > 0 && status == 0);
  }
  is_over = true;
  OK(pthread_join(busy, NULL));
}

static void many_calls(void) {
  Arrays *arrays = managed_arrays();
  size_t host = 0, device = 0;
  for (int round = 0; round < 10000; round++) {
    call(round, round % 100 ? 1 : STEPS + round / 100 % 3);
    OK(call_device(arrays, 1, NULL) || cuCtxSynchronize());
    if (round == 1000) host = mallinfo2().uordblks, device = bytes_in_use();
  }
  assert(mallinfo2().uordblks < host + 16384 && bytes_in_use() == device);
}

static void two_cards(void) {
  Handle current, first, second = enter_primary(1);
  Arrays *elsewhere;
  call(0, 1);
  assert(bytes_in_use() > 0);
  first = enter_primary(0);
  assert(bytes_in_use() == 0);
  for (int round = 0; round < 6; round++) {
    OK(cuCtxSetCurrent(round % 2 ? second : first));
    call(round, STEPS);
    OK(cuCtxGetCurrent(&current));
    assert(current == (round % 2 ? second : first));
  }
  OK(cuMemAlloc_v2(&elsewhere, sizeof *elsewhere) || call_device(elsewhere, 1, NULL) || cuCtxSetCurrent(first));
  assert(call_device(elsewhere, 1, NULL) == -1);
}

static void *destroy(void *context) { return (void *)(intptr_t)cuCtxDestroy_v2(context); }

static void lost_contexts(void) {
  Handle context;
  Arrays *arrays;
  pthread_t other;
  for (int round = 0; round < 2; round++) {
    OK(cuInit(0) || cuCtxCreate_v2(&context, 0, 1) || cuMemAlloc_v2(&arrays, sizeof *arrays));
    call(round, 1);
    OK(call_device(arrays, 1, NULL) || cuCtxDestroy_v2(context));
  }

  // It stays current to this thread. The work must stay on its card.
  OK(cuCtxCreate_v2(&context, 0, 1));
  call(2, 1);
  OK(pthread_create(&other, NULL, destroy, context) || pthread_join(other, NULL));
  call(3, 1);
  enter_primary(1);
  OK(cuDevicePrimaryCtxReset_v2(1));
  call(4, 1);
  enter_primary(0);
  assert(bytes_in_use() == 0);

  OK(cuCtxSetCurrent(NULL));
  call(5, 1);
  OK(cuDevicePrimaryCtxReset_v2(0));
  call(6, 1);
}

int main(int count, char **arguments) {
  SCENARIO(on_host_arrays); SCENARIO(on_managed_arrays); SCENARIO(on_the_device); SCENARIO(with_no_driver);
  SCENARIO(with_memory_short); SCENARIO(threads); SCENARIO(forks); SCENARIO(many_calls); SCENARIO(two_cards);
  SCENARIO(lost_contexts);
  return 2;
}
