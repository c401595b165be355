#include "explanation.hpp"

#include <fmt/format.h>

#include <numeric>

#include "algorithms/tuned.hpp"
#include "algorithms/tuning_file.hpp"
#include "base/host.hpp"
#include "bootstrap/environment.hpp"
#include "device/selection/selection.hpp"
#include "device_costs.hpp"
#include "gpus/gpus.hpp"
#include "notation/notation.hpp"
#include "schedule/step_text.hpp"

namespace collectives::cli {
namespace {

void check_ranks(const ExplainRequest& request) {
  if (request.memory == MemoryKind::device && request.size > kLargestExplainedOnDevices)
    throw UsageError(fmt::format("-n is at most {}.", kLargestExplainedOnDevices));
  if (request.memory == MemoryKind::host && request.size > kLargestExplainedSize) {
    throw UsageError(fmt::format("-n is at most {}, because every rank's schedule is built.",
                                 kLargestExplainedSize));
  }
  for (const int rank : {request.root, request.rank.value_or(0)}) {
    if (rank < 0 || rank >= request.size) {
      throw UsageError(fmt::format("rank {} is not in a group of {}.", rank, request.size));
    }
  }
}

TransportStatus find_transport(const std::string& name) {
  std::vector<std::string> names;
  for (const TransportStatus& status : probe_transports()) {
    if (status.traits && (name.empty() || name == "auto" || name == status.name)) return status;
    if (name == status.name) {
      throw UsageError(fmt::format("{} is unavailable here: {}", name, status.reason));
    }
    names.push_back(status.name);
  }
  throw UsageError(
      fmt::format("there is no transport '{}'. Choose from {}.", name, fmt::join(names, ", ")));
}

/// The ranks on each host.
std::vector<int> host_sizes_of(const ExplainRequest& request) {
  if (request.hosts.size() > 1) {
    const int total = std::reduce(request.hosts.begin(), request.hosts.end());
    if (total == request.size) return request.hosts;
    throw UsageError(fmt::format("--hosts {} holds {} ranks, but -n is {}.",
                                 fmt::join(request.hosts, ","), total, request.size));
  }
  const int count = request.hosts.empty() ? 1 : request.hosts.front();
  if (count > request.size) {
    throw UsageError(fmt::format("{} ranks cannot fill {} hosts.", request.size, count));
  }
  std::vector<int> host_sizes(count);
  for (int host = 0; host < count; ++host) {
    host_sizes[host] = static_cast<int>(block_of(request.size, count, host).count);
  }
  return host_sizes;
}

/// Ranks fill one host after another.
schedule::Hosts fill_hosts(const std::vector<int>& host_sizes) {
  std::vector<int> labels;
  for (int host = 0; host < std::ssize(host_sizes); ++host)
    labels.insert(labels.end(), host_sizes[host], host);
  return schedule::Hosts::from_labels(labels);
}

TransportStatus find_transport_between_hosts(const std::string& name) {
  if (name == "shm")
    throw UsageError(
        "shm cannot join hosts. With --hosts, --transport names the links between them.");
  return find_transport(name.empty() || name == "auto" ? "tcp" : name);
}

schedule::MachineModel machine_for(const ExplainRequest& request, const schedule::Hosts& hosts,
                                   const TransportStatus& transport, const TransportStatus& local) {
  const LinkTraits& link = *transport.traits;
  const LinkTraits& local_link = *local.traits;
  const double crowding = hosts.most() / usable_cores();
  schedule::MachineModel machine{
      .size = request.size,
      .link = link,
      .ranks_per_core = request.ranks_per_core.value_or(std::max(crowding, 1.0)),
      .hosts = hosts,
      .transport = transport.name};
  if (hosts.count() == 1 && link.local_chunk_bytes != 0)
    machine.link.chunk_bytes = link.local_chunk_bytes;
  if (hosts.count() > 1 && hosts.most() > 1) {
    machine.local_link = local_link;
    machine.local_transport = local.name;
    machine.link.window_bytes = std::min(link.window_bytes, local_link.window_bytes);
    machine.link.chunk_bytes = std::min(link.chunk_bytes, machine.link.window_bytes);
  }
  return machine;
}

/// Empty without COLLECTIVES_TUNING.
Tuning tuning_of_environment() {
  const std::string path(
      bootstrap::trimmed(bootstrap::process_environment("COLLECTIVES_TUNING").value_or("")));
  return path.empty() ? Tuning() : algorithms::read_tuning(path);
}

std::size_t count_of(const ExplainRequest& request) {
  const Collective collective = request.collective;
  if (collective == Collective::barrier) return 0;

  const bool equal_blocks = collective == Collective::gather || collective == Collective::scatter ||
                            collective == Collective::all_to_all;
  const std::size_t unit = size_of(request.type) * (equal_blocks ? request.size : 1);
  if (request.bytes % unit != 0) {
    throw UsageError(fmt::format("--bytes must be a multiple of {} for {} of {} among {} ranks.",
                                 unit, to_string(collective), to_string(request.type),
                                 request.size));
  }
  return request.bytes / size_of(request.type);
}

/// Shape::count, which is 0 for all_to_all_v because its ranks share no count.
std::size_t shared_count(Collective collective, std::size_t count) {
  return collective == Collective::all_to_all_v ? 0 : count;
}

schedule::Schedule build_one(const algorithms::Algorithm& algorithm, const ExplainRequest& request,
                             const schedule::Hosts& hosts, std::size_t count, int rank) {
  const Collective collective = request.collective;
  schedule::Shape shape{.collective = collective,
                        .rank = rank,
                        .size = request.size,
                        .root = request.root,
                        .count = shared_count(collective, count),
                        .in_place = collective == Collective::broadcast,
                        .widens = reduces(collective) && is_narrow(request.type),
                        .hosts = hosts};

  const engine::PairCounts counts = even_counts(count, request.size, rank);
  if (collective == Collective::all_to_all_v) {
    shape.send_counts = counts.send;
    shape.receive_counts = counts.receive;
  }
  return algorithms::build_schedule(algorithm, shape);
}

/// Fills in the last candidate's counts, and the explanation's own if it describes that one.
void count_candidate(const algorithms::Algorithm& algorithm, const schedule::Hosts& hosts,
                     Explanation& result) {
  std::vector<schedule::Schedule> schedules;
  schedules.reserve(hosts.size());
  for (int rank = 0; rank < hosts.size(); ++rank)
    schedules.push_back(build_one(algorithm, result.request, hosts, result.count, rank));
  schedule::Traffic traffic = schedule::count_traffic(schedules, result.request.type);
  Candidate& candidate = result.candidates.back();
  candidate.rounds = schedule::count_rounds(schedules);
  for (const std::vector<std::uint64_t>& row : traffic.bytes) {
    const std::uint64_t sent = std::accumulate(row.begin(), row.end(), std::uint64_t{0});
    candidate.total_bytes += sent;
    candidate.most_bytes_sent = std::max(candidate.most_bytes_sent, sent);
  }
  std::vector<std::uint64_t> leaving = schedule::bytes_leaving(traffic, hosts);
  candidate.most_bytes_leaving = std::ranges::max(leaving);

  if (algorithm.name != result.request.algorithm) return;
  result.traffic = std::move(traffic);
  result.bytes_leaving = std::move(leaving);
}

}  // namespace

Explanation explain(ExplainRequest request) {
  check_ranks(request);
  request.hosts = host_sizes_of(request);
  const schedule::Hosts hosts = fill_hosts(request.hosts);
  const std::size_t count = count_of(request);
  const std::size_t shared = shared_count(request.collective, count);
  const bool several = hosts.count() > 1;
  const TransportStatus local = find_transport(several ? "" : request.transport);
  const TransportStatus transport =
      several ? find_transport_between_hosts(request.transport) : local;
  const Tuning tuning = tuning_of_environment();
  schedule::MachineModel machine =
      algorithms::tuned(machine_for(request, hosts, transport, local), tuning);

  const device::Geometry geometry(device::GpuGroup::on(hosts));
  std::optional<device::Selector> on_devices;
  if (request.memory == MemoryKind::device)
    machine = on_devices.emplace(machine, geometry, &tuning).machine();
  algorithms::Selector selector(machine);
  const algorithms::Algorithm& selected =
      on_devices ? on_devices->select(request.collective, shared, request.type, false)
                 : selector.select(request.collective, shared, request.type, false);
  const algorithms::Algorithm& shown =
      request.algorithm.empty() ? selected
                                : algorithms::find_algorithm(request.collective, request.algorithm);
  request.bytes = count * size_of(request.type);
  request.algorithm = shown.name;
  request.transport = machine.transport;
  request.ranks_per_core = machine.ranks_per_core;
  Explanation result{.request = request,
                     .local_transport = on_devices ? std::string(kSharingTransport) : local.name,
                     .count = count,
                     .selected = selected.name,
                     .chunking = algorithms::choose_chunking(shown, machine, shared, request.type)};
  if (on_devices) {
    result.device = count_device_costs(shown, request, geometry, count);
    result.device->goes_by_limits = on_devices->goes_by_limits();
    const device::Chunking chunking =
        device::choose_chunking(shown, geometry, shared, request.type);
    result.chunking = {chunking.elements, result.device->thread_blocks};
  }

  for (const algorithms::Algorithm& algorithm : algorithms::algorithms_for(request.collective)) {
    const bool is_candidate =
        selector.considers(algorithm) &&
        (!on_devices || device::fits_windows(algorithm, geometry, request.type));
    if (!is_candidate && &algorithm != &shown) continue;
    const double ns = on_devices ? on_devices->estimate_ns(algorithm, shared, request.type)
                                 : selector.estimate_ns(algorithm, shared, request.type);
    result.candidates.push_back({algorithm.name, ns / 1e3, algorithm.rounds(hosts)});
    if (result.has_traffic()) count_candidate(algorithm, hosts, result);
    if (&algorithm == &shown) result.rounds = result.candidates.back().rounds;
  }
  if (request.rank) {
    const schedule::Schedule own = build_one(shown, request, hosts, count, *request.rank);
    for (const schedule::Step& step : own.steps) result.steps.push_back(to_string(step));
  }
  return result;
}

}  // namespace collectives::cli
