// Tries one direction of one TCP connection, with a stream of known bytes.
#pragma once

#include <collectives/descriptor.hpp>

#include <string>
#include <tuple>

#include "base/clock.hpp"

namespace collectives::cli {

/// No end of a probe waits for longer.
inline constexpr Milliseconds kLongestProbe{5000};

struct LinkResult {
  double bytes_per_second = 0;
  std::string fault{};  ///< Why the link is broken. Empty if it works.

  static auto fields(auto& self) { return std::tie(self.bytes_per_second, self.fault); }
};

/// Sends until the receiver has closed its end.
void send_probe(Descriptor socket);

LinkResult receive_probe(Descriptor socket);

}  // namespace collectives::cli
