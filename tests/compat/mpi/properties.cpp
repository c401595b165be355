// A plain MPI program that makes random collective calls, and checks every byte of their buffers
// against its own arithmetic. Usage: mpi_properties_ABI ROUNDS
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "trial.hpp"

namespace collectives::testing {

void* large_form_of(const std::string& name) { return dlsym(RTLD_DEFAULT, (name + "_c").c_str()); }

namespace {

constexpr int kTrialsInRound = 25;

std::uint64_t test_seed() {
  const char* seed = std::getenv("TEST_SEED");
  return seed != nullptr ? std::strtoull(seed, nullptr, 10) : 1;
}

void try_call(const Trial& trial) {
  const int kind = trial.shared.below(14);
  if (kind == 0) {
    MPI_Barrier(trial.comm);
  } else {
    (kind < 9 ? try_movement : try_reduction)(trial);
  }
}

/// An odd rank comes to the call only once its neighbour's MPI has taken a message, though the
/// neighbour is in the call by then.
void try_call_across_a_message(const Trial& trial) {
  const int length = trial.shared.one_in(2) ? 1 : 100'000;
  const int peer = (trial.rank ^ 1) < trial.size ? trial.rank ^ 1 : MPI_PROC_NULL;
  std::vector<int> message(length, trial.rank);
  if (trial.rank % 2 == 1) {
    MPI_Ssend(message.data(), length, MPI_INT, peer, 0, trial.comm);
    return try_call(trial);
  }
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(message.data(), length, MPI_INT, peer, MPI_ANY_TAG, trial.comm, &request);
  try_call(trial);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (peer != MPI_PROC_NULL && message != std::vector(length, peer)) {
    throw std::runtime_error("the message across it is wrong");
  }
}

void run_trials(MPI_Comm comm, std::uint64_t seed) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  Dice shared(seed);
  Dice own(seed + 1 + rank);
  std::string call;
  const Trial trial{comm, rank, size, shared, own, call};
  try {
    for (int done = 0; done < kTrialsInRound; ++done) {
      shared.one_in(6) ? try_call_across_a_message(trial) : try_call(trial);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s on rank %d of %d: %s. To replay it, set TEST_SEED=%s.\n", call.c_str(),
                 rank, size, error.what(), std::to_string(test_seed()).c_str());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

/// Each round is on `parent`, or on a part of it in another order.
void run_rounds(MPI_Comm parent, int rounds, std::uint64_t seed) {
  int rank = 0;
  MPI_Comm_rank(parent, &rank);
  Dice dice(seed);
  for (int round = 0; round < rounds; ++round) {
    const std::uint64_t round_seed = dice.seed();
    if (dice.one_in(2)) {
      run_trials(parent, round_seed);
      continue;
    }
    Dice place(round_seed + rank);
    const int color = place.one_in(4) ? 1 : 0;
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(parent, color, place.below(100), &part);
    run_trials(part, round_seed + color);
    MPI_Comm_free(&part);
  }
}

}  // namespace
}  // namespace collectives::testing

int main(int argc, char** argv) {
  using namespace collectives::testing;
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  if (argc != 2 || level != MPI_THREAD_MULTIPLE) return 2;
  const int rounds = std::atoi(argv[1]);
  Dice dice(test_seed());
  run_rounds(MPI_COMM_WORLD, rounds, dice.seed());

  // Communicators with the same members, which the ranks first use in different orders.
  std::vector<MPI_Comm> copies(3);
  for (MPI_Comm& copy : copies) MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  {
    std::vector<std::jthread> threads;
    threads.reserve(copies.size());
    for (MPI_Comm copy : copies) threads.emplace_back(run_rounds, copy, rounds / 8, dice.seed());
  }
  MPI_Comm_free(&copies.front());  // The others are left to MPI_Finalize.
  MPI_Finalize();
}
