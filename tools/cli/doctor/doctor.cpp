#include "doctor.hpp"

#include <collectives/transport.hpp>

#include <fmt/format.h>

#include "gpu_check.hpp"
#include "gpus/gpus.hpp"
#include "host_checks.hpp"
#include "link_check.hpp"
#include "reduce/kernels.hpp"
#include "settings_check.hpp"

namespace collectives::cli {
namespace {

void print_entry(std::string_view label, const std::vector<std::string>& lines) {
  if (lines.empty()) fmt::print("{:<18}none\n", label);
  for (const std::string& line : lines) fmt::print("{:<18}{}\n", std::exchange(label, ""), line);
}

std::vector<std::string> describe_transports(const std::vector<TransportStatus>& transports) {
  std::vector<std::string> lines;
  lines.reserve(transports.size());
  for (const TransportStatus& status : transports) {
    lines.push_back(status.traits ? fmt::format("{}: available", status.name)
                                  : fmt::format("{}: unavailable: {}", status.name, status.reason));
    if (status.traits && !status.reason.empty())
      lines.back() += ", but auto leaves it out: " + status.reason;
  }
  return lines;
}

}  // namespace

int doctor(const DoctorRequest& request) {
  print_entry("version", {std::string(version())});
  print_entry("host", {describe_system()});
  print_entry("cores", {describe_cpus()});
  print_entry("reductions", {std::string(to_string(reduce::available_instruction_sets().front()))});
  print_entry("open files", {describe_open_file_limit()});
  print_entry("process_vm_readv", {describe_single_copy()});

  const std::vector<TransportStatus> transports = probe_transports();
  print_entry("transports", describe_transports(transports));
  const GpuCheck gpus = check_gpus();
  print_entry("cuda", gpus.cuda);
  print_entry(kSharingTransport, {gpus.sharing});
  print_entry("interfaces", describe_interfaces());

  const SettingsCheck settings = check_settings(transports);
  print_entry("launcher", {settings.launcher});
  print_entry("settings", settings.variables);
  std::vector<std::string> problems = settings.problems;
  if (settings.across_hosts && problems.empty() && !request.local) {
    std::fflush(stdout);
    LinkCheck links = check_links(*settings.across_hosts, request.timeout);
    print_entry("links", {links.summary});
    problems = std::move(links.problems);
  }
  print_entry("problems", problems);
  return problems.empty() ? 0 : 1;
}

}  // namespace collectives::cli
