#include <array>
#include <atomic>
#include <deque>

#include "client.hpp"

namespace collectives::testing {
namespace {

std::array<int, 3> rank_size_and_device(ncclComm_t comm) {
  std::array<int, 3> answers{};
  EXPECT_NCCL(ncclCommUserRank(comm, &answers[0]));
  EXPECT_NCCL(ncclCommCount(comm, &answers[1]));
  EXPECT_NCCL(ncclCommCuDevice(comm, &answers[2]));
  return answers;
}

TEST(StartUp, OneThreadStartsRanksThatDoNotBlockAndNoCallWaitsForAPeer) {
  in_a_process([] {
    const ncclUniqueId id = new_id();
    ncclConfig_t config = not_blocking();
    std::array<ncclComm_t, 3> comms{};
    std::deque<Gpu> gpus;
    for (int rank = 0; rank < 3; ++rank) {
      int* data = gpus.emplace_back(5 + rank).ints(0);
      EXPECT_EQ(ncclCommInitRankConfig(&comms[rank], 3, id, rank, &config), ncclInProgress);
      if (rank == 2) continue;
      EXPECT_EQ(state_of(comms[rank]), ncclInProgress);
      EXPECT_FAILS(gpus[rank].queue_sum(data, comms[rank]), ncclInvalidUsage, "has not started");
    }
    std::array<int*, 3> data{};
    for (int rank = 0; rank < 3; ++rank) {
      ASSERT_EQ(state_after(comms[rank], ncclInProgress), ncclSuccess);
      EXPECT_EQ(rank_size_and_device(comms[rank]), (std::array{rank, 3, device_for(5 + rank)}));
      data[rank] = gpus[rank].ints(1 << rank);
      EXPECT_NCCL(gpus[rank].queue_sum(data[rank], comms[rank]));
      EXPECT_EQ(state_of(comms[rank]), ncclSuccess);
    }
    std::array<ncclComm_t, 3> children{};
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_THAT(gpus[rank].read(data[rank]), Each(7));
      EXPECT_EQ(ncclCommSplit(comms[rank], 0, -rank, &children[rank], nullptr), ncclInProgress);
    }
    for (int rank = 0; rank < 3; ++rank) {
      ASSERT_EQ(state_after(comms[rank], ncclInProgress), ncclSuccess);
      EXPECT_EQ(rank_size_and_device(children[rank]),
                (std::array{2 - rank, 3, device_for(5 + rank)}));
      for (ncclComm_t comm : {comms[rank], children[rank]}) {
        EXPECT_EQ(ncclCommFinalize(comm), ncclInProgress);
        EXPECT_EQ(state_after(comm, ncclInProgress), ncclSuccess);
        EXPECT_NCCL(ncclCommDestroy(comm));
      }
    }
  });
}

TEST(StartUp, AGroupStartsRanksThatBlockAndTheyLeaveNothingOpen) {
  in_a_process([] {
    const auto start_and_destroy = [] {
      std::array ids{new_id(), new_id()};
      std::array<ncclComm_t, 2> comms{};
      EXPECT_NCCL(ncclGroupStart());
      for (int rank = 0; rank < 2; ++rank) {
        EXPECT_CUDA(cudaSetDevice(device_for(1 - rank)));
        EXPECT_NCCL(ncclCommInitRankScalable(&comms[rank], 2, rank, 2, ids.data(), nullptr));
      }
      EXPECT_NCCL(ncclGroupEnd());
      for (int rank = 0; rank < 2; ++rank) {
        EXPECT_EQ(state_of(comms[rank]), ncclSuccess);
        EXPECT_EQ(rank_size_and_device(comms[rank]), (std::array{rank, 2, device_for(1 - rank)}));
      }
      for (ncclComm_t comm : comms) EXPECT_NCCL(ncclCommDestroy(comm));
    };
    const std::array contexts{Gpu(0), Gpu(1)};  // CUDA keeps threads and descriptors for these.
    const int descriptors = open_descriptors();
    const int threads = running_threads();
    start_and_destroy();
    wait_until([&] { return running_threads() == threads; });
    EXPECT_EQ(open_descriptors(), descriptors);
  });
}

TEST(StartUp, AnotherThreadAbortsIt) {
  in_a_process([] {
    ncclComm_t comm = nullptr;
    std::thread starter([&] {
      EXPECT_FAILS(ncclCommInitRank(&comm, 2, new_id(), 0), ncclSystemError, "interrupted");
    });
    wait_until([&] { return std::atomic_ref(comm).load() != nullptr; });
    wait_until([] { return running_threads() > 2; });
    EXPECT_NCCL(ncclCommAbort(comm));
    starter.join();
    int count = 0;
    EXPECT_FAILS(ncclCommCount(comm, &count), ncclInvalidArgument, "destroyed or aborted");
  });
}

TEST(StartUp, RanksThatDisagreeOnTheirNumberAreTold) {
  in_a_process([] {
    const ncclUniqueId id = new_id();
    ncclConfig_t config = not_blocking();
    ncclComm_t first = nullptr;
    ncclComm_t second = nullptr;
    EXPECT_EQ(ncclCommInitRankConfig(&first, 3, id, 0, &config), ncclInProgress);
    EXPECT_NE(ncclCommInitRank(&second, 2, id, 1), ncclSuccess);
    EXPECT_EQ(second, nullptr);
    EXPECT_NE(state_after(first, ncclInProgress), ncclSuccess);
    EXPECT_THAT(ncclGetLastError(first), HasSubstr("size"));
    EXPECT_NCCL(ncclCommAbort(first));
  });
}

TEST(StartUp, SplitOrdersByKeyAndItsChildOutlivesTheParent) {
  run_clients(3, [](Rank& self) {
    ncclComm_t child = self.split(self.rank == 1 ? NCCL_SPLIT_NOCOLOR : 4, -self.rank);
    EXPECT_NCCL(ncclCommDestroy(std::exchange(self.comm, nullptr)));
    if (self.rank == 1) {
      EXPECT_EQ(child, nullptr);
      return;
    }
    EXPECT_EQ(rank_size_and_device(child),
              (std::array{self.rank == 0 ? 1 : 0, 2, device_for(self.rank)}));
    EXPECT_EQ(self.sum(1 << self.rank, child), 5);
    EXPECT_NCCL(ncclCommDestroy(child));
  });
}

TEST(StartUp, ShrinkNeedsNoCallOfALivingRankThatItExcludesAndLeavesTheParentWhole) {
  run_clients(3, [](Rank& self) {
    if (int excluded = 0; self.rank != excluded) {
      ncclComm_t child = nullptr;
      EXPECT_NCCL(ncclCommShrink(self.comm, &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT));
      EXPECT_EQ(rank_size_and_device(child), (std::array{self.rank - 1, 2, device_for(self.rank)}));
      EXPECT_EQ(self.sum(1 << self.rank, child), 6);
      EXPECT_NCCL(ncclCommDestroy(child));
    }
    EXPECT_EQ(self.sum(1 << self.rank, self.comm), 7);
  });
}

}  // namespace
}  // namespace collectives::testing
