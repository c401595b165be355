// Times calls with and without the MPI layer, in turns in one process:
//
//   mpirun -n 2 collectives exec --mpi -- mpi-layer-calls overhead|operations
//
// Rank 0 prints a name, the bytes, and the median microseconds without and with the layer.
#include <collectives/mpi.hpp>

#include <algorithm>
#include <cstdio>

namespace {

double seconds_per_call(const auto& call, int calls) {
  PMPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int done = 0; done < calls; ++done) call();
  double seconds = MPI_Wtime() - start;
  PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds / calls;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(const char* name, std::size_t bytes, int rounds, const auto& bare,
             const auto& layered) {
  constexpr double kSecondsOfTurn = 0.002;
  seconds_per_call(bare, 4);
  seconds_per_call(layered, 4);
  const int calls = 2 + static_cast<int>(kSecondsOfTurn / seconds_per_call(bare, 8));
  std::vector<double> without(rounds);
  std::vector<double> with(rounds);
  for (int round = 0; round < rounds; ++round) {
    without[round] = 1e6 * seconds_per_call(bare, calls);
    with[round] = 1e6 * seconds_per_call(layered, calls);
  }
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) std::printf("%s,%zu,%g,%g\n", name, bytes, median(without), median(with));
}

/// A call that the layer takes beside the library's own, and one that it passes on beside PMPI's.
void time_overhead() {
  constexpr int kRounds = 101;
  collectives::Communicator own = collectives::from_mpi(MPI_COMM_WORLD);
  for (const std::size_t bytes : {8, 1 << 10, 64 << 10, 1 << 20}) {
    const int count = static_cast<int>(bytes / sizeof(float));
    const std::vector<float> in(count, 1);
    std::vector<float> out(count);
    const auto reduce = [&](auto function, MPI_Datatype type, MPI_Op op) {
      return [=, &in, &out] { function(in.data(), out.data(), count, type, op, MPI_COMM_WORLD); };
    };
    const auto directly = [&] { own.all_reduce(in, out); };
    compare("taken", bytes, kRounds, directly, reduce(MPI_Allreduce, MPI_FLOAT, MPI_SUM));
    compare("passed on", bytes, kRounds, reduce(PMPI_Allreduce, MPI_INT, MPI_LOR),
            reduce(MPI_Allreduce, MPI_INT, MPI_LOR));
  }
}

/// `arguments` are those before the root, which moves on at each call.
template <typename Function, typename... Arguments>
void race(const char* name, std::size_t bytes, Function theirs, Function ours,
          Arguments... arguments) {
  constexpr int kRounds = 9;
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int root = 0;
  const auto call = [&](Function function) {
    if constexpr (std::is_invocable_v<Function, Arguments..., MPI_Comm>) {
      function(arguments..., MPI_COMM_WORLD);
    } else {
      function(arguments..., root++ % size, MPI_COMM_WORLD);
    }
  };
  compare(name, bytes, kRounds, [&] { call(theirs); }, [&] { call(ours); });
}

/// Each operation beside PMPI's, by the bytes of a rank's block.
void time_operations() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  race("Barrier", 0, PMPI_Barrier, MPI_Barrier);
  for (const std::size_t bytes : {8, 256, 2 << 10, 16 << 10, 128 << 10, 1 << 20, 8 << 20}) {
    const int count = static_cast<int>(bytes / sizeof(float));
    std::vector<float> input(count * size, 1);
    std::vector<float> output(count * size);
    float* const in = input.data();
    float* const out = output.data();
    MPI_Datatype type = MPI_FLOAT;
    race("Allreduce", bytes, PMPI_Allreduce, MPI_Allreduce, in, out, count, type, MPI_SUM);
    race("Reduce", bytes, PMPI_Reduce, MPI_Reduce, in, out, count, type, MPI_SUM);
    race("Reduce_scatter_block", bytes, PMPI_Reduce_scatter_block, MPI_Reduce_scatter_block, in,
         out, count, type, MPI_SUM);
    race("Bcast", bytes, PMPI_Bcast, MPI_Bcast, in, count, type);
    race("Gather", bytes, PMPI_Gather, MPI_Gather, in, count, type, out, count, type);
    race("Scatter", bytes, PMPI_Scatter, MPI_Scatter, in, count, type, out, count, type);
    race("Allgather", bytes, PMPI_Allgather, MPI_Allgather, in, count, type, out, count, type);
    race("Alltoall", bytes, PMPI_Alltoall, MPI_Alltoall, in, count, type, out, count, type);
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that ends the job.
  const std::string_view experiment = argc == 2 ? argv[1] : "";
  if (experiment != "overhead" && experiment != "operations") {
    std::fputs("Usage: mpi-layer-calls overhead|operations\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  experiment == "overhead" ? time_overhead() : time_operations();
  MPI_Finalize();
}
