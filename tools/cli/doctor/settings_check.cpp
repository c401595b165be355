#include "settings_check.hpp"

#include <fmt/format.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>

#include "algorithms/tuning_file.hpp"
#include "bootstrap/launchers.hpp"
#include "bootstrap/rendezvous_address.hpp"
#include "control/state/launcher_messages.hpp"
#include "gpus/gpus.hpp"

namespace collectives::cli {
namespace {

/// Goes through each variable by itself, since the library stops at the first that is wrong.
bootstrap::Settings check_variables(SettingsCheck& check) {
  bootstrap::Settings settings;
  for (const bootstrap::Variable& variable : bootstrap::variables()) {
    const std::string value(
        bootstrap::trimmed(bootstrap::process_environment(variable.name).value_or("")));
    if (value.empty()) continue;
    const std::string shown = variable.is_secret ? "(hidden)" : value;
    check.variables.push_back(fmt::format("{}={}", variable.name, shown));
    if (const char* expected = variable.store(value, settings)) {
      check.problems.push_back(
          fmt::format("{} is \"{}\", but must be {}.", variable.name, shown, expected));
    }
  }
  return settings;
}

/// Their values are left out: one may be the secret under a misspelt name.
void list_unknown_variables(SettingsCheck& check) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const std::string_view name = text.substr(0, text.find('='));
    if (name.starts_with("COLLECTIVES_") && name != control::launcher::kSocketVariable &&
        name != "COLLECTIVES_MPI_TAKE" &&  // The MPI layer reads it, and the library does not.
        std::ranges::count(bootstrap::variables(), name, &bootstrap::Variable::name) == 0) {
      check.variables.push_back(fmt::format("{} is set, but is no setting of this version", name));
    }
  }
}

void check_transports(const bootstrap::Settings& settings,
                      const std::vector<TransportStatus>& transports, SettingsCheck& check) {
  std::vector<std::string> names = settings.transports;
  std::erase(names, kSharingTransport);
  for (const std::string& name : names) {
    if (std::ranges::count(transports, name, &TransportStatus::name) == 0) {
      check.problems.push_back(fmt::format(
          "COLLECTIVES_TRANSPORT names \"{}\", which works only if the program registers it.",
          name));
    }
  }
  const auto usable = [&](const TransportStatus& status) {
    return status.traits && (names.empty() || std::ranges::count(names, status.name) > 0);
  };
  if (std::ranges::none_of(transports, usable)) {
    check.problems.emplace_back("No transport that the settings allow is available.");
  }
}

void check_interface(const std::string& name, SettingsCheck& check) {
  if (!name.empty() && if_nametoindex(name.c_str()) == 0) {
    check.problems.push_back(
        fmt::format("COLLECTIVES_INTERFACE is \"{}\", but this host has no such interface.", name));
  }
}

/// One that matches nothing is a problem only for a job on several hosts, whose start-up says so.
std::string describe_filter(const bootstrap::InterfaceFilter& filter) {
  try {
    return fmt::format("{}: {} between hosts", filter.text(),
                       filter.choose(net::interface_addresses()));
  } catch (const Error&) {
    return filter.text() + ": no interface of this host";
  }
}

bool may_span_hosts(const bootstrap::Settings& settings) {
  if (settings.size == 1 || settings.join) return false;
  return bootstrap::is_announced(settings.rendezvous) ||
         !bootstrap::parse_rendezvous(settings.rendezvous).front().is_confined_to_host();
}

void check_tuning(const std::string& path, SettingsCheck& check) {
  try {
    if (!path.empty()) algorithms::read_tuning(path);
  } catch (const Error& error) {
    check.problems.emplace_back(error.what());
  }
}

std::string name_launcher() {
  if (bootstrap::process_environment("COLLECTIVES_SIZE"))
    return "collectives run, or the variables by hand";
  if (const auto launcher = bootstrap::detect_launcher(bootstrap::process_environment))
    return launcher->name;
  return bootstrap::find_launcher_mark(bootstrap::process_environment) != nullptr ? "unknown"
                                                                                  : "none";
}

}  // namespace

SettingsCheck check_settings(const std::vector<TransportStatus>& transports) {
  SettingsCheck check{.launcher = name_launcher()};
  const bootstrap::Settings each_alone = check_variables(check);
  list_unknown_variables(check);

  if (check.problems.empty()) {
    try {
      const bootstrap::Settings settings = bootstrap::read_settings(Options{});
      check.launcher += settings.join
                            ? ": a newcomer"
                            : fmt::format(": rank {} of {}", settings.rank, settings.size);
      if (settings.size > 1 || settings.join)
        check.launcher += ", meeting at " + settings.rendezvous;
      if (settings.interface_filter)
        check.variables.push_back(describe_filter(*settings.interface_filter));
      if (may_span_hosts(settings)) {
        bootstrap::choose_interface(settings, false);
        check.across_hosts = settings;
      }
    } catch (const Error& error) {
      check.problems.emplace_back(error.what());
    }
  }
  check_transports(each_alone, transports, check);
  check_interface(each_alone.network_interface, check);
  check_tuning(each_alone.tuning_file, check);
  return check;
}

}  // namespace collectives::cli
