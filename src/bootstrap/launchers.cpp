#include "bootstrap/launchers.hpp"

#include <climits>

#include "base/hash.hpp"
#include "bootstrap/launcher_services.hpp"
#include "bootstrap/rendezvous_address.hpp"

namespace collectives::bootstrap {
namespace {

// Below the ports that the kernel hands out, and below torchrun's defaults.
constexpr std::uint64_t kFirstDerivedPort = 20000;
constexpr std::uint64_t kDerivedPorts = 9000;

std::uint64_t derived_port(std::uint64_t number) {
  return kFirstDerivedPort + number % kDerivedPorts;
}

LaunchersRendezvous meet_at(const std::string& host, std::uint64_t port, std::string job_name) {
  const bool is_bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  const std::string address =
      "tcp://" + (is_bare_ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
  if (parse_rendezvous(address).empty()) return {};
  return {address, std::move(job_name)};
}

/// Of a Slurm host list: "rack[2-3]-n[07,09],gpu1" begins with rack2-n07.
std::string first_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() != '[') {
      host += list.front();
      list.remove_prefix(1);
      continue;
    }
    const std::size_t end = list.find(']');
    if (end == std::string_view::npos) return {};
    host += list.substr(1, list.find_first_of("-,]") - 1);
    list.remove_prefix(end + 1);
  }
  return host;
}

LaunchersRendezvous meet_beside_torch(const std::optional<std::string>& host,
                                      const std::optional<std::string>& torch_port,
                                      const std::optional<std::string>& run_id) {
  if (!host || !torch_port) return {};
  // Not the count of restarts, which each host keeps for itself.
  const std::string name = *torch_port + " " + run_id.value_or("");
  std::uint64_t number = mix(0, name) % kDerivedPorts;
  if (std::to_string(derived_port(number)) == *torch_port) ++number;
  return meet_at(*host, derived_port(number), "torchrun " + name);
}

/// Kubeflow tells the master's own pod that the master is localhost, and users tell torchrun's
/// first host the same. The other hosts must reach it all the same.
std::optional<std::string> find_master(const char* variable, const Environment& environment) {
  std::optional<std::string> host = environment(variable);
  const bool may_span_hosts = environment("KUBERNETES_SERVICE_HOST") ||
                              environment("GROUP_WORLD_SIZE").value_or("1") != "1" ||
                              environment("PET_NNODES").value_or("1") != "1";
  if (host && may_span_hosts &&
      RendezvousAddress{RendezvousAddress::Scheme::tcp, *host}.is_confined_to_host()) {
    host = kThisHost;
  }
  return host;
}

LaunchersRendezvous span_hosts_by_torchrun(const Environment& environment) {
  return meet_beside_torch(find_master("MASTER_ADDR", environment), environment("MASTER_PORT"),
                           environment("TORCHELASTIC_RUN_ID"));
}

LaunchersRendezvous span_hosts_by_kubeflow(const Environment& environment) {
  return meet_beside_torch(find_master("PET_MASTER_ADDR", environment),
                           environment("PET_MASTER_PORT"), environment("PET_RDZV_ID"));
}

LaunchersRendezvous span_hosts_by_pmix(const Environment& environment) {
  return {std::string(environment("PMIX_NAMESPACE") ? kThroughPmix : "")};
}

LaunchersRendezvous span_hosts_by_pmi(const Environment& environment) {
  return {std::string(environment("PMI_FD") ? kThroughPmi : "")};
}

LaunchersRendezvous span_hosts_by_srun(const Environment& environment) {
  const auto hosts = environment("SLURM_STEP_NODELIST");
  const auto job = environment("SLURM_JOB_ID");
  const auto step = environment("SLURM_STEP_ID");
  if (!hosts || !job || !step) return {};
  // The steps of a job take ports one after another, and so never the same.
  const std::uint64_t number =
      mix(0, *job) % kDerivedPorts + parse_integer(*step, 0, INT_MAX).value_or(0);
  return meet_at(first_host(*hosts), derived_port(number), "srun " + *job + "." + *step);
}

bool has_world_size(const Environment& environment) {
  return environment("WORLD_SIZE").has_value();
}

