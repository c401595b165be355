#include "surveyor.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "algorithms/tuned.hpp"
#include "algorithms/tuning_file.hpp"
#include "base/text.hpp"
#include "bootstrap/settings.hpp"
#include "device/selection/selection.hpp"
#include "gpus/gpus.hpp"
#include "notation/notation.hpp"
#include "rank_locations.hpp"
#include "timing/device_buffers.hpp"
#include "trials.hpp"

namespace collectives::tune {
namespace {

constexpr double kChunkShare = 0.15;

// Enough for several repetitions of some five hundred batches.
constexpr double kBatchesInASurvey = 8000;
constexpr double kLongestBatchNs = 5e6;

constexpr double kMostQueuedShare = 0.2;

/// On device buffers, what a survey tunes: the limits of one shot, or the cost model.
enum class Path { host, limits, costs };

struct SurveyTask {
  GroupRanks members;
  Path path;
  std::string transport;

  /// Its share of the time. Larger groups need longer for the same trials; limits need few.
  [[nodiscard]] double weight() const {
    return path == Path::limits ? 1 : std::min(static_cast<double>(members.size()), 8.0) + 4;
  }
};

/// For how long this thread has been ready to run and without a core. 0 if the kernel does not say.
double queued_ns() {
  double running = 0;
  double queued = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> queued;
  return queued;
}

/// Null unless every rank has one. The ranks of a host take its GPUs in turn.
std::shared_ptr<device::Device> open_gpu(Communicator& world) {
  std::shared_ptr<device::Device> gpu;
  try {
    gpu = device::driver().open(world.local_rank() % device::driver().device_count());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
  }
  int all_have_one = gpu ? 1 : 0;
  world.all_reduce({&all_have_one, 1}, {.op = ReduceOp::min});
  return all_have_one == 1 ? gpu : nullptr;
}

/// A job of its own, since a sub-group would keep the whole job's chunk size and crowding.
Communicator start_job_of(Communicator& group, Options options, const Tuning* tuning) {
  options.encrypt = bootstrap::process_environment("COLLECTIVES_ENCRYPT").value_or("");
  Descriptor file;
  if (tuning != nullptr) {
    const std::string text = algorithms::format_tuning(*tuning);
    file = Descriptor(memfd_create("tuning", MFD_CLOEXEC));
    if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text)) {
      throw system_error("write a trial tuning", errno);
    }
    options.tuning = format_text("/proc/self/fd/{}", file.get());
  }
  const AllGather exchange = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    group.all_gather(mine, all);
  };
  return Communicator::create({.rank = group.rank(), .size = group.size(), .all_gather = exchange},
                              options);
}

Tuning with_chunk(const schedule::MachineModel& machine, std::size_t chunk_bytes) {
  Costs costs = algorithms::costs_of(machine);
  for (const algorithms::CostField& field : algorithms::kCostFields) {
    costs.*field.value = std::clamp(costs.*field.value, algorithms::kLeastCost, field.most);
  }
  const GroupTuning group{machine.size, machine.ranks_per_core > 1, chunk_bytes};
  return {{{algorithms::link_kind_of(machine, MemoryKind::host), costs, {group}}}};
}

/// Once `job` has made a call on device memory.
Survey survey_on_devices(const schedule::MachineModel& host, const Communicator& job,
                         const device::Description& gpu) {
  const bool hosts_share = std::ranges::all_of(host.hosts.ranks_on(0), [&](int rank) {
    return rank == job.rank() || job.transport_to(rank, MemoryKind::device) == kSharingTransport;
  });
  const device::Geometry geometry({.hosts = host.hosts,
                                   .most_sharers = hosts_share ? host.hosts.most() - 1 : 0,
                                   .hosts_share = hosts_share,
                                   .kernels_wait = job.is_fused(),
                                   .resident_blocks = gpu.resident_blocks,
                                   .unit_bytes = device::unit_bytes_for(gpu.memory_bytes)});
  const device::Selector selector(host, geometry, nullptr);
  return {selector.machine(), MemoryKind::device, selector.goes_by_limits()};
}

class Surveyor {
 public:
  Surveyor(Communicator& world, const Flags& flags)
      : world_(world), flags_(flags), locations_(world) {
    // A transport that cannot start fails here, on all ranks, and not later on a few.
    for (const std::string& transport : flags.transports) {
      start_job_of(world,
                   {.transport = transport, .network_interface = settings_.network_interface},
                   nullptr);
    }
    if (flags.host_only) return;
    if (auto gpu = open_gpu(world))
      on_device_.emplace(std::move(gpu), kBufferBytes, size_of(kTrialType));
    if (on_device_ && !has_real_gpus(device::driver())) {
      report("The device is a stand-in, so its figures say nothing of any GPU.");
    }
  }

  std::vector<Survey> run() {
    const std::vector<SurveyTask> tasks = list_tasks();
    double weight_left = 0;
    for (const SurveyTask& task : tasks) weight_left += task.weight();

    std::vector<Survey> surveys;
    bool has_limits = false;  // The group of the task before.
    for (const SurveyTask& task : tasks) {
      // The other ranks sleep in here until the last group has ended.
      const bool takes_part = std::ranges::binary_search(task.members, world_.rank());
      Communicator group = world_.split(takes_part ? 0 : -1, world_.rank());
      const double share = task.weight() / weight_left;
      weight_left -= task.weight();
      if (!takes_part) continue;
      // Where kernels that wait go by limits, the costs serve only those that never wait.
      const bool never_wait = task.path == Path::costs && has_limits;
      std::optional<Survey> survey = run_task(task, group, share, never_wait);
      has_limits = survey && survey->fused;
      if (survey) {
        report(format_text("{:5.1f} s  {}: {}", seconds(Clock::now() - start_), survey->name(),
                           summary_of(*survey)));
        surveys.push_back(std::move(*survey));
      }
    }
    world_.barrier();
    return surveys;
  }

