// Records the NAME_device of capture.mlir in a graph, as `torch.cuda.graph` does, and replays it.
#include "driver.h"
#include "kernels.h"

int cuStreamBeginCapture_v2(Handle, int), cuStreamEndCapture(Handle, Handle *),
    cuGraphInstantiateWithFlags(Handle *, Handle, unsigned long long), cuGraphLaunch(Handle, Handle),
    cuGraphExecDestroy(Handle), cuGraphDestroy(Handle);
enum { GLOBAL_MODE = 0, N = 4000 };

extern float bias[4];
static Handle stream, graph, executable;
static struct { float x[2 * N], scale, total, y[4]; int32_t indices[4]; } *data;

static void record(int32_t call(void)) {
  OK(cuStreamBeginCapture_v2(stream, GLOBAL_MODE));
  OK(call());
  OK(cuStreamEndCapture(stream, &graph) || cuGraphInstantiateWithFlags(&executable, graph, 0));
}

static void replay(void) { OK(cuGraphLaunch(executable, stream) || cuStreamSynchronize(stream)); }

static int64_t stride = 1;
static int32_t layer(void) { return layer_device(N, &data->scale, data->x, N, stride, &data->total, stream); }

// The first call of all is the recorded one.
static void cold(void) {
  for (int i = 0; i < 2 * N; i++) data->x[i] = 1;
  for (; stride <= 2; stride++) {
    data->total = 0;
    record(layer);
    assert(data->total == 0);
    for (int round = 1; round <= 3; round++) {
      data->scale = round, data->total = 0, bias[0] = stride;
      replay();
      assert(data->total == N / 4 * (10 * round + stride));
    }
    OK(cuGraphExecDestroy(executable) || cuGraphDestroy(graph));
  }
}

static void warm(void) {
  for (int call = 0; call < 3; call++) OK(layer() || cuStreamSynchronize(stream));
  cold();
}

static int32_t gather(void) { return gather_device(data->x, data->indices, data->y, stream); }

static void checked_subscripts(void) {
  for (int i = 0; i < 4; i++) data->x[i] = i, data->indices[i] = 3 - i;
  record(gather);
  replay();
  assert(data->y[0] == 3);
  data->indices[2] = 4;
  assert(cuGraphLaunch(executable, stream) || cuStreamSynchronize(stream));
}

int main(int count, char **arguments) {
  Handle context;
  OK(cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuStreamCreate(&stream, NON_BLOCKING));
  OK(cuMemAllocManaged(&data, sizeof *data, ATTACH_GLOBAL));
  memset(data, 0, sizeof *data);
  SCENARIO(cold); SCENARIO(warm); SCENARIO(checked_subscripts);
  return 2;
}
