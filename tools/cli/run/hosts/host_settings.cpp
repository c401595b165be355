#include "host_settings.hpp"

#include <fmt/format.h>

#include "bootstrap/announcement.hpp"
#include "bootstrap/key_file.hpp"
#include "bootstrap/launchers.hpp"
#include "notation/notation.hpp"

namespace collectives::cli::hosts {
namespace {

/// Of schedulers that number their hosts, and start no ranks.
constexpr std::array kIndexVariables{"JOB_COMPLETION_INDEX", "PET_NODE_RANK", "NODE_RANK"};

/// What the cluster's launcher would tell a rank, if it has started one process on each host.
std::optional<bootstrap::Settings> read_launchers_settings(int hosts) {
  const bootstrap::Environment environment = bootstrap::environment_with_launcher;
  if (!environment("COLLECTIVES_RANK") && !bootstrap::detect_launcher(environment)) return {};
  bootstrap::Settings settings = bootstrap::read_settings({.join = false}, environment);
  if (settings.size == hosts) return settings;
  throw UsageError(fmt::format(
      "--hosts is {}, but {} has started {}. Have it start one on each host, as by `srun "
      "--ntasks-per-node=1` or `mpirun --map-by ppr:1:node`, or give --host-index.",
      hosts, settings.launcher.empty() ? "the launcher" : settings.launcher,
      settings.size == 1 ? "1 process" : fmt::format("{} processes", settings.size)));
}

std::optional<int> read_index(int hosts) {
  for (const char* name : kIndexVariables) {
    const std::optional<std::string> text = bootstrap::process_environment(name);
    if (!text) continue;
    if (const auto index = bootstrap::parse_integer(bootstrap::trimmed(*text), 0, hosts - 1))
      return index;
    throw UsageError(fmt::format("{} is \"{}\", but with --hosts {} it must be from 0 to {}.", name,
                                 *text, hosts, hosts - 1));
  }
  return {};
}

bootstrap::Settings read_own_settings(const RunOptions& options) {
  const std::optional<int> index =
      options.host_index ? options.host_index : read_index(options.hosts);
  if (!index) {
    throw UsageError(fmt::format(
        "--hosts {0} needs to know which host this is. Start it with srun, mpirun or as an Indexed "
        "Job, or give each host its own --host-index from 0 to {1}.",
        options.hosts, options.hosts - 1));
  }
  // A launcher's rendezvous is for its own processes, which need not be the other hosts.
  if (!bootstrap::process_environment("COLLECTIVES_RENDEZVOUS")) {
    throw UsageError(
        "the launchers have nowhere to meet. Set COLLECTIVES_RENDEZVOUS to tcp://host:port on one "
        "of the job's hosts, or to file:///a/directory that all of them share.");
  }
  return bootstrap::read_settings({.rank = index, .size = options.hosts, .join = false},
                                  bootstrap::process_environment);
}

}  // namespace

bootstrap::Settings read_host_settings(const RunOptions& options) {
  std::optional<bootstrap::Settings> given;
  if (!options.host_index) given = read_launchers_settings(options.hosts);
  bootstrap::Settings settings = given ? *std::move(given) : read_own_settings(options);
  bootstrap::await_announcement(settings, options.timeout);
  if (settings.secret.empty()) bootstrap::use_users_key_file(settings);
  return settings;
}

std::vector<std::string> common_flags(const RunOptions& options) {
  std::vector<std::string> faults;
  faults.reserve(options.plan.faults.size());
  for (const Fault& fault : options.plan.faults) faults.push_back("--fault " + fault.text);
  const char* policy = options.elastic ? "--elastic" : "no --elastic or --respawn";
  return {fmt::format("--hosts {}", options.hosts),
          fmt::format("-n {}", options.local_size),
          fmt::format("--spares {}", options.spares),
          options.respawn ? "--respawn" : policy,
          faults.empty() ? "no --fault" : fmt::format("{}", fmt::join(faults, " ")),
          fmt::format("--seed {}", options.plan.seed)};
}

}  // namespace collectives::cli::hosts
