// A trainer's calls, written to nccl.h alone: trainer RANK SIZE STEPS FILE_FOR_THE_ID
//
// The ranks form a pipeline of two stages, each with SIZE / 2 replicas that shard their optimizer.
// The double of CUDA compiles no kernels, so the host does the arithmetic. That is exact, and every
// rank checks its results against what one process would get.
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { kBuckets = 3, kBucket = 12000, kWeights = kBuckets * kBucket, kActivations = 5000 };

static int rank, size, stage, replica, replicas;
static ncclComm_t world, data_parallel;
static cudaStream_t compute, communication;
static cudaEvent_t handover;

static void fail(const char* what) {
  printf("FAILED: %s\n", what);
  exit(1);
}

static void cuda(cudaError_t result) {
  if (result != cudaSuccess) fail(cudaGetErrorString(result));
}

static void nccl(ncclResult_t result) {
  if (result == ncclSuccess) return;
  if (result != ncclRemoteError) fail(ncclGetLastError(world));
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  printf("remote error at %ld.%09ld: %s\n", (long)now.tv_sec, now.tv_nsec, ncclGetLastError(world));
  nccl(ncclCommAbort(data_parallel));
  nccl(ncclCommAbort(world));
  cuda(cudaDeviceSynchronize());
  exit(3);
}

// As NCCL's manual advises, in place of cudaStreamSynchronize.
static void wait_for(cudaStream_t stream) {
  for (cudaError_t busy = cudaErrorNotReady; busy == cudaErrorNotReady; usleep(100)) {
    busy = cudaStreamQuery(stream);
    if (busy != cudaErrorNotReady) cuda(busy);
    ncclResult_t state;
    nccl(ncclCommGetAsyncError(world, &state));
    nccl(state);
    nccl(ncclCommGetAsyncError(data_parallel, &state));
    nccl(state);
  }
}

static void order(cudaStream_t first, cudaStream_t second) {
  cuda(cudaEventRecord(handover, first));
  cuda(cudaStreamWaitEvent(second, handover, 0));
}

static void upload(float* to, const float* from, int count) {
  cuda(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyHostToDevice, compute));
}

static void download(float* to, const float* from, int count) {
  wait_for(compute);
  cuda(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDeviceToHost, compute));
  cuda(cudaStreamSynchronize(compute));
}

static float* allocate(int count) {
  void* memory = NULL;
  cuda(cudaMalloc(&memory, count * sizeof(float)));
  return memory;
}

static void start(const char* file) {
  ncclUniqueId id;
  FILE* stream = NULL;
  if (rank == 0) {
    nccl(ncclGetUniqueId(&id));
    stream = fopen(file, "wb");
    if (stream == NULL || fwrite(&id, sizeof id, 1, stream) != 1 || fclose(stream) != 0) fail(file);
  }
  for (size_t got = rank == 0; got == 0; usleep(1000)) {
    stream = fopen(file, "rb");
    if (stream == NULL) continue;
    got = fread(&id, sizeof id, 1, stream);
    fclose(stream);
  }
  cuda(cudaSetDevice(rank));
  nccl(ncclCommInitRank(&world, size, id, rank));
  nccl(ncclCommSplit(world, stage, replica, &data_parallel, NULL));
  cuda(cudaStreamCreateWithFlags(&compute, cudaStreamNonBlocking));
  cuda(cudaStreamCreateWithFlags(&communication, cudaStreamNonBlocking));
  cuda(cudaEventCreateWithFlags(&handover, cudaEventDisableTiming));
}

static float activation_of(int of_rank, int step, int at) {
  return (float)((at + 3 * of_rank + step) % 7 - 3);
}

// The mean of any 1 to 4 of these is whole.
static float gradient_of(float weight, float activation) {
  return 12 * (activation + (weight > 0 ? 1.0F : -1.0F));
}

static float host[kWeights], alone[kWeights], received[kActivations];
static float *weights, *gradients, *outgoing, *incoming, *loss;

static void exchange_activations(int step) {
  const int other_stage = rank ^ 1;
  for (int at = 0; at < kActivations; ++at) host[at] = activation_of(rank, step, at);
  upload(outgoing, host, kActivations);
  nccl(ncclGroupStart());
  nccl(ncclRecv(incoming, kActivations, ncclFloat, other_stage, world, compute));
  nccl(ncclSend(outgoing, kActivations, ncclFloat, other_stage, world, compute));
  nccl(ncclGroupEnd());
  download(received, incoming, kActivations);
}

