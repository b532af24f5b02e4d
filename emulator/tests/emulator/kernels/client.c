// An ordinary program on the driver API. Its argument picks a scenario; it aborts if that fails.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *Handle;
typedef unsigned long Pointer;
typedef struct { size_t x, y; int type; const void *host; Pointer device; Handle array; size_t pitch; } End2D;
typedef struct { End2D from, to; size_t width, height; } Copy2D;
typedef struct {
  size_t x, y, z, level; int type; const void *host; Pointer device; Handle array, reserved; size_t pitch, height;
} End3D;
typedef struct { End3D from, to; size_t width, height, depth; } Copy3D;
typedef struct {
  Handle function; unsigned grid[3], block[3], shared_bytes; void **arguments, **extra; Handle kernel, context;
} KernelNode;
enum { HOST = 1, DEVICE = 2, NON_BLOCKING = 1 };

int cuInit(unsigned), cuDeviceGetCount(int *), cuDeviceGetName(char *, int, int),
    cuDeviceGetAttribute(int *, int, int), cuGetErrorName(int, const char **),
    cuGetProcAddress_v2(const char *, void **, int, unsigned long, int *),
    cuDevicePrimaryCtxRetain(Handle *, int), cuDevicePrimaryCtxRelease_v2(int),
    cuCtxCreate_v2(Handle *, unsigned, int), cuCtxDestroy_v2(Handle), cuCtxPushCurrent_v2(Handle),
    cuCtxPopCurrent_v2(Handle *), cuCtxSetCurrent(Handle), cuCtxGetCurrent(Handle *), cuCtxSynchronize(void),
    cuModuleLoadData(Handle *, const void *), cuModuleLoad(Handle *, const char *), cuModuleUnload(Handle),
    cuModuleGetFunction(Handle *, Handle, const char *),
    cuModuleGetGlobal_v2(Pointer *, size_t *, Handle, const char *),
    cuMemAlloc_v2(Pointer *, size_t), cuMemAllocManaged(void *, size_t, unsigned), cuMemFree_v2(Pointer),
    cuMemAllocHost_v2(void *, size_t), cuMemHostRegister_v2(void *, size_t, unsigned),
    cuMemAllocAsync(Pointer *, size_t, Handle), cuMemFreeAsync(Pointer, Handle), cuCtxGetDevice(int *),
    cuPointerGetAttribute(void *, int, Pointer),
    cuMemHostUnregister(void *), cuMemGetInfo_v2(size_t *, size_t *),
    cuMemcpyHtoD_v2(Pointer, const void *, size_t), cuMemcpyDtoH_v2(void *, Pointer, size_t),
    cuMemcpyHtoDAsync_v2(Pointer, const void *, size_t, Handle),
    cuMemcpyDtoHAsync_v2(void *, Pointer, size_t, Handle), cuMemcpy2D_v2(const Copy2D *),
    cuMemcpy3D_v2(const Copy3D *), cuMemsetD16_v2(Pointer, unsigned short, size_t),
    cuStreamCreate(Handle *, unsigned), cuStreamSynchronize(Handle), cuStreamWaitEvent(Handle, Handle, unsigned),
    cuEventCreate(Handle *, unsigned), cuEventRecord(Handle, Handle), cuEventSynchronize(Handle),
    cuEventElapsedTime(float *, Handle, Handle),
    cuGraphCreate(Handle *, unsigned), cuGraphDestroy(Handle), cuGraphExecDestroy(Handle),
    cuGraphAddKernelNode_v2(Handle *, Handle, const Handle *, size_t, const KernelNode *),
    cuGraphInstantiateWithFlags(Handle *, Handle, unsigned long long), cuGraphLaunch(Handle, Handle),
    cuLaunchKernel(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
                   void **, void **);

int cuStreamBeginCapture_v2(Handle, int), cuStreamEndCapture(Handle, Handle *), cuStreamIsCapturing(Handle, int *),
    cuStreamGetCaptureInfo_v2(Handle, int *, unsigned long *, Handle *, const Handle **, size_t *),
    cuThreadExchangeStreamCaptureMode(int *), cuGraphGetNodes(Handle, Handle *, size_t *),
    cuMemsetD32Async(Pointer, unsigned, size_t, Handle), cuLaunchHostFunc(Handle, void (*)(void *), void *),
    cuUserObjectCreate(Handle *, void *, void (*)(void *), unsigned, unsigned),
    cuGraphRetainUserObject(Handle, Handle, unsigned, unsigned), cuMemPoolCreate(Handle *, const void *);
