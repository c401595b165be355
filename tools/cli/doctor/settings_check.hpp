// The environment, as Communicator::from_environment would read it.
#pragma once

#include <collectives/transport.hpp>

#include <string>
#include <vector>

#include "bootstrap/settings.hpp"

namespace collectives::cli {

/// None of its texts holds the secret.
struct SettingsCheck {
  std::string launcher;
  std::vector<std::string> variables;
  std::vector<std::string> problems;  ///< What would keep a job from starting.

  /// Only for a founder of a job that may have ranks on other hosts.
  std::optional<bootstrap::Settings> across_hosts;
};

SettingsCheck check_settings(const std::vector<TransportStatus>& transports);

}  // namespace collectives::cli
