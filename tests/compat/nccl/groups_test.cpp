#include <array>
#include <deque>

#include "client.hpp"

namespace collectives::testing {
namespace {

/// More than any window holds.
constexpr std::size_t kLong = 100'003;

using Groups = OnEachPath;

TEST_P(Groups, SendsAndReceivesOfTwoCommunicatorsProgressTogetherOnOneQueue) {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
  run_clients(2, [](Rank& self) {
    const std::array comms{self.comm, self.split(0, 0)};
    const int peer = 1 - self.rank;
    const int* sent = self.ints(10 + self.rank, kLong);
    int* received = self.ints(0, kLong);
    int* total = self.ints(1);
    EXPECT_NCCL(ncclGroupStart());
    EXPECT_NCCL(ncclGroupStart());
    EXPECT_NCCL(ncclRecv(received, kLong, ncclInt, peer, comms[self.rank], self.stream));
    EXPECT_NCCL(ncclGroupEnd());
    self.wait();  // The inner end has queued nothing.
    EXPECT_NCCL(self.queue_sum(total, self.comm));
    EXPECT_NCCL(ncclSend(sent, kLong, ncclInt, peer, comms[peer], self.stream));
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_THAT(self.read(received, kLong), Each(10 + peer));
    EXPECT_THAT(self.read(total), Each(2));
    EXPECT_NCCL(ncclCommDestroy(comms[1]));
  });
  unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
}

/// Two ranks of the calling thread.
struct Pair {
  explicit Pair(std::array<int, 2> slots) : gpus{Gpu(slots[0]), Gpu(slots[1])} {
    const std::array devices{device_for(slots[0]), device_for(slots[1])};
    setenv("COLLECTIVES_INTERFACE", "lo", 1);
    EXPECT_NCCL(ncclCommInitAll(comms.data(), 2, devices.data()));
  }
  ~Pair() {
    for (ncclComm_t comm : comms) EXPECT_NCCL(ncclCommDestroy(comm));
  }

