#include <unistd.h>

#include <array>

#include "client.hpp"

namespace collectives::testing {
namespace {

using Failures = OnEachPath;

/// The last of `size` ranks does nothing after `set_up`, and is killed once each of the others has
/// added to `ready`.
void run_with_a_kill(int size, const Counter& ready, const std::function<void(Rank&)>& set_up,
                     const std::function<void(Rank&, const std::string& victim)>& survive) {
  const Shared<std::atomic<pid_t>> victim;
  Processes processes;
  const std::vector<pid_t> ranks = start_clients(processes, size, [&](Rank& self) {
    set_up(self);
    if (self.rank == size - 1) {
      *victim = getpid();
      ready.add();
      hang();
    }
    wait_until([&] { return *victim != 0; });
    survive(self, "pid " + std::to_string(*victim) + ") died");
  });
  ready.wait_for(size);
  processes.kill(ranks.back());
}

TEST_P(Failures, ADeathFreesEveryKindOfWaitAndTheSurvivorsShrink) {
  const Counter ready;
  const Counter told;
  ncclComm_t second = nullptr;
  run_with_a_kill(
      4, ready, [&](Rank& self) { second = self.split(0, 0); },
      [&](Rank& self, const std::string& victim) {
        int* data = self.ints(1);
        ncclComm_t waiting = self.rank == 1 ? second : self.comm;
        if (self.rank == 1) self.begin_capture();
        EXPECT_NCCL(self.rank == 2 ? ncclRecv(data, 1, ncclInt, 3, waiting, self.stream)
                                   : self.queue_sum(data, waiting));
        if (self.rank == 1) self.replay(self.end_capture());
        ready.add();
        self.wait();
        EXPECT_FAILS(state_of(waiting), ncclRemoteError, "rank 3 (");
        EXPECT_FAILS(state_after(self.comm, ncclSuccess), ncclRemoteError, victim);
        EXPECT_FAILS(state_after(second, ncclSuccess), ncclRemoteError, victim);
        told.meet(3);
        EXPECT_NCCL(ncclCommAbort(second));
        EXPECT_FAILS(self.queue_sum(data, self.comm), ncclRemoteError, victim);

        int dead = 3;
        ncclComm_t child = nullptr;
        EXPECT_NCCL(ncclCommShrink(self.comm, &dead, 1, &child, nullptr, NCCL_SHRINK_ABORT));
        EXPECT_EQ(state_of(self.comm), ncclSuccess);  // That of the shrink.
        EXPECT_FAILS(self.queue_sum(data, self.comm), ncclRemoteError, victim);
        EXPECT_NCCL(ncclCommAbort(std::exchange(self.comm, nullptr)));
        EXPECT_EQ(self.sum(1 << self.rank, child), 7);
        EXPECT_NCCL(ncclCommDestroy(child));
      });
}

TEST(Deaths, BreakAnIdleCommunicatorButNoneThatLacksTheRank) {
  const Counter ready;
  ncclComm_t pair = nullptr;
  run_with_a_kill(
      3, ready, [&](Rank& self) { pair = self.split(self.rank / 2, 0); },
      [&](Rank& self, const std::string& victim) {
        ready.add();
        EXPECT_FAILS(state_after(self.comm, ncclSuccess), ncclRemoteError, victim);
        EXPECT_EQ(self.sum(1 << self.rank, pair), 3);
        EXPECT_NCCL(ncclCommFinalize(self.comm));  // None of its operations has failed.
        EXPECT_NCCL(ncclCommDestroy(pair));
      });
}

TEST(Deaths, AreToldAtTheEndToAProgramThatNeverPolls) {
  const Counter ready;
  run_with_a_kill(
      2, ready, [](Rank&) {},
      [&](Rank& self, const std::string& victim) {
        EXPECT_NCCL(self.queue_sum(self.ints(1), self.comm));
        ready.add();
        self.wait();
        EXPECT_FAILS(ncclCommDestroy(std::exchange(self.comm, nullptr)), ncclRemoteError, victim);
      });
}

TEST_P(Failures, AnAbortFromAnotherThreadFreesTheStreamAndThePeerIsTold) {
  for (const bool is_captured : {false, true}) {
    run_clients(2, [&](Rank& self) {
      if (self.rank == 1) {
        EXPECT_FAILS(state_after(self.comm, ncclSuccess), ncclRemoteError, "rank 0 (");
        return;
      }
      int* data = self.ints(1);
      if (is_captured) self.begin_capture();
      EXPECT_NCCL(self.queue_sum(data, self.comm));
      if (is_captured) self.replay(self.end_capture());
      std::thread watchdog([&] { EXPECT_NCCL(ncclCommAbort(self.comm)); });
      self.wait();
      watchdog.join();
      self.comm = nullptr;
    });
  }
}

TEST_P(Failures, AStreamThatHasPassedAMismatchIsNeverASuccess) {
  run_clients(2, [](Rank& self) {
    EXPECT_NCCL(self.queue_sum(self.ints(1, 8), self.comm, 7 + self.rank));
    self.wait();
    EXPECT_FAILS(state_of(self.comm), ncclInvalidUsage, "8 x i32");
  });
}

TEST_P(Failures, AnEndWaitsForAReplayThatIsStillQueued) {
  const Shared<std::atomic<pid_t>> ending;
  run_clients(2, [&](Rank& self) {
    int* data = self.ints(1 + self.rank);
    self.begin_capture();
    EXPECT_NCCL(self.queue_sum(data, self.comm));
    cudaGraphExec_t graph = self.end_capture();
    if (self.rank == 1) {
      wait_until([&] { return *ending != 0; });
      wait_until_asleep(*ending);
    }
    self.replay(graph);
    if (self.rank == 0) *ending = getpid();
    EXPECT_NCCL(ncclCommFinalize(self.comm));
    EXPECT_EQ(cudaStreamQuery(self.stream), cudaSuccess);
    EXPECT_THAT(self.read(data), Each(3));
  });
}

ON_EACH_PATH(Failures);

/// A copy of the rank's communicator that does not block.
ncclComm_t split_without_blocking(const Rank& self) {
  ncclConfig_t config = not_blocking();
  ncclComm_t child = nullptr;
  EXPECT_NCCL(ncclCommSplit(self.comm, 0, 0, &child, &config));
  return child;
}

TEST(Deaths, AreToldAtTheEndIfAFinalizeThatDoesNotBlockHasMetThem) {
  const Counter ready;
  ncclComm_t child = nullptr;
  run_with_a_kill(
      2, ready, [&](Rank& self) { child = split_without_blocking(self); },
      [&](Rank& self, const std::string& victim) {
        EXPECT_NCCL(self.queue_sum(self.ints(1), child));
        EXPECT_EQ(ncclCommFinalize(child), ncclInProgress);
        ready.add();
        EXPECT_FAILS(ncclCommDestroy(child), ncclRemoteError, victim);
      });
}

TEST(Ends, AShrinkThatAbortsEndsAFinalizeThatWaitsForAStuckRank) {
  const Counter shrunk;
  run_clients(2, [&](Rank& self) {
    ncclComm_t parent = split_without_blocking(self);
    if (self.rank == 0) {
      EXPECT_NCCL(self.queue_sum(self.ints(1), parent));
      EXPECT_EQ(ncclCommFinalize(parent), ncclInProgress);
      int stuck = 1;
      ncclComm_t child = nullptr;
      EXPECT_EQ(ncclCommShrink(parent, &stuck, 1, &child, nullptr, NCCL_SHRINK_ABORT),
                ncclInProgress);
      EXPECT_NCCL(state_after(parent, ncclInProgress));
      EXPECT_NCCL(ncclCommDestroy(child));
    }
    shrunk.meet(2);
    EXPECT_NCCL(ncclCommAbort(parent));
  });
}

TEST(Ends, ASplitFailsIfAPeerHasEndedTheParentButKeepsAnotherCommunicator) {
  const Counter refused;
  run_clients(2, [&](Rank& self) {
    ncclComm_t parent = self.split(0, 0);
    ncclComm_t child = nullptr;
    if (self.rank == 0)
      EXPECT_FAILS(ncclCommSplit(parent, 0, 0, &child, nullptr), ncclRemoteError, "rank 1 (");
    EXPECT_NCCL(ncclCommAbort(parent));
    refused.meet(2);
  });
}

TEST(Ends, AnAbortWithNothingQueuedDisturbsNoPeer) {
  const Counter summed;
  const Counter aborted;
  run_clients(2, [&](Rank& self) {
    EXPECT_EQ(self.sum(1, self.comm), 2);
    summed.meet(2);
    if (self.rank == 0) EXPECT_NCCL(ncclCommAbort(std::exchange(self.comm, nullptr)));
    aborted.meet(2);
    if (self.rank == 0) return;
    EXPECT_EQ(state_of(self.comm), ncclSuccess);
    EXPECT_NCCL(self.queue_sum(self.ints(1), self.comm));
    self.wait();
    EXPECT_FAILS(state_of(self.comm), ncclRemoteError, "rank 0 (");
  });
}

TEST(Ends, ARevokedCommunicatorTakesNoOperationButCanBeSplit) {
  run_clients(2, [](Rank& self) {
    int* data = self.ints(1);
    if (self.rank == 0) EXPECT_NCCL(self.queue_sum(data, self.comm));
    EXPECT_NCCL(ncclCommRevoke(self.comm, NCCL_REVOKE_DEFAULT));
    self.wait();
    EXPECT_EQ(state_of(self.comm), ncclSuccess);
    EXPECT_FAILS(self.queue_sum(data, self.comm), ncclInvalidUsage, "after ncclCommRevoke");
    EXPECT_FAILS(self.queue_sum(data, self.comm, 0), ncclInvalidUsage, "after ncclCommRevoke");
    EXPECT_FAILS(ncclCommFinalize(self.comm), ncclInvalidUsage, "cannot follow ncclCommRevoke");
    ncclComm_t child = self.split(0, 0);
    EXPECT_EQ(self.sum(1, child), 2);
    EXPECT_NCCL(ncclCommDestroy(child));
  });
}

TEST(Ends, AnExitIsCleanWhileTheMemoryOfAGraphIsBeingFreed) {
  in_a_process([] {
    {
      Rank self(new_id(), 0, 1);
      int* data = self.ints(1, 2);
      self.begin_capture();
      EXPECT_NCCL(ncclAllReduce(data, data + 1, 1, ncclInt, ncclSum, self.comm, self.stream));
      self.replay(self.end_capture());
      self.wait();
    }
    std::exit(HasFailure() ? 1 : 0);
  });
}

TEST(Ends, AnExitWaitsForASendThatTheStreamHasPassed) {
  constexpr std::size_t kCount = 100'003;
  const Shared<std::atomic<pid_t>> sender;
  run_clients(2, [&](Rank& self) {
    int* data = self.ints(self.rank, kCount);
    if (self.rank == 1) {
      EXPECT_NCCL(ncclSend(data, kCount, ncclInt, 0, self.comm, self.stream));
      self.wait();
      *sender = getpid();
      std::exit(0);
    }
    wait_until([&] { return *sender != 0; });
    std::this_thread::sleep_for(std::chrono::milliseconds(1200));  // Past its wait for all else.
    EXPECT_NCCL(ncclRecv(data, kCount, ncclInt, 1, self.comm, self.stream));
    EXPECT_THAT(self.read(data, kCount), Each(1));
  });
}

}  // namespace
}  // namespace collectives::testing
