#pragma once

#include <collectives/transport.hpp>

#include "base/log.hpp"
#include "bootstrap/settings.hpp"

namespace collectives::runtime {

struct NamedTransport {
  std::string name;
  std::unique_ptr<Transport> transport;
  std::string address;

  /// `name`, or that of the transport to which it has fallen back. It is null-terminated.
  [[nodiscard]] std::string_view name_towards(MemberId member) const;

  /// What its destructor does for peers, in a process that exits without it.
  void finish() const;
};

/// Loads collectives/NAME.so when it is first called; see find_in_module(). The module exports
/// `extern "C" Transport* collectives_make_transport()`, whose caller owns the result.
TransportFactory factory_in_module(std::string name, std::string needs);

/// Starts the transports that the settings name, or those that `auto` stands for here. Throws
/// `invalid_argument` for an unknown name, and `unsupported` if none is available. `log` must
/// outlive them.
std::vector<NamedTransport> start_transports(const bootstrap::Settings& settings,
                                             OnFailure on_failure, const Log& log);

}  // namespace collectives::runtime