  std::array<Gpu, 2> gpus;
  std::array<ncclComm_t, 2> comms{};
};

TEST(OneThread, QueuesMoreForEachRankThanAStreamHolds) {
  for (const int second_device : {1, 0}) {
    in_a_process([&] {
      constexpr std::size_t kCalls = 300;
      Pair pair({0, second_device});
      const std::array data{pair.gpus[0].ints(1, kCalls), pair.gpus[1].ints(2, kCalls)};
      EXPECT_NCCL(ncclGroupStart());
      for (int rank = 0; rank < 2; ++rank) {
        for (std::size_t call = 0; call < kCalls; ++call)
          EXPECT_NCCL(pair.gpus[rank].queue_sum(data[rank] + call, pair.comms[rank]));
      }
      EXPECT_NCCL(ncclGroupEnd());
      for (int rank = 0; rank < 2; ++rank)
        EXPECT_THAT(pair.gpus[rank].read(data[rank], kCalls), Each(3));
    });
  }
}

TEST_P(Groups, OneThreadCapturesTheFirstCallsOfTwoRanksAndAReplayReadsTheScalarAgain) {
  in_a_process([] {
    Pair pair({0, 1});
    std::array<int*, 2> scalars{};
    std::array<int*, 2> totals{};
    std::array<int*, 2> inputs{};
    for (int rank = 0; rank < 2; ++rank) {
      scalars[rank] = pair.gpus[rank].ints(0);
      totals[rank] = pair.gpus[rank].ints(0);
      inputs[rank] = pair.gpus[rank].ints(rank == 0 ? 1 : 100);
    }
    for (const Gpu& gpu : pair.gpus) gpu.begin_capture();
    EXPECT_NCCL(ncclGroupStart());
    for (int rank = 0; rank < 2; ++rank) {
      ncclRedOp_t op{};
      ncclComm_t comm = pair.comms[rank];
      EXPECT_NCCL(ncclRedOpCreatePreMulSum(&op, scalars[rank], ncclInt, ncclScalarDevice, comm));
      EXPECT_NCCL(
          ncclAllReduce(inputs[rank], totals[rank], 1, ncclInt, op, comm, pair.gpus[rank].stream));
      EXPECT_NCCL(ncclRedOpDestroy(op, comm));
    }
    EXPECT_NCCL(ncclGroupEnd());
    const std::array graphs{pair.gpus[0].end_capture(), pair.gpus[1].end_capture()};
    for (int turn = 1; turn <= 2; ++turn) {
      for (int rank = 0; rank < 2; ++rank) {
        pair.gpus[rank].write(scalars[rank], {turn + rank});
        pair.gpus[rank].replay(graphs[rank]);
      }
      for (int rank = 0; rank < 2; ++rank)
        EXPECT_THAT(pair.gpus[rank].read(totals[rank]), Each(turn + 100 * (turn + 1)));
    }
  });
}

TEST_P(Groups, PollingDoesNotWaitForAReplayedReceive) {
  const Counter polled;
  run_clients(2, [&](Rank& self) {
    int* data = self.ints(self.rank, kLong);
    if (self.rank == 1) {
      polled.wait_for(1);
      EXPECT_NCCL(ncclSend(data, kLong, ncclInt, 0, self.comm, self.stream));
      return;
    }
    self.begin_capture();
    EXPECT_NCCL(ncclRecv(data, kLong, ncclInt, 1, self.comm, self.stream));
    self.replay(self.end_capture());
    int polls = 0;
    wait_until([&] { return state_of(self.comm) != ncclSuccess || ++polls == 50; });
    polled.add();
    EXPECT_THAT(self.read(data, kLong), Each(1));
  });
}

TEST_P(Groups, BlockEveryStreamThatTheyName) {
  const Counter queued;
  run_clients(2, [&](Rank& self) {
    Gpu side(self.rank);
    const int peer = 1 - self.rank;
    const int* sent = self.ints(10 + self.rank, kLong);
    int* received = side.ints(0, kLong);
    std::array totals{self.ints(1), side.ints(2)};
    if (self.rank == 1) queued.wait_for(1);
    EXPECT_NCCL(ncclGroupStart());
    EXPECT_NCCL(ncclSend(sent, kLong, ncclInt, peer, self.comm, side.stream));
    EXPECT_NCCL(ncclRecv(received, kLong, ncclInt, peer, self.comm, self.stream));
    EXPECT_NCCL(self.queue_sum(totals[0], self.comm));
    EXPECT_NCCL(self.queue_sum(totals[1], self.comm));
    EXPECT_NCCL(ncclGroupEnd());
    if (self.rank == 0) {
      int looks = 0;
      wait_until([&] { return cudaStreamQuery(side.stream) == cudaSuccess || ++looks == 50; });
      EXPECT_EQ(cudaStreamQuery(side.stream), cudaErrorNotReady) << "the peer has yet to call";
      queued.add();
    }
    EXPECT_THAT(side.read(received, kLong), Each(10 + peer));
    EXPECT_THAT(side.read(totals[0]), Each(2));
    EXPECT_THAT(self.read(totals[1]), Each(4));
  });
}

ON_EACH_PATH(Groups);

TEST(OneThread, AGroupThatFailsHalfwayBreaksItsCommunicators) {
  in_a_process([] {
    Pair pair({0, 1});
    int on_host = 0;
    EXPECT_NCCL(ncclGroupStart());
    EXPECT_NCCL(pair.gpus[0].queue_sum(pair.gpus[0].ints(1), pair.comms[0]));
    EXPECT_NCCL(pair.gpus[1].queue_sum(&on_host, pair.comms[1]));
    EXPECT_FAILS(ncclGroupEnd(), ncclInvalidUsage, "host memory");
    for (ncclComm_t comm : pair.comms) EXPECT_NE(state_after(comm, ncclSuccess), ncclSuccess);
    pair.gpus[0].wait();
  });
}

TEST(OneThread, RanksThatShareADeviceCannotShareAStream) {
  in_a_process([] {
    Pair pair({0, 0});
    const std::array data{pair.gpus[0].ints(1), pair.gpus[1].ints(2)};
    EXPECT_NCCL(ncclGroupStart());
    for (int rank = 0; rank < 2; ++rank)
      EXPECT_NCCL(pair.gpus[0].queue_sum(data[rank], pair.comms[rank]));
    EXPECT_FAILS(ncclGroupEnd(), ncclInvalidUsage, "Give each its own");
  });
}

TEST(OneThread, AStartUpThatFailsOnOneRankNamesThatRanksCause) {
  in_a_process([] {
    setenv("COLLECTIVES_INTERFACE", "lo", 1);
    std::array<ncclComm_t, 2> comms{};
    const std::array devices{0, 99};
    EXPECT_NE(ncclCommInitAll(comms.data(), 2, devices.data()), ncclRemoteError);
    EXPECT_THAT(ncclGetLastError(nullptr), HasSubstr("`device` is 99"));
  });
}

TEST(OneThread, ABadCallSpoilsItsGroupAndNothingElse) {
  in_a_process([] {
    Pair pair({0, 1});
    const std::array data{pair.gpus[0].ints(1), pair.gpus[1].ints(2)};
    const auto queue_sums = [&] {
      for (int rank = 0; rank < 2; ++rank)
        EXPECT_NCCL(pair.gpus[rank].queue_sum(data[rank], pair.comms[rank]));
    };
    EXPECT_NCCL(ncclGroupStart());
    queue_sums();
    EXPECT_EQ(ncclSend(data[0], 1, ncclInt, 2, pair.comms[0], nullptr), ncclInvalidArgument);
    EXPECT_FAILS(ncclGroupEnd(), ncclInvalidArgument, "`peer` is 2");

    EXPECT_NCCL(ncclGroupStart());
    queue_sums();
    ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
    EXPECT_FAILS(ncclGroupSimulateEnd(&estimate), ncclInvalidUsage, "no estimate");
    EXPECT_FAILS(ncclGroupEnd(), ncclInvalidUsage, "has not started a group");

    EXPECT_NCCL(ncclGroupStart());
    for (int rank = 0; rank < 2; ++rank)
      EXPECT_NCCL(ncclBcast(data[rank], 1, ncclInt, 0, pair.comms[rank], cudaStreamPerThread));
    EXPECT_FAILS(ncclGroupEnd(), ncclInvalidUsage, "cudaStreamPerThread");

    // On each device's null stream, which is torch's default.
    for (const Gpu& gpu : pair.gpus) gpu.wait();
    if (device_for(1) == device_for(0)) return;
    EXPECT_NCCL(ncclGroupStart());
    for (int rank = 0; rank < 2; ++rank) {
      EXPECT_NCCL(
          ncclAllReduce(data[rank], data[rank], 1, ncclInt, ncclSum, pair.comms[rank], nullptr));
    }
    EXPECT_NCCL(ncclGroupEnd());
    pair.gpus[1].make_current();
    EXPECT_CUDA(cudaStreamSynchronize(nullptr));
    EXPECT_THAT(pair.gpus[1].read(data[1]), Each(3));
  });
}

}  // namespace
}  // namespace collectives::testing
