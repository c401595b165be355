// The links between the hosts of a launch in which every rank is a doctor, as text.
#pragma once

#include "base/clock.hpp"
#include "bootstrap/settings.hpp"

namespace collectives::cli {

struct LinkCheck {
  std::string summary;
  std::vector<std::string> problems{};
};

/// The lowest rank that has come gets the findings of all. Any other has a problem only if it
/// cannot take part.
LinkCheck check_links(bootstrap::Settings settings, Milliseconds timeout);

}  // namespace collectives::cli
