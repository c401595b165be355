// Whether `auto` would move the links between a launch's hosts to RDMA.
#pragma once

#include "doctor_group.hpp"

namespace collectives::cli {

struct RdmaCheck {
  std::string summary{};  ///< Empty if no host can use RDMA.
  std::vector<std::string> problems{};
};

/// Every host of the group calls it, and gets the same result. It runs a job of one rank on each,
/// whose TCP must work.
RdmaCheck check_rdma(DoctorGroup& group, const bootstrap::Settings& settings);

}  // namespace collectives::cli