bool lacks_torchrun_agent(const Environment& environment) {
  return !environment("TORCHELASTIC_RUN_ID");
}

bool has_pmi_port(const Environment& environment) { return environment("PMI_PORT").has_value(); }

/// A batch script has SLURM_PROCID too, but no step.
bool is_in_slurm_step(const Environment& environment) {
  return environment("SLURM_PROCID") && environment("SLURM_STEP_ID") &&
         environment("SLURM_STEP_NUM_TASKS");
}

// srun serves PMI and PMIx too, but the first takes only one client, which must be left to MPI, and
// the second cannot publish. Another launcher may run in a step, which is then not the ranks' own.

bool has_pmi_of_its_own(const Environment& environment) {
  const auto size = environment("PMI_SIZE");
  if (!size) return false;
  return environment("MPI_LOCALNRANKS") || environment("FLUX_TASK_RANK") ||
         !is_in_slurm_step(environment) || size != environment("SLURM_STEP_NUM_TASKS");
}

bool has_pmix_of_its_own(const Environment& environment) {
  return !is_in_slurm_step(environment) ||
         !environment("PMIX_NAMESPACE").value_or("").starts_with("slurm.");
}

/// These variables are flags for a torchrun in each pod. Without that, a pod is one rank.
bool has_one_rank_per_pod(const Environment& environment) {
  return environment("PET_NPROC_PER_NODE").value_or("1") == "1" &&
         parse_integer(environment("PET_NNODES").value_or(""), 1, INT_MAX);
}

constexpr std::array kLaunchers{
    Launcher{.name = "torchrun",
             .rank = "RANK",
             .size = "WORLD_SIZE",
             .applies = has_world_size,
             .may_be_outside = lacks_torchrun_agent,
             .local_size = "LOCAL_WORLD_SIZE",
             .identity = {"MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"},
             .span_hosts = span_hosts_by_torchrun},
    Launcher{.name = "mpirun",
             .rank = "OMPI_COMM_WORLD_RANK",
             .size = "OMPI_COMM_WORLD_SIZE",
             .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
             .secret = "OMPI_MCA_orte_precondition_transports",
             .identity = {"PMIX_NAMESPACE", "PMIX_SERVER_URI2", "PMIX_SERVER_TMPDIR"},
             .span_hosts = span_hosts_by_pmix},
    Launcher{.name = "pmi",
             .rank = "PMI_RANK",
             .size = "PMI_SIZE",
             .applies = has_pmi_of_its_own,
             .local_size = "MPI_LOCALNRANKS",
             .identity = {kHydraProxy},
             .span_hosts = span_hosts_by_pmi},
    // Hydra would tell the size at that port, but from then on send MPI's replies to this library.
    Launcher{.name = "mpiexec -pmi-port",
             .rank = "PMI_ID",
             .applies = has_pmi_port,
             .local_size = "MPI_LOCALNRANKS",
             .identity = {"PMI_PORT"}},
    Launcher{.name = "pmix",
             .rank = "PMIX_RANK",
             .size = kPmixJobSize,
             .applies = has_pmix_of_its_own,
             .local_size = kPmixLocalSize,
             .identity = {"PMIX_NAMESPACE", "PMIX_SERVER_URI2", "PMIX_SERVER_TMPDIR"},
             .span_hosts = span_hosts_by_pmix},
    Launcher{.name = "flux", .rank = "FLUX_TASK_RANK", .size = "FLUX_JOB_SIZE"},
    Launcher{.name = "jsrun", .rank = "JSM_NAMESPACE_RANK", .size = "JSM_NAMESPACE_SIZE"},
    Launcher{.name = "mpirun_rsh", .rank = "MV2_COMM_WORLD_RANK", .size = "MV2_COMM_WORLD_SIZE"},
    Launcher{.name = "horovodrun", .rank = "HOROVOD_RANK", .size = "HOROVOD_SIZE"},
    Launcher{.name = "srun",
             .rank = "SLURM_PROCID",
             .size = "SLURM_STEP_NUM_TASKS",
             .applies = is_in_slurm_step,
             .may_be_outside = is_in_slurm_step,
             .host_count = "SLURM_STEP_NUM_NODES",
             .identity = {"SLURM_JOB_ID", "SLURM_STEP_ID"},
             .span_hosts = span_hosts_by_srun},
    // On a Cray, srun sets the variables of these two as well.
    Launcher{.name = "PALS",
             .rank = "PALS_RANKID",
             .local_size = "PALS_LOCAL_SIZE",
             .identity = {"PALS_APID"}},
    Launcher{.name = "aprun", .rank = "ALPS_APP_PE"},
    Launcher{.name = "Kubeflow",
             .rank = "PET_NODE_RANK",
             .size = "PET_NNODES",
             .applies = has_one_rank_per_pod,
             .span_hosts = span_hosts_by_kubeflow},
};