enum { GLOBAL, THREAD_LOCAL, RELAXED };

#define OK(call) assert((call) == 0)

// *cell = *cell * base + digit
static const char PTX[] =
    ".version 7.0\n.target sm_80\n.address_size 64\n.const .u32 base = 10;\n"
    ".entry append(.param .u32 digit, .param .u64 cell) { .reg .b32 r<3>; .reg .b64 p;\n"
    "ld.param.u32 r0, [digit]; ld.param.u64 p, [cell]; ld.u32 r1, [p]; ld.const.u32 r2, [base];\n"
    "mad.lo.u32 r1, r1, r2, r0; st.u32 [p], r1; ret; }";
static Handle primary, module, function;

static void start(void) {
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuCtxSetCurrent(primary));
  OK(cuModuleLoadData(&module, PTX));
  OK(cuModuleGetFunction(&function, module, "append"));
}

static void append(void *cell, int digit, Handle stream) {
  OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&digit, &cell}, NULL));
}

static int *managed_zero(void) {
  int *cell;
  OK(cuMemAllocManaged(&cell, sizeof *cell, 1));
  *cell = 0;
  return cell;
}

static void device(void) {
  int count, major, minor, missing;
  char name[64];
  const char *text;
  void *address;
  assert(cuDeviceGetCount(&count) == 3);
  OK(cuGetErrorName(cuInit(0), &text));
  puts(text);
  if (cuDeviceGetName(name, sizeof name, 0)) return;
  OK(cuDeviceGetAttribute(&major, 75, 0) || cuDeviceGetAttribute(&minor, 76, 0));
  OK(cuGetProcAddress_v2("cuTensorMapEncodeTiled", &address, 12000, 0, &missing) || missing || !address);
  OK(cuGetProcAddress_v2("cuMemAlloc", &address, 12000, 0, &missing));
  assert(address == cuMemAlloc_v2 && cuDeviceGetName(name, sizeof name, 1) == 101);
  OK(cuCtxCreate_v2(&primary, 0, 0));
  printf("%s %d.%d loads with %d\n", name, major, minor, cuModuleLoadData(&module, PTX));
}

static void contexts(void) {
  Handle own, top;
  Pointer memory;
  size_t free, before;
  start();
  OK(cuMemGetInfo_v2(&before, NULL));
  OK(cuCtxCreate_v2(&own, 0, 0) || cuMemAlloc_v2(&memory, 1000));
  assert(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) == 400);
  OK(cuCtxPushCurrent_v2(primary) || cuCtxPopCurrent_v2(&top));
  assert(top == primary);
  OK(cuCtxDestroy_v2(own) || cuCtxGetCurrent(&top) || cuMemGetInfo_v2(&free, NULL));
  assert(top == primary && free == before && cuCtxPushCurrent_v2(own) == 201 && cuMemFree_v2(memory) == 1);
  assert(cuMemAlloc_v2(&memory, 0) == 1 && cuMemAlloc_v2(&memory, -1) == 2 && cuMemAlloc_v2(NULL, 8) == 1);
  OK(cuDevicePrimaryCtxRelease_v2(0));
  assert(cuMemAlloc_v2(&memory, 8) == 709);
  OK(cuCtxSetCurrent(NULL));
  assert(cuMemAlloc_v2(&memory, 8) == 201);
  int status;
  if (fork() == 0) exit(cuCtxSetCurrent(primary));
  assert(wait(&status) > 0 && WEXITSTATUS(status) == 3);
}

static void modules(void) {
  Handle other;
  Pointer base;
  size_t size;
  start();
  assert(cuModuleLoadData(&other, "\177ELF\2\1\1") == 209 && cuModuleLoadData(&other, "hello") == 200);
  assert(cuModuleLoadData(&other, ".version 8.7 .target sm_120 .address_size 64") == 218);
  assert(cuModuleLoadData(&other, ".version 99.0 .target sm_80 .address_size 64") == 222);
  assert(cuModuleLoad(&other, "") == 301 && cuModuleGetFunction(&other, module, "absent") == 500);
  OK(cuModuleGetGlobal_v2(&base, &size, module, "base") || cuMemcpyHtoD_v2(base, &(int){100}, size));
  struct { int digit, *cell; } packed = {7, managed_zero()};
  void *extra[] = {(void *)1, &packed, (void *)2, &(size_t){sizeof packed}, NULL};
  for (int round = 0; round < 2; round++) OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
  OK(cuModuleUnload(module));
  assert(*packed.cell == 707 && cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra) == 400);
}

