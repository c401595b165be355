// The settings of a job: from options, the environment, and the launcher that started the process.
#pragma once

#include <collectives/options.hpp>

#include <span>
#include <string>
#include <vector>

#include "base/encryption.hpp"
#include "base/fusing.hpp"
#include "bootstrap/environment.hpp"
#include "bootstrap/interface_filter.hpp"
#include "bootstrap/launcher_services.hpp"
#include "control/state/roster.hpp"

namespace collectives::bootstrap {

struct Settings {
  int rank = 0;
  int size = 1;
  std::string rendezvous{};
  std::string secret{};                   ///< Empty: a key file is to be used.
  std::string key_file{};                 ///< The user's, if the secret has come from there.
  std::vector<std::string> transports{};  ///< In order of preference. Empty: auto.
  std::string network_interface{};
  std::optional<InterfaceFilter> interface_filter{};  ///< Only without a `network_interface`.
  LogLevel log_level = LogLevel::off;
  std::string launcher{};              ///< The one whose variables were used, if any.
  std::string job_name{};              ///< See launchers.hpp. Added to a key file's secret.
  std::optional<Contact> announced{};  ///< See announcement.hpp.
  std::string launcher_socket{};       ///< See launcher_messages.hpp.
  bool join = false;                   ///< A newcomer, whose rank and size mean nothing.
  Encryption encryption = Encryption::automatic;
  Fusing fusing = Fusing::automatic;
  std::optional<std::int64_t> mpi_comm{};  ///< Of from_mpi(), as its Fortran handle.
  std::string tuning_file{};
  std::shared_ptr<const Tuning> tuning{};  ///< What that file held, once the job has read it.
  std::string trace_directory{};
  int trace_mib = 256;
  std::string metrics_directory{};
};

/// The only interface to listen on, or nothing. Other libraries' variables have no say in a job
/// that is confined to `one_host`.
std::string choose_interface(const Settings& settings, bool one_host);

/// One environment variable, and the option that overrides it.
struct Variable {
  const char* name;
  const char* option;
  bool is_secret;
  std::optional<std::string> (*from_options)(const Options& options);

  /// Returns what a good value looks like if `text` is none, and otherwise null.
  const char* (*store)(const std::string& text, Settings& settings);
};

std::span<const Variable> variables();

/// Throws `invalid_argument` for a bad value, naming it and where it came from, and `bootstrap` if
/// the ranks would have nowhere to meet, or a launcher has left their number open.
Settings read_settings(const Options& options,
                       const Environment& environment = environment_with_launcher);

/// The same for ranks that are told how to meet. Communicator::create gives no environment.
Settings read_settings(const Options& options, const CreateOptions& how,
                       const Environment& environment = no_environment);

}  // namespace collectives::bootstrap
