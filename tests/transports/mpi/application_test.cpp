// The library inside an MPI program that has asked for MPI_THREAD_SINGLE.
#include <sys/mman.h>

#include <numeric>

#include "../../communicator/trials.hpp"
#include "jobs.hpp"
#include "spy.hpp"

namespace collectives::testing {
namespace {

class InAnApplication : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    int provided = -1;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SINGLE, &provided);
    ASSERT_EQ(provided, MPI_THREAD_SINGLE);
  }

  static void TearDownTestSuite() {
    EXPECT_GT(spy().calls, 0);
    EXPECT_EQ(spy().calls_off_main_thread, 0);
    MPI_Finalize();
  }

  Communicator comm = from_mpi(MPI_COMM_WORLD, on("mpi"));
};

TEST_F(InAnApplication, AnyCommunicatorMakesAJobWithItsRanks) {
  int world_rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  EXPECT_EQ(comm.rank(), world_rank);

  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank == 1 ? MPI_UNDEFINED : 0, -world_rank, &part);
  if (world_rank == 1) {
    return expect_invalid([&] { from_mpi(part); }, {"from_mpi", "MPI_COMM_NULL"});
  }
  Communicator pair = from_mpi(part, on("mpi"));
  MPI_Comm_free(&part);
  EXPECT_EQ(pair.size(), 2);
  EXPECT_EQ(pair.rank(), world_rank == 0 ? 1 : 0);
  EXPECT_EQ(pair.transport_to(next_of(pair)), "mpi");
  expect_working(pair);
}

TEST_F(InAnApplication, TheTransportIsMpiOnlyWhereItIsNamed) {
  EXPECT_EQ(from_mpi(MPI_COMM_WORLD, on("auto")).transport_to(next_of(comm)), "shm");

  setenv("COLLECTIVES_TRANSPORT", "mpi", 1);
  setenv("COLLECTIVES_RENDEZVOUS", "local://of-another-job", 1);
  EXPECT_EQ(from_mpi(MPI_COMM_WORLD, on("")).transport_to(next_of(comm)), "mpi");
  unsetenv("COLLECTIVES_TRANSPORT");
  unsetenv("COLLECTIVES_RENDEZVOUS");
}