static void streams(void) {
  Handle blocking, first, second, event;
  float milliseconds;
  start();
  OK(cuStreamCreate(&blocking, 0) || cuStreamCreate(&first, NON_BLOCKING) || cuStreamCreate(&second, NON_BLOCKING));
  int *cell = managed_zero();
  append(cell, 5, first), append(cell, 1, blocking), append(cell, 2, NULL), append(cell, 3, blocking);
  OK(cuEventCreate(&event, 0) || cuEventRecord(event, first));
  append(cell, 7, first), append(cell, 4, second);
  assert(*cell == 0 && cuEventElapsedTime(&milliseconds, event, event) == 600);
  OK(cuStreamSynchronize(blocking));
  assert(*cell == 123);
  OK(cuStreamSynchronize(second) || cuStreamWaitEvent(second, event, 0));
  append(cell, 6, second);
  OK(cuStreamSynchronize(second) || cuEventElapsedTime(&milliseconds, event, event));
  assert(*cell == 123456);
  OK(cuCtxSynchronize());
  assert(*cell == 1234567);

  // Pageable memory is read at the call, and page-locked memory only when the copy happens.
  int pageable = 1, *locked, registered = 3, back[3] = {0};
  Pointer memory;
  OK(cuMemAlloc_v2(&memory, 12) || cuMemAllocHost_v2(&locked, 4) || cuMemHostRegister_v2(&registered, 4, 0));
  OK(cuMemcpyHtoDAsync_v2(memory, &pageable, 4, first) || cuMemcpyHtoDAsync_v2(memory + 4, locked, 4, first));
  OK(cuMemcpyHtoDAsync_v2(memory + 8, &registered, 4, first) || cuMemcpyDtoHAsync_v2(back, memory, 12, first));
  pageable = *locked = registered = 9;
  assert(back[0] == 0);
  OK(cuEventRecord(event, first) || cuEventSynchronize(event) || cuMemHostUnregister(&registered));
  assert(back[0] == 1 && back[1] == 9 && back[2] == 9);
}

static void graphs(void) {
  Handle graph, other, executable, stale, first, second, nodes[4];
  start();
  OK(cuStreamCreate(&first, NON_BLOCKING) || cuStreamCreate(&second, NON_BLOCKING));
  assert(cuGraphCreate(&graph, 1) == 1);
  OK(cuGraphCreate(&graph, 0) || cuGraphCreate(&other, 0));

  // Arguments are copied when a node is added. Of two nodes with no order, the newer runs first.
  int digit = 1, *cell = managed_zero();
  KernelNode node = {function, {1, 1, 1}, {1, 1, 1}, 0, (void *[]){&digit, &cell}};
  OK(cuGraphAddKernelNode_v2(&nodes[0], graph, NULL, 0, &node));
  digit = 2;
  OK(cuGraphAddKernelNode_v2(&nodes[1], graph, NULL, 0, &node));
  digit = 3;
  OK(cuGraphAddKernelNode_v2(&nodes[2], graph, nodes, 2, &node));
  assert(cuGraphAddKernelNode_v2(&nodes[3], graph, (Handle[]){nodes[0], nodes[0]}, 2, &node) == 1);
  assert(cuGraphAddKernelNode_v2(&nodes[3], other, nodes, 1, &node) == 1);

  // An executable graph has a life of its own, and its launches follow each other across streams.
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0) || cuGraphAddKernelNode_v2(&nodes[3], graph, NULL, 0, &node));
  OK(cuGraphInstantiateWithFlags(&stale, graph, 0) || cuGraphDestroy(graph));
  append(cell, 9, first);
  OK(cuGraphLaunch(executable, first) || cuGraphLaunch(executable, second) || cuGraphExecDestroy(executable));
  append(cell, 8, second);
  assert(*cell == 0);
  OK(cuStreamSynchronize(second));
  assert(*cell == 92132138);
  assert(cuGraphLaunch(executable, first) == 1 && cuGraphExecDestroy(executable) == 1 && cuGraphDestroy(graph) == 1);

  node.shared_bytes = 49 << 10;
  assert(cuGraphAddKernelNode_v2(&nodes[3], other, NULL, 0, &node) == 1);
  OK(cuModuleUnload(module));
  assert(cuGraphLaunch(stale, first) == 400);
}

