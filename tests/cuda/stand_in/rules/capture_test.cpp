#include "fixture.hpp"

namespace collectives::stand_in {
namespace {

using CaptureRules = Rules;

TEST_F(CaptureRules, EachUnsafeCallIsRefusedAndInvalidates) {
  void* made = nullptr;
  begin();
  end();
  cudaGraph_t earlier = std::exchange(graph, nullptr);
  for (const auto& call : std::vector<std::function<cudaError_t()>>{
           [&] { return cudaGraphInstantiate(&exec, earlier, 0); },
           [&] { return cudaMalloc(&made, 8); }, [&] { return cudaHostAlloc(&made, 8, 0); },
           [&] { return cudaFree(memory); }, [&] { return cudaFreeHost(word); },
           [&] { return cudaStreamSynchronize(second); }, [&] { return cudaEventQuery(event); }}) {
    begin(kThreadLocal);
    EXPECT_EQ(call(), kProhibited);
    EXPECT_EQ(add(first), kInvalidated);
    EXPECT_EQ(end(), kInvalidated);
    EXPECT_EQ(graph, nullptr);
  }
  cudaGraphDestroy(earlier);
}

TEST_F(CaptureRules, TheModesOfTheCaptureAndOfTheThreadSayWhoMayAllocate) {
  for (const auto of_capture : {kGlobal, kThreadLocal, kRelaxedMode}) {
    for (const auto of_thread : {kGlobal, kThreadLocal, kRelaxedMode}) {
      const auto expect_refused = [&](bool refused) {
        cudaStreamCaptureMode mode = of_thread;
        cudaThreadExchangeStreamCaptureMode(&mode);
        EXPECT_EQ(mode, kGlobal);
        EXPECT_EQ(try_allocating(), refused ? kProhibited : cudaSuccess);
        cudaThreadExchangeStreamCaptureMode(&mode);
      };
      begin(of_capture);
      on_another_thread([&] { expect_refused(of_capture == kGlobal && of_thread == kGlobal); });
      expect_refused(of_capture != kRelaxedMode && of_thread != kRelaxedMode);
      end();
    }
  }
}

TEST_F(CaptureRules, WhatIsCapturedCannotBeWaitedForInAnyMode) {
  using Case = std::pair<std::function<cudaError_t()>, cudaError_t>;
  for (const auto& [call, error] :
       std::vector<Case>{{[&] { return cudaEventQuery(event); }, cudaErrorCapturedEvent},
                         {[&] { return cudaEventSynchronize(event); }, cudaErrorCapturedEvent},
                         {[&] { return cudaStreamQuery(first); }, kProhibited},
                         {[&] { return cudaStreamSynchronize(first); }, kProhibited},
                         {cudaDeviceSynchronize, kProhibited}}) {
    begin();
    cudaEventRecord(event, first);
    EXPECT_EQ(call(), error);
    cudaStreamCaptureStatus status{};
    cudaStreamGetCaptureInfo(first, &status);
    EXPECT_EQ(status, cudaStreamCaptureStatusInvalidated);
    EXPECT_EQ(end(), kInvalidated);
  }
  EXPECT_EQ(cudaStreamWaitEvent(second, event), cudaErrorCapturedEvent);
}

TEST_F(CaptureRules, NoDependencyMayLeaveACapture) {
  cudaEventRecord(event, second);
  begin();
  EXPECT_EQ(cudaStreamWaitEvent(first, event), cudaErrorStreamCaptureIsolation);
  EXPECT_EQ(end(), kInvalidated);

  begin();
  cudaStreamBeginCapture(second, kRelaxedMode);
  cudaEventRecord(event, second);
  EXPECT_EQ(cudaStreamWaitEvent(first, event), cudaErrorStreamCaptureMerge);
  EXPECT_EQ(end(), kInvalidated);
  EXPECT_EQ(cudaStreamEndCapture(second, &graph), kInvalidated);
}

TEST_F(CaptureRules, AForkMustBeJoined) {
  begin();
  order(first, second);
  add(second);
  EXPECT_EQ(end(), cudaErrorStreamCaptureUnjoined);
  EXPECT_OK(cudaStreamSynchronize(second));
  EXPECT_EQ(sum, 0);
}

TEST_F(CaptureRules, ItEndsOnTheStreamAndThreadThatBeganIt) {
  begin();
  EXPECT_EQ(cudaStreamBeginCapture(first, kGlobal), cudaErrorIllegalState);
  order(first, second);
  EXPECT_EQ(cudaStreamEndCapture(second, &graph), cudaErrorStreamCaptureUnmatched);
  end();
  begin(kThreadLocal);
  on_another_thread([&] { EXPECT_EQ(end(), cudaErrorStreamCaptureWrongThread); });
}

TEST_F(CaptureRules, BranchesRunAtOnceAndWordsAreCaptured) {
  begin();
  order(first, second);
  hold(first);
  EXPECT_OK(cuStreamWriteValue32(second, address_of(word), 1, 0));
  order(second, first);
  add(first);
  end_and_instantiate();
  EXPECT_EQ(*word, 0U);
  EXPECT_OK(cudaGraphLaunch(exec, nullptr));
  cudaStreamSynchronize(nullptr);
  EXPECT_EQ(sum, 1);
}

TEST_F(CaptureRules, TheLegacyStreamIsUnusableWhileABlockingOneIsCaptured) {
  EXPECT_EQ(cudaStreamBeginCapture(nullptr, kGlobal), kProhibited);
  begin();
  EXPECT_OK(add(nullptr));
  EXPECT_OK(end());
  cudaGraph_t none = nullptr;
  for (cudaStream_t stream : {blocking, cudaStreamPerThread}) {
    EXPECT_OK(cudaStreamBeginCapture(stream, kRelaxedMode));
    cudaStreamCaptureStatus status{};
    EXPECT_EQ(cudaStreamGetCaptureInfo(nullptr, &status), cudaErrorStreamCaptureImplicit);
    EXPECT_OK(add(stream));
    EXPECT_EQ(add(cudaStreamLegacy), cudaErrorStreamCaptureImplicit);
    EXPECT_EQ(cudaStreamEndCapture(stream, &none), kInvalidated);
  }
}

TEST_F(CaptureRules, ArgumentsAreFrozenAtTheLaunch) {
  Addition addition{&sum, 1};
  void* only = &addition;
  const auto launch_it = [&] { cudaLaunchKernel(&kAdd, dim3(1), dim3(1), &only, 0, first); };
  hold(first);
  launch_it();
  addition.amount = 10;
  begin();
  launch_it();
  addition.amount = 100;
  end_and_instantiate();
  open();
  for (int replay = 0; replay < 2; ++replay) cudaGraphLaunch(exec, first);
  cudaStreamSynchronize(first);
  EXPECT_EQ(sum, 21);
}

TEST_F(CaptureRules, AnExecGraphNeverOverlapsItself) {
  begin();
  add(first);
  end_and_instantiate();
  hold(first);
  cudaGraphLaunch(exec, first);
  cudaGraphLaunch(exec, second);
  expect_to_wait([&] {
    wait_until([&] { return sum != 0; });
    return cudaStreamSynchronize(second);
  });
  EXPECT_EQ(sum, 2);
}

TEST_F(CaptureRules, AUserObjectOutlivesGraphExecGraphAndLaunchAndEndsOnAnotherThread) {
  static std::atomic<pid_t> destroyer;
  // ThreadSanitizer starts a thread of its own with the first.
  std::jthread([] {}).join();
  const int threads = testing::running_threads();
  for (const int last : {0, 1, 2}) {
    destroyer = 0;
    begin();
    cudaStreamCaptureStatus status{};
    cudaGraph_t captured = nullptr;
    EXPECT_OK(cudaStreamGetCaptureInfo(first, &status, nullptr, &captured));
    cudaUserObject_t object = nullptr;
    EXPECT_OK(cudaUserObjectCreate(
        &object, nullptr, [](void* /*nothing*/) { destroyer = gettid(); }, 1,
        cudaUserObjectNoDestructorSync));
    EXPECT_OK(cudaGraphRetainUserObject(captured, object, 1, cudaGraphUserObjectMove));
    EXPECT_EQ(cudaGraphDestroy(captured), cudaErrorIllegalState);
    end_and_instantiate();
    EXPECT_EQ(graph, captured);
    hold(first);
    cudaGraphLaunch(exec, first);
    const std::array<Work, 3> owners{[&] { cudaGraphDestroy(std::exchange(graph, nullptr)); },
                                     [&] { cudaGraphExecDestroy(std::exchange(exec, nullptr)); },
                                     [&] {
                                       open();
                                       cudaStreamSynchronize(first);
                                     }};
    for (const int step : {1, 2}) owners[(last + step) % 3]();
    // The thread of a destructor that has wrongly been started ends only once it has run.
    const int held_queues = last == 2 ? 1 : 0;
    wait_until([&] { return testing::running_threads() <= threads + held_queues; });
    EXPECT_EQ(destroyer, 0);
    owners[last]();
    wait_until([&] { return destroyer != 0; });
    EXPECT_NE(destroyer, gettid());
  }
}

TEST_F(CaptureRules, AUserObjectsDestructorMustNotCallCuda) {
  const auto release = [] {
    cudaUserObject_t object = nullptr;
    cudaUserObjectCreate(
        &object, nullptr, [](void* /*nothing*/) { cudaFree(nullptr); }, 1,
        cudaUserObjectNoDestructorSync);
    cudaUserObjectRelease(object, 1);
    testing::hang();
  };
  EXPECT_DEATH(release(), "must not call CUDA");
}

TEST_F(CaptureRules, AReferenceThatWasMovedIsNoLongerTheCallers) {
  const auto release = [&] {
    begin();
    end();
    cudaUserObject_t object = nullptr;
    cudaUserObjectCreate(
        &object, nullptr, [](void* /*nothing*/) {}, 1, cudaUserObjectNoDestructorSync);
    cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
    cudaUserObjectRelease(object, 1);
  };
  EXPECT_DEATH(release(), "only the owner");
}

}  // namespace
}  // namespace collectives::stand_in