TEST_F(InAnApplication, ItsOwnMessagesAreLeftAlone) {
  int anything = -1;
  MPI_Request wildcard = MPI_REQUEST_NULL;
  MPI_Irecv(&anything, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
  {
    Communicator other = from_mpi(MPI_COMM_WORLD, on("mpi"));
    expect_working(other);
  }
  expect_working(comm);
  int matched = 0;
  MPI_Test(&wildcard, &matched, MPI_STATUS_IGNORE);
  EXPECT_EQ(matched, 0);
  MPI_Barrier(MPI_COMM_WORLD);

  // With the tags that the transport takes first, and waiting while it works.
  std::array<int, 32> tags{};
  std::iota(tags.begin(), tags.end(), 0);
  std::array<MPI_Request, tags.size()> sends{};
  for (const int& tag : tags) {
    MPI_Isend(&tag, 1, MPI_INT, next_of(comm), tag, MPI_COMM_WORLD, &sends[tag]);
  }
  Communicator group = comm.split(0, 0);
  expect_working(group);
  MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
  EXPECT_EQ(anything, 0);
  for (const int tag : std::span(tags).subspan(1)) {
    MPI_Recv(&anything, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(anything, tag);
  }
  MPI_Waitall(sends.size(), sends.data(), MPI_STATUSES_IGNORE);
}

TEST_F(InAnApplication, AWaitMovesEveryRequestOfTheJob) {
  Communicator group = comm.split(0, 0);
  Words message = words_of(comm.rank(), 500'000);
  Words shared = words_of(comm.rank(), 500'000, 1);
  if (comm.rank() == 0) {
    const std::array requests{comm.receive_async(message, 1),
                              group.broadcast_async(shared, {.root = 1})};
    comm.barrier();
  } else {
    if (comm.rank() == 1) comm.send(message, 0);
    group.broadcast(shared, {.root = 1});
    comm.barrier();
  }
  expect_words(shared, words_of(1, shared.size(), 1));
  if (comm.rank() == 0) expect_words(message, words_of(1, message.size()));
}

TEST_F(InAnApplication, SoDoesATest) {
  const Words sent = words_of(comm.rank(), 500'000);
  Words message(sent.size());
  if (comm.rank() == 0) {
    const Request receive = comm.receive_async(message, 1);
    Request barrier = comm.barrier_async();
    while (!barrier.test()) sched_yield();
  } else {
    if (comm.rank() == 1) comm.send(sent, 0);
    comm.barrier();
  }
  if (comm.rank() == 0) expect_words(message, words_of(1, message.size()));
}

TEST_F(InAnApplication, ARequestThatIsOnlyTestedTimesOut) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (comm.rank() == 0) {
    Request barrier = comm.barrier_async({.timeout = 100ms});
    const Error error = error_of([&] { wait_until([&] { return barrier.test(); }); });
    EXPECT_EQ(to_string(error.code()), "timeout");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(InAnApplication, LongMessagesGoStraightBetweenTheCallersBuffers) {
  Words data = words_of(comm.rank(), 1'000'000);
  spy().watched = std::as_bytes(std::span(data));
  comm.broadcast(data, {.root = 1});
  EXPECT_GT(spy().calls_on_watched, 0);
  spy().watched = {};
}

TEST_F(InAnApplication, AfterAnErrorMpiHasLetGoOfTheBuffers) {
  constexpr std::size_t kBytes = std::size_t{8} << 20;
  void* memory = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span data(static_cast<std::uint32_t*>(memory), kBytes / sizeof(std::uint32_t));
  for (int turn = 0; turn < 20; ++turn) {
    mprotect(memory, kBytes, PROT_READ | PROT_WRITE);
    std::ranges::fill(data, 1);
    Request request = comm.all_reduce_async(data);
    // Until the middle of the call, unless it is quicker than that.
    for (int attempt = 0; attempt < 3 * turn && comm.rank() == turn % comm.size(); ++attempt) {
      if (request.test()) break;
    }
    if (comm.rank() == turn % comm.size()) comm.revoke();
    const Error error = error_of([&] {
      request.wait();
      EXPECT_EQ(std::ranges::count(data, comm.size()), std::ssize(data));
      comm.barrier();
    });
    EXPECT_EQ(to_string(error.code()), "revoked");
    mprotect(memory, kBytes, PROT_NONE);
    MPI_Barrier(MPI_COMM_WORLD);
    comm.shrink();
    expect_working(comm);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  munmap(memory, kBytes);
}

TEST_F(InAnApplication, WhatABrokenCallLeftInMpiReachesNoLaterCall) {
  expect_working(comm);
  MPI_Barrier(MPI_COMM_WORLD);
  Words data = words_of(comm.rank(), 3'000'000);
  if (comm.rank() == 0) {
    Request request = comm.broadcast_async(data, {.root = 0});
    for (int attempt = 0; attempt < 100; ++attempt) EXPECT_FALSE(request.test());
    comm.revoke();
    EXPECT_EQ(to_string(error_of([&] { request.wait(); }).code()), "revoked");
  }
  MPI_Barrier(MPI_COMM_WORLD);
  comm.shrink();
  data = words_of(comm.rank(), data.size(), 1);
  comm.broadcast(data, {.root = 0});
  expect_words(data, words_of(0, data.size(), 1));
}

TEST_F(InAnApplication, OnlyAlwaysRulesOutATransportThatCannotEncrypt) {
  const auto encrypting = [](const char* transport, const char* when) {
    Options options = on(transport);
    options.encrypt = when;
    return from_mpi(MPI_COMM_WORLD, options);
  };
  expect_error(error_of([&] { encrypting("mpi", "always"); }), ErrorCode::unsupported, {},
               {"mpi is unavailable", "cannot encrypt"});
  EXPECT_EQ(encrypting("mpi,tcp", "auto").transport_to(next_of(comm)), "mpi");

  Communicator encrypted = encrypting("mpi,tcp", "always");
  EXPECT_EQ(encrypted.transport_to(next_of(comm)), "tcp");
  expect_working(encrypted);
}

TEST_F(InAnApplication, AnElasticGroupRefusesMpiOrTakesAnotherTransport) {
  expect_error(error_of([] { from_mpi(MPI_COMM_WORLD, on("mpi", OnFailure::shrink)); }),
               ErrorCode::unsupported, {}, {"mpi is unavailable", "cannot outlive"});
  expect_error(error_of([&] { comm.split(0, 0, on("", OnFailure::shrink)); }),
               ErrorCode::unsupported, {}, {"transport mpi cannot outlive"});
  expect_working(comm);

  Communicator elastic = from_mpi(MPI_COMM_WORLD, on("mpi,tcp", OnFailure::shrink));
  EXPECT_EQ(elastic.transport_to(next_of(comm)), "tcp");
  expect_working(elastic);
}

TEST_F(InAnApplication, DeviceMemoryIsRefused) {
  NEEDS_DEVICES();
  const GpuUser user(comm.rank());
  std::array values{1, 2};
  expect_error(error_of([&] { InJobMemory(comm).all_reduce(values, {}); }), ErrorCode::unsupported,
               {}, {"device memory", "MPI_THREAD_MULTIPLE"});
  expect_working(comm);
}

}  // namespace
}  // namespace collectives::testing