static void copies(void) {
  char back[25] = {0};
  Pointer memory;
  start();
  OK(cuMemAlloc_v2(&memory, 24) || cuMemsetD16_v2(memory, ':' << 8 | '.', 12));
  Copy2D rows = {{1, 0, HOST, "-ab-cd", .pitch = 3}, {2, 0, DEVICE, .device = memory, .pitch = 4}, 2, 2};
  Copy3D box = {{.type = HOST, .host = "ABCD", .pitch = 1, .height = 2},
                {1, 0, 1, .type = DEVICE, .device = memory, .pitch = 4, .height = 2}, 1, 2, 2};
  OK(cuMemcpy2D_v2(&rows) || cuMemcpy3D_v2(&box) || cuMemcpyDtoH_v2(back, memory, 24));
  assert(strcmp(back, ".:ab.:cd.A.:.B.:.C.:.D.:") == 0);
  rows.width = 3;
  assert(cuMemcpy2D_v2(&rows) == 1 && cuMemcpyDtoH_v2(back, memory + 1, 24) == 1);
}

static void *launch_many(void *unused) {
  Handle top, stream;
  OK(cuCtxGetCurrent(&top));
  assert(top == NULL);
  OK(cuCtxSetCurrent(primary) || cuStreamCreate(&stream, NON_BLOCKING));
  int *cell = managed_zero();
  for (int round = 0; round < 100; round++) {
    *cell = 0;
    append(cell, 4, stream), append(cell, round % 10, stream);
    OK(cuStreamSynchronize(stream));
    assert(*cell == 40 + round % 10);
  }
  return unused;
}

static void threads(void) {
  pthread_t threads[16];
  start();
  for (int at = 0; at < 16; at++) OK(pthread_create(&threads[at], NULL, launch_many, NULL));
  for (int at = 0; at < 16; at++) OK(pthread_join(threads[at], NULL));
}

// Launches on freed memory.
static void exit_without_waiting(void) {
  Pointer memory;
  start();
  OK(cuMemAlloc_v2(&memory, 4) || cuMemFree_v2(memory));
  append((void *)memory, 1, NULL);
}

static void abort_after_failure(void) {
  exit_without_waiting();
  assert(cuCtxSynchronize() == 700);
  abort();
}

static char *read_input(void) {
  static char text[1 << 20];
  start();
  assert(fread(text, 1, sizeof text - 1, stdin) > 0);
  return text;
}

static void run_input(void) {
  OK(cuModuleLoadData(&module, read_input()) || cuModuleGetFunction(&function, module, "main_kernel"));
  printf("before\n");
  OK(cuLaunchKernel(function, 2, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) || cuCtxSynchronize());
  printf("after\n");
}

// With an sm_90 and an sm_75, of 1 MiB each.
static void two_cards(void) {
  Handle second;
  Pointer memory, other, reached;
  size_t free_bytes;
  int count, device;
  start();
  OK(cuDeviceGetCount(&count) || cuMemAlloc_v2(&memory, 1 << 19) || cuCtxCreate_v2(&second, 0, 1));
  OK(cuCtxGetDevice(&device) || cuMemGetInfo_v2(&free_bytes, NULL) || cuMemAlloc_v2(&other, 1 << 20));
  assert(count == 2 && device == 1 && free_bytes == 1 << 20 && cuMemAlloc_v2(&reached, 1) == 2);
  assert(cuModuleLoadData(&module, PTX) == 218 && cuPointerGetAttribute(&reached, 3, memory) == 1);
  OK(cuCtxSetCurrent(primary) || cuPointerGetAttribute(&reached, 3, memory));
  append((void *)other, 1, NULL);
  assert(cuCtxSynchronize() == 700);
  OK(cuCtxSetCurrent(second) || cuCtxSynchronize());
}

// A free in a stream waits for that stream alone, and the memory outlives its context.
static void ordered_memory(void) {
  Handle first, second, context;
  Pointer memory;
  start();
  OK(cuCtxCreate_v2(&context, 0, 0) || cuMemAllocAsync(&memory, 4, NULL) || cuCtxDestroy_v2(context));
  OK(cuStreamCreate(&first, NON_BLOCKING) || cuStreamCreate(&second, NON_BLOCKING));
  append((void *)memory, 1, first);
  append((void *)memory, 2, second);
  OK(cuMemFreeAsync(memory, first) || cuStreamSynchronize(first));
  assert(cuStreamSynchronize(second) == 700);
}

static void count_call(void *calls) { ++*(int *)calls; }