 private:
  [[nodiscard]] std::vector<SurveyTask> list_tasks() const {
    std::vector<std::string> transports = flags_.transports;
    if (transports.empty()) transports.push_back(joined(settings_.transports, ","));
    std::vector<SurveyTask> tasks;
    for (const std::string& transport : transports) {
      for (const GroupRanks& members : locations_.groups()) {
        tasks.push_back({members, Path::host, transport});
        if (!on_device_) continue;
        if (settings_.fusing != Fusing::never) tasks.push_back({members, Path::limits, transport});
        tasks.push_back({members, Path::costs, transport});
      }
    }
    return tasks;
  }

  /// Empty if the group does not have that path. `share` is of the time that is left.
  std::optional<Survey> run_task(const SurveyTask& task, Communicator& group, double share,
                                 bool never_wait) {
    const Options options{.transport = task.transport,
                          .network_interface = settings_.network_interface,
                          .fused = never_wait || settings_.fusing == Fusing::never ? "never"
                                   : settings_.fusing == Fusing::always            ? "always"
                                                                                   : "auto"};
    timing::BufferPair& buffers = task.path == Path::host ? *on_host_ : *on_device_;
    Communicator sync_job = start_job_of(group, options, nullptr);
    GroupTimer timer(sync_job, buffers, start_);
    const double queued_before_ns = queued_ns();
    const double begin_ns = timer.now_ns();
    const double time_ns = std::max(seconds(flags_.time) * 1e9 - begin_ns, 0.0) * share;
    timer.set_batch_ns(std::min(time_ns / kBatchesInASurvey, kLongestBatchNs));

    Survey survey{locations_.machine_of(task.members, sync_job)};
    if (task.path != Path::host) {
      timer.time_ns(sync_job, algorithms::catalogue().front(), size_of(kTrialType), 1e9);
      survey = survey_on_devices(survey.machine, sync_job, on_device_->gpu().description());
    }
    // All must time the same candidates, so all take rank 0's view of the links.
    const std::string view = sync_job.rank() == 0 ? format_surveys({&survey, 1}) : "";
    survey = parse_surveys(gather_texts(sync_job, view).front(), "rank 0's links").front();
    if (task.path == Path::limits && !survey.fused) return {};

    const auto start_job = [&](std::size_t chunk_bytes) {
      const Tuning tuning = with_chunk(survey.machine, chunk_bytes);
      return start_job_of(sync_job, options, &tuning);
    };
    if (task.path == Path::host) {
      survey.chunk_bytes =
          find_best_chunk(survey.machine, start_job, timer, begin_ns + kChunkShare * time_ns);
    }
    Communicator job = survey.chunk_bytes != 0 ? start_job(survey.chunk_bytes) : Communicator();
    survey.trials = time_algorithms(survey, job ? job : sync_job, timer, begin_ns + time_ns);

    double queued = (queued_ns() - queued_before_ns) / (timer.now_ns() - begin_ns);
    sync_job.all_reduce({&queued, 1}, {.op = ReduceOp::max});
    if (task.path == Path::host && survey.machine.ranks_per_core <= 1 &&
        queued > kMostQueuedShare) {
      report(
          format_text("Warning: {}: a rank waited for a core {:.0f}% of the time, which spoils "
                      "the figures. Tune on idle machines, or bind each rank to a core.",
                      survey.name(), 100 * queued));
    }
    return survey;
  }

  static std::string summary_of(const Survey& survey) {
    std::size_t largest = 0;
    std::size_t repetitions = SIZE_MAX;
    for (const Trial& trial : survey.trials) {
      largest = std::max(largest, trial.bytes);
      repetitions = std::min(repetitions, trial.candidates.front().samples_ns.size());
    }
    const std::size_t chunk =
        survey.chunk_bytes != 0 ? survey.chunk_bytes : survey.machine.link.chunk_bytes;
    return format_text(
        "{} trials up to {}, {} times or more{}", survey.trials.size(), format_bytes(largest),
        repetitions,
        survey.memory == MemoryKind::device ? "" : ", in chunks of " + format_bytes(chunk));
  }

  void report(const std::string& line) const {
    if (world_.rank() != 0) return;
    std::puts(line.c_str());
    std::fflush(stdout);
  }

  Instant start_ = Clock::now();
  Communicator& world_;
  const Flags& flags_;
  bootstrap::Settings settings_ = bootstrap::read_settings(Options{});
  RankLocations locations_;
  std::unique_ptr<timing::BufferPair> on_host_ = timing::make_host_buffers(kBufferBytes);
  std::optional<timing::DeviceBuffers> on_device_;
};

}  // namespace

std::vector<Survey> run_surveys(Communicator& world, const Flags& flags) {
  return Surveyor(world, flags).run();
}

}  // namespace collectives::tune