bool has_given_rank(const Launcher& launcher, const Environment& environment) {
  return environment(launcher.rank) &&
         (launcher.applies == nullptr || launcher.applies(environment));
}

struct RankHint {
  const char* variable;
  int most_if_alone = INT_MIN;  // A lone process may have a number up to this.
};

constexpr std::array kRankHints{
    RankHint{"WORLD_SIZE", 1},
    RankHint{"LOCAL_WORLD_SIZE", 1},
    RankHint{"LOCAL_RANK", 0},
    RankHint{"NODE_RANK", 0},
    RankHint{"TORCHELASTIC_RUN_ID"},
    RankHint{"OMPI_COMM_WORLD_SIZE", 1},
    RankHint{"PMI_SIZE", 1},
    RankHint{"PMI_RANK"},
    RankHint{"PMI_FD"},
    RankHint{"PMI_PORT"},
    RankHint{"PMIX_NAMESPACE"},
    RankHint{"PALS_APID"},
    RankHint{"SLURM_STEP_NUM_TASKS", 1},
    RankHint{"SLURM_PROCID", 0},
    RankHint{"PET_NNODES", 1},
    RankHint{"PET_NPROC_PER_NODE", 1},
    RankHint{"PET_NODE_RANK", 0},
    RankHint{"AWS_BATCH_JOB_NUM_NODES", 1},
    RankHint{"SKYPILOT_NUM_NODES", 1},
};

}  // namespace

LaunchersRendezvous Launcher::rendezvous(int given_size, const Environment& environment) const {
  const auto get = [&](const char* variable) {
    return variable != nullptr ? environment(variable) : std::nullopt;
  };
  const auto here = get(local_size);
  if (here ? here == get(size).value_or(std::to_string(given_size)) : get(host_count) == "1") {
    std::string job;
    for (const char* variable : identity) {
      if (const auto value = get(variable)) job += *value + '\n';
    }
    // No guess takes the place of a name: two jobs with the same one would mix.
    if (!job.empty()) return {"local://launch-" + std::to_string(mix(mix(0, name), job))};
  }
  return span_hosts != nullptr ? span_hosts(environment) : LaunchersRendezvous{};
}

std::uint16_t port_beside(std::uint16_t port, std::string_view use) {
  const std::uint64_t number = mix(port, use) % kDerivedPorts;
  return static_cast<std::uint16_t>(
      derived_port(derived_port(number) == port ? number + 1 : number));
}

std::optional<Launcher> detect_launcher(const Environment& environment) {
  for (const Launcher& launcher : kLaunchers) {
    if (has_given_rank(launcher, environment)) return launcher;
  }
  return {};
}

const char* find_larger_launch(const Environment& environment) {
  for (const Launcher& launcher : kLaunchers) {
    if (!has_given_rank(launcher, environment)) continue;
    for (const auto& [variable, most_if_alone] :
         {RankHint{launcher.rank, 0}, RankHint{launcher.size, 1},
          RankHint{launcher.local_size, 1}}) {
      const auto value = variable != nullptr ? environment(variable) : std::nullopt;
      if (value && parse_integer(trimmed(*value), most_if_alone + 1, INT_MAX)) return variable;
    }
  }
  return nullptr;
}

const char* find_launcher_mark(const Environment& environment) {
  for (const auto& [variable, most_if_alone] : kRankHints) {
    const auto value = environment(variable);
    if (value && !parse_integer(trimmed(*value), INT_MIN, most_if_alone)) return variable;
  }
  return nullptr;
}

}  // namespace collectives::bootstrap