static void capture(void) {
  Handle stream, side, event, graph, early, object, executable, second;
  Pointer scratch;
  size_t nodes, before, after;
  int status, input = 1, output = 0, calls = 0, destroyed = 0;
  start();
  int *cell = managed_zero();
  OK(cuStreamCreate(&stream, 0) || cuStreamCreate(&side, NON_BLOCKING) || cuEventCreate(&event, 0));
  OK(cuMemGetInfo_v2(&before, NULL) || cuStreamBeginCapture_v2(stream, GLOBAL));
  OK(cuMemAllocAsync(&scratch, 4, stream) || cuMemcpyHtoDAsync_v2(scratch, &input, 4, stream));
  OK(cuEventRecord(event, stream) || cuStreamWaitEvent(side, event, 0) || cuStreamIsCapturing(side, &status));
  assert(status == 1);
  append((void *)scratch, 2, side);
  OK(cuMemsetD32Async((Pointer)cell, 7, 1, stream) || cuEventRecord(event, side) || cuStreamWaitEvent(stream, event, 0));
  OK(cuStreamGetCaptureInfo_v2(stream, &status, NULL, &early, NULL, &nodes));
  assert(status == 1 && nodes == 2);
  OK(cuUserObjectCreate(&object, &destroyed, count_call, 1, 1) || cuGraphRetainUserObject(early, object, 1, 1));
  OK(cuMemcpyDtoHAsync_v2(&output, scratch, 4, stream) || cuMemFreeAsync(scratch, stream));
  OK(cuLaunchHostFunc(stream, count_call, &calls) || cuStreamEndCapture(stream, &graph));
  OK(cuStreamIsCapturing(side, &status) || cuGraphGetNodes(graph, NULL, &nodes) || cuCtxSynchronize());
  assert(status == 0 && graph == early && nodes == 7 && *cell == 0 && output == 0 && calls == 0);

  // A graph that allocates has one executable at a time. Host memory is read by each launch.
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  assert(cuGraphInstantiateWithFlags(&second, graph, 0) != 0);
  OK(cuGraphDestroy(graph));
  for (input = 3; input < 5; input++) {
    OK(cuGraphLaunch(executable, side) || cuStreamSynchronize(side) || cuMemGetInfo_v2(&after, NULL));
    assert(output == 10 * input + 2 && *cell == 7 && calls == input - 2 && after == before);
  }
  OK(cuGraphLaunch(executable, side) || cuGraphExecDestroy(executable));
  assert(destroyed == 0);
  OK(cuStreamSynchronize(side));
  assert(destroyed == 1);

  // What a graph does not free is the program's to free, before the next launch.
  OK(cuStreamBeginCapture_v2(side, GLOBAL) || cuMemAllocAsync(&scratch, 4, side) || cuMemsetD32Async(scratch, 9, 1, side));
  OK(cuStreamEndCapture(side, &graph) || cuGraphInstantiateWithFlags(&executable, graph, 0));
  OK(cuGraphLaunch(executable, stream) || cuMemcpyDtoH_v2(&output, scratch, 4));
  assert(output == 9 && cuGraphLaunch(executable, stream) == 1);
  OK(cuMemFreeAsync(scratch, stream) || cuGraphLaunch(executable, stream));
}

// `call` gives `error` during a capture of `stream`, whose end then gives `ending`.
#define DURING(stream, mode, call, error, ending) do { \
    Handle graph; \
    OK(cuStreamBeginCapture_v2(stream, mode)); \
    assert((call) == error); \
    assert(cuStreamEndCapture(stream, &graph) == ending && (graph == NULL) == (ending != 0)); \
  } while (0)

static int allocate_in_mode(int mode) {
  Pointer memory;
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  int status = cuMemAlloc_v2(&memory, 4);
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  return status;
}

static void *allocate_in_thread(void *mode) {
  OK(cuCtxSetCurrent(primary));
  return (void *)(long)allocate_in_mode((long)mode);
}

static void *end_in_thread(void *stream) {
  Handle graph;
  return (void *)(long)cuStreamEndCapture(stream, &graph);
}

static long in_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  OK(pthread_create(&thread, NULL, body, argument) || pthread_join(thread, &argument));
  return (long)argument;
}

