// The floor for launch_cost.py: the same chain of tiny kernels, launched from C++ and as a graph.
#include <cstdio>
#include <cstdlib>

#define CHECK(call) \
  if (cudaError_t status = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(status)), abort()

__global__ void add_one(float* x, int n) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] += 1.f;
}

static float* counter;
static int kernels;
static cudaStream_t stream;
static cudaGraphExec_t runnable;

static void chain() {
  for (int i = 0; i < kernels; i++) add_one<<<1, 32, 0, stream>>>(counter, 32);
  CHECK(cudaGetLastError());
}

extern "C" void prepare(int count) {
  kernels = count;
  CHECK(cudaMalloc(&counter, 32 * sizeof(float)));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  chain();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&runnable, graph));
}

extern "C" void direct() {
  chain();
  CHECK(cudaStreamSynchronize(stream));
}

extern "C" void replay() {
  CHECK(cudaGraphLaunch(runnable, stream));
  CHECK(cudaStreamSynchronize(stream));
}
