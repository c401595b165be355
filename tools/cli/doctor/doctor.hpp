// `collectives doctor`: what this host offers, what the environment asks of the library, and
// whether the hosts of a launch can reach each other.
#pragma once

#include <chrono>

namespace collectives::cli {

struct DoctorRequest {
  bool local = false;
  std::chrono::milliseconds timeout{};
};

/// Prints the report. Returns 1 if it has found a problem, and otherwise 0.
int doctor(const DoctorRequest& request);

}  // namespace collectives::cli