static void capture_rules(void) {
  Handle blocking, one, two, event, outside, made;
  Pointer memory;
  int status, properties[22] = {1, 0, 1};
  start();
  OK(cuStreamCreate(&blocking, 0) || cuStreamCreate(&one, NON_BLOCKING) || cuStreamCreate(&two, NON_BLOCKING));
  OK(cuEventCreate(&event, 0) || cuEventCreate(&outside, 0) || cuEventRecord(outside, two) || cuMemAlloc_v2(&memory, 4));
  assert(cuStreamBeginCapture_v2(NULL, GLOBAL) == 900 && cuStreamEndCapture(one, &made) == 401);
  DURING(one, GLOBAL, cuStreamBeginCapture_v2(one, GLOBAL), 401, 0);

  // No mode allows a wait for what is being captured.
  DURING(one, RELAXED, cuStreamSynchronize(one), 900, 901);
  DURING(one, RELAXED, cuCtxSynchronize(), 900, 901);
  DURING(one, RELAXED, (cuEventRecord(event, one), cuEventSynchronize(event)), 907, 901);
  DURING(one, RELAXED, (cuCtxSynchronize(), cuMemsetD32Async(memory, 0, 1, one)), 901, 901);
  DURING(one, RELAXED, (cuCtxSynchronize(), cuStreamIsCapturing(one, &status), status), 2, 901);

  DURING(one, GLOBAL, allocate_in_mode(GLOBAL), 900, 901);
  DURING(one, THREAD_LOCAL, allocate_in_mode(THREAD_LOCAL), 900, 901);
  DURING(one, GLOBAL, allocate_in_mode(RELAXED), 0, 0);
  DURING(one, RELAXED, allocate_in_mode(GLOBAL), 0, 0);
  DURING(one, GLOBAL, in_thread(allocate_in_thread, (void *)GLOBAL), 900, 901);
  DURING(one, GLOBAL, in_thread(allocate_in_thread, (void *)THREAD_LOCAL), 0, 0);
  DURING(one, THREAD_LOCAL, in_thread(allocate_in_thread, (void *)GLOBAL), 0, 0);
  DURING(one, GLOBAL, cuMemPoolCreate(&made, properties), 900, 901);
  DURING(one, GLOBAL, cuStreamSynchronize(two), 900, 901);
  DURING(one, RELAXED, cuStreamSynchronize(two), 0, 0);
  DURING(one, GLOBAL, cuMemFreeAsync(memory, one), 1, 0);

  DURING(blocking, RELAXED, cuMemcpyDtoH_v2(&status, memory, 4), 906, 901);
  DURING(blocking, RELAXED, cuStreamIsCapturing(NULL, &status), 906, 0);
  DURING(one, RELAXED, cuMemsetD32Async(memory, 0, 1, NULL), 0, 0);

  DURING(one, GLOBAL, cuStreamWaitEvent(one, outside, 0), 905, 901);
#define FORK (cuEventRecord(event, one), cuStreamWaitEvent(two, event, 0))
  DURING(one, GLOBAL, (FORK, cuMemsetD32Async(memory, 0, 1, two)), 0, 904);
  DURING(one, GLOBAL, (FORK, cuStreamEndCapture(two, &made)), 903, 901);
  DURING(one, GLOBAL, (cuStreamBeginCapture_v2(two, GLOBAL), FORK), 902, 901);
  assert(cuStreamEndCapture(two, &made) == 901);
  OK(cuStreamBeginCapture_v2(one, RELAXED) || in_thread(end_in_thread, one) || cuStreamBeginCapture_v2(one, GLOBAL));
  assert(in_thread(end_in_thread, one) == 908);
}

// Prints what another process gets for a context while this one has one, and afterwards.
static void exclusive(void) {
  char command[64];
  int mode;
  snprintf(command, sizeof command, "/proc/%d/exe five_calls", getpid());
  start();
  OK(cuDeviceGetAttribute(&mode, 20, 0));
  assert(mode == 3);
  OK(system(command) || cuDevicePrimaryCtxRelease_v2(0) || system("echo") || system(command));
}

static void five_calls(void) {
  printf("%d", cuInit(0));
  printf(" %d", cuCtxCreate_v2(&primary, 0, 0));
  for (int call = 0; call < 3; call++) printf(" %d", cuCtxSynchronize());
}

int main(int count, char **arguments) {
#define SCENARIO(name) if (count == 2 && strcmp(arguments[1], #name) == 0) return name(), 0
  SCENARIO(device); SCENARIO(contexts); SCENARIO(modules); SCENARIO(streams); SCENARIO(copies);
  SCENARIO(threads); SCENARIO(exit_without_waiting); SCENARIO(abort_after_failure);
  SCENARIO(run_input); SCENARIO(graphs); SCENARIO(two_cards); SCENARIO(ordered_memory); SCENARIO(five_calls);
  SCENARIO(capture); SCENARIO(capture_rules); SCENARIO(exclusive);
  return 2;
}
