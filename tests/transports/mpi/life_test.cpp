// Who starts and ends MPI. Each of these needs processes of its own.
#include <collectives/transport.hpp>

#include "jobs.hpp"

namespace collectives::testing {
namespace {

bool mpi_has_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

TEST(LifeOfMpi, DoesNotStartUnlessItIsUsed) {
  const std::vector<TransportStatus> statuses = probe_transports();
  const auto mpi = std::ranges::find(statuses, "mpi", &TransportStatus::name);
  ASSERT_NE(mpi, statuses.end());
  EXPECT_TRUE(mpi->traits) << mpi->reason;

  for (const Options& options : {on("auto"), on("mpi,shm", OnFailure::shrink)}) {
    Communicator comm = Communicator::from_environment(options);
    EXPECT_EQ(comm.transport_to(next_of(comm)), "shm");
  }
  expect_invalid([] { from_mpi(MPI_COMM_WORLD); }, {"MPI_Init"});
  EXPECT_FALSE(mpi_has_started());
}

TEST(LifeOfMpi, NeedsALauncher) {
  expect_error(error_of([] { Communicator::create({}, on("mpi")); }), ErrorCode::unsupported, {},
               {"mpi is unavailable", "mpirun"});
  EXPECT_FALSE(mpi_has_started());
}

// It is preloaded, and so takes the module's calls as a program's own MPI would.
TEST(LifeOfMpi, IsRefusedIfItIsMpich) {
  expect_error(error_of([] { Communicator::create({}, on("mpi")); }), ErrorCode::unsupported, {},
               {"the ABI of Open MPI", "uses MPICH Version", "libmpich.so"});
}

// Open MPI aborts a process that calls it after MPI_Finalize.
TEST(LifeOfMpi, MayEndBeforeItsCommunicators) {
  MPI_Init(nullptr, nullptr);
  Communicator idle = from_mpi(MPI_COMM_WORLD, on("mpi"));
  Communicator used = Communicator::from_environment(on("mpi"));
  Communicator without = from_mpi(MPI_COMM_WORLD, on("shm"));
  expect_working(idle);
  expect_working(used);
  MPI_Finalize();

  expect_working(without);
  EXPECT_THAT(error_of([&] { used.barrier(); }).what(),
              ::testing::HasSubstr("MPI has been finalized"));
  expect_invalid([] { from_mpi(MPI_COMM_WORLD); }, {"finalized"});
  expect_error(error_of([] { Communicator::create({}, on("mpi")); }), ErrorCode::unsupported, {},
               {"finalized"});
}

// mpirun must return the status. With rank 0 in MPI_Finalize, the job would never end.
TEST(LifeOfMpi, IsNotEndedByARankThatFails) {
  const int rank = Communicator::from_environment(on("mpi")).rank();
  if (rank == 0) std::exit(7);
  MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  ADD_FAILURE() << "a message came that no one sent";
}

}  // namespace
}  // namespace collectives::testing
