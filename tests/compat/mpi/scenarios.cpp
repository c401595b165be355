// MPI programs for layer_test.py, which says what each is for. Usage: mpi_scenarios [NAME]
#include <collectives/mpi.hpp>

#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <map>
#include <thread>

namespace {

using namespace std::chrono_literals;

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

void expect(bool is_so, const char* what) {
  if (is_so) return;
  std::fprintf(stderr, "not so: %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 3);
}

void count_ranks(MPI_Comm comm, int expected) {
  int ranks = 1;
  MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm);
  expect(ranks == expected, "the sum is right");
}

MPI_Comm copy_of_world() {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  return copy;
}

// The rest are for two ranks.

void one_sum() { count_ranks(MPI_COMM_WORLD, 2); }

void each_reason() {
  const int rank = world_rank();
  one_sum();
  count_ranks(MPI_COMM_SELF, 1);
  long double wide = 1;
  MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  expect(wide == 2, "the wide sum is right");
  MPI_Bcast(nullptr, 0, MPI_INT, 0, MPI_COMM_WORLD);

  std::array<int, 2> ranks{};
  const std::array ones{1, 1};
  const std::array starts{0, 1};
  MPI_Gatherv(&rank, 1, MPI_INT, ranks.data(), ones.data(), starts.data(), MPI_INT, 0,
              MPI_COMM_WORLD);
  expect(rank != 0 || ranks == starts, "the root has the ranks");

  std::vector<int> uneven(1'000'001, rank);
  const std::array counts{1, 1'000'000};
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_INT, uneven.data(), counts.data(), starts.data(), MPI_INT,
                 MPI_COMM_WORLD);
  expect(uneven.front() == 0 && uneven.back() == 1, "the blocks are gathered");

  MPI_Comm between = MPI_COMM_NULL;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - rank, 0, &between);
  int others = -1;
  MPI_Allreduce(&rank, &others, 1, MPI_INT, MPI_SUM, between);
  expect(others == 1 - rank, "each side has the other's sum");

  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  expect(MPI_Bcast(&others, 1, MPI_INT, 2, MPI_COMM_WORLD) == MPI_ERR_ROOT, "MPI names the root");
}

void busy_and_brief() {
  MPI_Comm busy = copy_of_world();
  for (int call = 0; call < 3000; ++call) count_ranks(busy, 2);
  MPI_Comm_free(&busy);
  for (int brief = 0; brief < 500; ++brief) {
    MPI_Comm comm = copy_of_world();
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
  }
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void many_communicators() {
  one_sum();
  const std::ptrdiff_t before = open_descriptors();
  std::vector<MPI_Comm> comms(70);
  for (MPI_Comm& comm : comms) count_ranks(comm = copy_of_world(), 2);
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
  MPI_Barrier(copy_of_world());
  expect(open_descriptors() < before + 30, "freed communicators give their descriptors back");
}

void read_only_input() {
  static const std::array<int, 4096> kInput{5};
  const std::array counts{2048, 2048};
  const std::array starts{0, 2048};
  std::vector<int> block(2048, 1);
  void* const out = world_rank() == 0 ? MPI_IN_PLACE : block.data();
  MPI_Scatter(kInput.data(), 2048, MPI_INT, out, 2048, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Scatterv(kInput.data(), counts.data(), starts.data(), MPI_INT, out, 2048, MPI_INT, 0,
               MPI_COMM_WORLD);
  expect(block.back() == 1 - world_rank(), "only the other rank gets a block");
}

void different_counts() {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::array<float, 4> values{};
  const int code = MPI_Allreduce(MPI_IN_PLACE, values.data(), 3 + world_rank(), MPI_FLOAT, MPI_SUM,
                                 MPI_COMM_WORLD);
  expect(code == MPI_ERR_OTHER, "the call fails");
}

void own_communicator() {
  collectives::Communicator own = collectives::from_mpi(MPI_COMM_WORLD, {.name = "own"});
  for (int step = 0; step < 3; ++step) {
    std::array ranks{1};
    own.all_reduce(ranks);
    expect(ranks[0] == 2, "the library's own sum is right");
    one_sum();
  }
}

/// Rank 1 is late for every call, and comes to the last one once there is a file `go`.
void late_rank() {
  for (int step = 0; step < 20; ++step) {
    if (world_rank() == 1) std::this_thread::sleep_for(10ms);
    one_sum();
  }
  if (world_rank() == 0) std::printf("%d\n", getpid());
  std::fflush(stdout);
  while (world_rank() == 1 && !std::filesystem::exists("go")) std::this_thread::sleep_for(10ms);
  one_sum();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{
      {"one_sum", one_sum},
      {"each_reason", each_reason},
      {"busy_and_brief", busy_and_brief},
      {"many_communicators", many_communicators},
      {"read_only_input", read_only_input},
      {"different_counts", different_counts},
      {"own_communicator", own_communicator},
      {"late_rank", late_rank},
  };
  if (argc == 1) {
    // The transport `mpi` starts MPI.
    collectives::Communicator own = collectives::Communicator::from_environment();
    own.barrier();
    one_sum();
    return 0;
  }
  if (argc != 2 || !scenarios.contains(argv[1])) return 2;
  MPI_Init(&argc, &argv);
  scenarios.find(argv[1])->second();
  MPI_Finalize();
}
