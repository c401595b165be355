#include "support/ranks.hpp"

#include <collectives/transport.hpp>

#include <mutex>
#include <thread>

#include "bootstrap/environment.hpp"
#include "runtime/ucx_loader.hpp"
#include "shm/shm.hpp"
#include "support/gpu.hpp"
#include "support/probe.hpp"
#include "support/shared_mapper.hpp"
#include "support/ucx.hpp"
#include "tcp/tcp.hpp"

namespace collectives::testing {
namespace {

void register_variants() {
  const shm::Mapper mapper = ranks_are_threads() ? shared_mapper() : shm::map_segment;
  register_transport("shm_of_threads", [mapper] { return shm::make_shm_transport(mapper); });
  register_transport("small_shm", [mapper] {
    return with_probe(shm::make_shm_transport(mapper), {.small_chunks = true});
  });
  register_transport("large_shm", [mapper] {
    return with_probe(shm::make_shm_transport(mapper), {.large_chunks = true});
  });
  register_transport("small_tcp",
                     [] { return with_probe(tcp::make_tcp_transport(), {.small_chunks = true}); });
  register_transport("far_ucx",
                     [] { return with_probe(runtime::make_ucx_transport(), {.far = true}); });
  register_transport("small_ucx", [] {
    return with_probe(runtime::make_ucx_transport(), {.small_chunks = true});
  });
}

void run_rank(const JobSpec& job, int rank, const RankBody& body) {
  SCOPED_TRACE("rank " + std::to_string(rank) + " of " + std::to_string(job.size) + " on " +
               job.transport + ", TEST_SEED=" + std::to_string(test_seed()));
  try {
    std::optional<GpuUser> user;
    if (job.is_on_device()) user.emplace(rank < 0 ? job.size : rank);
    Communicator comm = rank < 0 ? job.newcomer() : job.join(rank);
    body(comm);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "threw: " << error.what();
  }
}

}  // namespace

bool ranks_are_threads() { return bootstrap::process_environment("TEST_RANKS") == "threads"; }

bool JobSpec::is_on_device() const {
  return transport == "fused" || transport == "cuda_ipc" || transport == "pinned" ||
         transport.starts_with("partly_ipc");
}

Options JobSpec::options(int rank) const {
  static std::once_flag registered;
  std::call_once(registered, register_variants);
  const std::string shm = small_chunks          ? "small_shm"
                          : ranks_are_threads() ? "shm_of_threads"
                                                : "shm";
  const std::string tcp = small_chunks ? "small_tcp" : "tcp";
  std::string list = transport == "shm" ? shm : transport == "tcp" ? tcp : transport;
  if (transport == "mixed") list = rank % 3 == 2 ? tcp : shm + "," + tcp;
  if (transport.starts_with("ucx_")) {
    confine_ucx_to(transport);
    list = small_chunks ? "small_ucx" : transport == "ucx_shm_far" ? "far_ucx" : "ucx";
  }
  if (is_on_device()) {
    const bool shares =
        transport != "pinned" && (!transport.starts_with("partly_ipc") || rank % 3 != 2);
    list = shares ? "cuda_ipc," + shm + "," + tcp : tcp;
  }
  return {
      .on_failure = on_failure,
      .timeout = timeout,
      .heartbeat_timeout = heartbeat_timeout,
      .device = is_on_device() ? std::optional(rank % test_driver().device_count()) : std::nullopt,
      .transport = list,
      .network_interface = "lo",
      // There may be fewer real GPUs than ranks.
      .fused = transport == "cuda_ipc" || transport == "partly_ipc_cut" ? "never"
               : gpus_are_real()                                        ? "always"
                                                                        : "auto"};
}

Communicator JobSpec::join(int rank, const Options& options) const {
  return Communicator::create(
      {.rank = rank, .size = size, .rendezvous = rendezvous, .secret = "test"}, options);
}

Communicator JobSpec::newcomer() const {
  Options anywhere = options(0);
  anywhere.device.reset();
  return Communicator::create({.rendezvous = rendezvous, .secret = "test", .join = true}, anywhere);
}

void run_ranks(const JobSpec& job, const RankBody& body) {
  if (!ranks_are_threads()) {
    Processes processes;
    start_ranks(processes, job, body);
    return;
  }
  // ThreadSanitizer starts a thread of its own with the first.
  const int threads_before = std::max(running_threads(), 2);
  std::vector<std::jthread> threads;
  threads.reserve(job.size);
  for (int rank = 0; rank < job.size; ++rank)
    threads.emplace_back([&, rank] { run_rank(job, rank, body); });
  threads.clear();
  // The next test may fork, and device tasks are not joined.
  wait_until([&] { return running_threads() <= threads_before; });
}

std::vector<pid_t> start_ranks(Processes& processes, const JobSpec& job, const RankBody& body) {
  std::vector<pid_t> ids;
  ids.reserve(job.size);
  for (int rank = 0; rank < job.size; ++rank)
    ids.push_back(processes.start([&] { run_rank(job, rank, body); }));
  return ids;
}

pid_t start_newcomer(Processes& processes, const JobSpec& job, const RankBody& body) {
  return processes.start([&] { run_rank(job, -1, body); });
}

std::vector<MemberId> members_of(const Communicator& comm) {
  return {comm.members().begin(), comm.members().end()};
}

void expect_working(Communicator& comm) {
  std::array values{comm.rank() + 1, 1};
  comm.all_reduce(values);
  EXPECT_EQ(values, (std::array{comm.size() * (comm.size() + 1) / 2, comm.size()}));
}

}  // namespace collectives::testing
