#pragma once

#include <future>

#include "base/clock.hpp"
#include "net/sockets.hpp"

namespace collectives::bootstrap {

/// The addresses behind a host's name, which may resolve late and may change, as a pod's does when
/// it is restarted. One thread at a time uses it.
class NameLookup {
 public:
  NameLookup(std::string name, std::uint16_t port) : name_(std::move(name)), port_(port) {}

  /// The latest answer that was not empty. Only the first call waits for as long as the name
  /// service takes. Later ones ask again, ever more rarely, on a thread that no one waits for.
  const std::vector<net::Endpoint>& endpoints();

 private:
  void ask_again();

  std::string name_;
  std::uint16_t port_;
  std::vector<net::Endpoint> endpoints_;
  std::optional<Instant> first_asked_;
  Instant next_due_{};
  std::future<std::vector<net::Endpoint>> answer_;  // Valid while a question is open.
};

}  // namespace collectives::bootstrap