// Each bucket is reduced while the next is computed.
static void backward(void) {
  const int shard = kBucket / replicas;
  download(host, weights, kWeights);
  for (int first = 0; first < kWeights; first += kBucket) {
    for (int at = first; at < first + kBucket; ++at)
      host[at] = gradient_of(host[at], received[at % kActivations]);
    upload(gradients + first, host + first, kBucket);
    order(compute, communication);
    nccl(ncclReduceScatter(gradients + first, gradients + first + replica * shard, shard, ncclFloat,
                           ncclAvg, data_parallel, communication));
  }
  order(communication, compute);
}

static void optimize(void) {
  const int shard = kBucket / replicas;
  for (int own = replica * shard; own < kWeights; own += kBucket) {
    download(host, weights + own, shard);
    download(host + shard, gradients + own, shard);
    for (int at = 0; at < shard; ++at) host[at] -= host[shard + at] / 4;
    upload(weights + own, host, shard);
  }
  nccl(ncclGroupStart());
  for (int first = 0; first < kWeights; first += kBucket) {
    nccl(ncclAllGather(weights + first + replica * shard, weights + first, shard, ncclFloat,
                       data_parallel, compute));
  }
  nccl(ncclGroupEnd());
}

static void check_weights(int step) {
  download(host, weights, kWeights);
  for (int at = 0; at < kWeights; ++at) {
    float sum = 0;
    for (int sender = 1 - stage; sender < size; sender += 2)
      sum += gradient_of(alone[at], activation_of(sender, step, at % kActivations));
    alone[at] -= sum / (float)replicas / 4;
    if (host[at] != alone[at]) fail("a weight differs from one process's");
  }
}

static void check_loss(cudaGraphExec_t sum_of_losses, int step) {
  float value = (float)(rank + step % 100);
  upload(loss, &value, 1);
  cuda(cudaGraphLaunch(sum_of_losses, compute));
  download(&value, loss, 1);
  const int expected = size * (size - 1) / 2 + size * (step % 100);
  if (value != (float)expected) fail("the loss is wrong");
}

int main(int count, char** arguments) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (count != 5) fail("usage: trainer RANK SIZE STEPS FILE_FOR_THE_ID");
  rank = atoi(arguments[1]);
  size = atoi(arguments[2]);
  const int steps = atoi(arguments[3]);
  if (size < 2 || size > 8 || size % 2 != 0) fail("SIZE must be 2, 4, 6 or 8");
  stage = rank % 2;
  replica = rank / 2;
  replicas = size / 2;
  start(arguments[4]);

  weights = allocate(kWeights);
  gradients = allocate(kWeights);
  outgoing = allocate(kActivations);
  incoming = allocate(kActivations);
  loss = allocate(1);
  for (int at = 0; at < kWeights; ++at) alone[at] = (float)(at % 101 - 50 + stage);
  if (replica == 0) upload(weights, alone, kWeights);
  nccl(ncclBroadcast(weights, weights, kWeights, ncclFloat, 0, data_parallel, compute));

  cudaGraph_t graph;
  cudaGraphExec_t sum_of_losses;
  cuda(cudaStreamBeginCapture(compute, cudaStreamCaptureModeGlobal));
  nccl(ncclAllReduce(loss, loss, 1, ncclFloat, ncclSum, world, compute));
  cuda(cudaStreamEndCapture(compute, &graph));
  cuda(cudaGraphInstantiate(&sum_of_losses, graph, 0));
  cuda(cudaGraphDestroy(graph));

  for (int step = 0; step < steps; ++step) {
    exchange_activations(step);
    backward();
    optimize();
    check_weights(step);
    check_loss(sum_of_losses, step);
    printf("step %d is right\n", step);
  }

  cuda(cudaGraphExecDestroy(sum_of_losses));
  nccl(ncclCommFinalize(data_parallel));
  nccl(ncclCommFinalize(world));
  nccl(ncclCommDestroy(data_parallel));
  nccl(ncclCommDestroy(world));
  return 0;
}
