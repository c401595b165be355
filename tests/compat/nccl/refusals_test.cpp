#include <unistd.h>

#include "client.hpp"

namespace collectives::testing {
namespace {

TEST(Refusals, OfStartUpNameTheCause) {
  in_a_process([] {
    ncclComm_t comm = nullptr;
    const ncclUniqueId id = new_id();
    ncclUniqueId foreign{};
    std::ranges::fill(foreign.internal, 'x');
    EXPECT_FAILS(ncclCommInitRank(&comm, 1, foreign, 0), ncclInvalidArgument,
                 "not from this layer");
    EXPECT_FAILS(ncclCommInitRank(&comm, 2, id, 2), ncclInvalidArgument, "rank is 2 of 2");
    EXPECT_FAILS(ncclCommInitRank(nullptr, 1, id, 0), ncclInvalidArgument, "`comm` is null");
    ncclConfig_t config{};
    EXPECT_FAILS(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument,
                 "NCCL_CONFIG_INITIALIZER");
    config = not_blocking();
    config.blocking = 2;
    EXPECT_FAILS(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "is 2");
    const int device = 99;
    EXPECT_FAILS(ncclCommInitAll(&comm, 1, &device), ncclInvalidArgument, "`device` is 99");
    EXPECT_EQ(comm, nullptr);
    setenv("COLLECTIVES_INTERFACE", "nowhere0", 1);
    EXPECT_FAILS(ncclGetUniqueId(&foreign), ncclInvalidArgument, "nowhere0");
  });
}

TEST(Refusals, OfCallsNameTheCauseAndLeaveTheCommunicatorUsable) {
  run_clients(1, [](Rank& self) {
    int* data = self.ints(1, 4);
    int on_host = 3;
    const auto reduce = [&](const void* in, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                            int root = 0) {
      return ncclReduce(in, data, count, type, op, root, self.comm, self.stream);
    };
    EXPECT_FAILS(reduce(nullptr, 1, ncclInt, ncclSum), ncclInvalidArgument, "`sendbuff` is null");
    EXPECT_FAILS(reduce(data, 1, ncclNumTypes, ncclSum), ncclInvalidArgument, "no ncclDataType_t");
    EXPECT_FAILS(reduce(data, 1, ncclInt, ncclNumOps), ncclInvalidArgument, "no PreMulSum");
    EXPECT_FAILS(reduce(data, 1, ncclInt, ncclSum, 1), ncclInvalidArgument, "`root` is 1");
    EXPECT_FAILS(reduce(data, SIZE_MAX, ncclInt, ncclSum), ncclInvalidArgument, "any memory");
    EXPECT_FAILS(reduce(data + 1, 2, ncclInt, ncclSum), ncclInvalidArgument, "overlap");
    EXPECT_FAILS(self.queue_sum(&on_host, self.comm), ncclInvalidUsage, "is host memory");
    EXPECT_FAILS(self.queue_sum(data, nullptr), ncclInvalidArgument, "`comm` is null");
    EXPECT_NCCL(reduce(nullptr, 0, ncclInt, ncclSum));

    ncclRedOp_t op{};
    EXPECT_NCCL(
        ncclRedOpCreatePreMulSum(&op, &on_host, ncclInt, ncclScalarHostImmediate, self.comm));
    EXPECT_FAILS(reduce(data, 1, ncclFloat, op), ncclInvalidArgument, "made for i32");
    self.begin_capture();
    EXPECT_FAILS(reduce(data, 1, ncclInt, op), ncclInvalidUsage, "only in ncclAllReduce");
    self.end_capture();
    EXPECT_NCCL(ncclRedOpDestroy(op, self.comm));
    EXPECT_FAILS(ncclRedOpDestroy(op, self.comm), ncclInvalidArgument, "no PreMulSum");

    ncclComm_t child = nullptr;
    int own = 0;
    EXPECT_FAILS(ncclCommSplit(self.comm, -2, 0, &child, nullptr), ncclInvalidArgument, "is -2");
    EXPECT_FAILS(ncclCommShrink(self.comm, &own, 1, &child, nullptr, 0), ncclInvalidArgument,
                 "must stay");
    EXPECT_FAILS(ncclMemFree(&on_host), ncclInvalidArgument, "not from ncclMemAlloc");
    void* handle = nullptr;
    EXPECT_FAILS(ncclMemAlloc(&handle, SIZE_MAX / 2), ncclSystemError, "cudaMalloc");
    ncclWindow_t window = nullptr;
    EXPECT_FAILS(ncclCommWindowRegister(self.comm, data, 16, &window, NCCL_WIN_DEFAULT),
                 ncclInvalidUsage, "ncclCommWindowRegister: the layer has no windows");
    EXPECT_NCCL(ncclCommRegister(self.comm, data, 16, &handle));
    EXPECT_NCCL(ncclCommDeregister(self.comm, handle));

    EXPECT_EQ(self.sum(5, self.comm), 5);
    EXPECT_NCCL(ncclCommFinalize(self.comm));
    EXPECT_FAILS(self.queue_sum(data, self.comm), ncclInvalidUsage, "after ncclCommFinalize");
    EXPECT_NCCL(ncclCommDestroy(self.comm));
    EXPECT_FAILS(ncclCommDestroy(std::exchange(self.comm, nullptr)), ncclInvalidArgument,
                 "has been destroyed");
  });
}

TEST(Refusals, KeepAForkedChildFromItsParentsCommunicator) {
  run_clients(2, [](Rank& self) {
    in_a_process([&] {
      EXPECT_FAILS(ncclCommAbort(self.comm), ncclInvalidUsage, "forked child");
      _exit(HasFailure() ? 1 : 0);  // What the parent's threads hold would count as leaks.
    });
    EXPECT_EQ(self.sum(1, self.comm), 2);
  });
}

TEST(Refusals, ArePrintedOnceAndOnlyIfAsked) {
  in_a_process([] {
    unsetenv("NCCL_DEBUG");
    unsetenv("COLLECTIVES_LOG");
    ::testing::internal::CaptureStderr();
    ncclGetVersion(nullptr);
    setenv("NCCL_DEBUG", "WARN", 1);
    ncclGetUniqueId(nullptr);
    ncclGetUniqueId(nullptr);
    EXPECT_EQ(::testing::internal::GetCapturedStderr(),
              "collectives: ncclGetUniqueId: `uniqueId` is null.\n");
  });
}

}  // namespace
}  // namespace collectives::testing
