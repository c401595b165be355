#pragma once

#include <collectives/communicator.hpp>

#include <map>

namespace collectives::testing {

using CallCounts = std::map<std::string, std::uint64_t>;

template <typename Body>
CallCounts collectives_in(const Communicator& comm, Body body) {
  Counters before = comm.counters();
  body();
  CallCounts made;
  for (const auto& [name, operation] : comm.counters().operations) {
    const std::uint64_t calls = operation.calls - before.operations[name].calls;
    if (calls != 0) made[name] = calls;
  }
  return made;
}

}  // namespace collectives::testing
