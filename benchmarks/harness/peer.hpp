// The interface of a module for `--against`.
//
// Another library is a *peer*. It lives in a module that is loaded only on request, so that the
// benchmark starts where that library is missing. A module reports errors by throwing
// std::exception. Users keep modules that they have built, so the layout of PeerLibrary, Backend,
// CallSpec and Devices must not change.
#pragma once

#include <collectives/communicator.hpp>

#include <memory>
#include <string>
#include <vector>

#include "devices.hpp"
#include "operation.hpp"
#include "timing/backend.hpp"

namespace collectives::bench {

using timing::Backend;

/// A collective call. The other ranks get an empty communicator.
inline Communicator split_off_first(Communicator& world, int size) {
  return world.split(world.rank() < size ? 0 : -1, world.rank());
}

class PeerLibrary {
 public:
  /// It must not wait for other ranks: this one may be leaving because of an error.
  virtual ~PeerLibrary() = default;

  /// One word, for headings.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string version() const = 0;

  /// The variables that tune it, as NAME=value.
  [[nodiscard]] virtual std::vector<std::string> settings() const { return {}; }

  /// Why the library can't make this call; empty if it can.
  [[nodiscard]] virtual std::string refusal(const CallSpec& call) const = 0;

  /// Called by every rank of the job. The first `size` get a backend, and the others null.
  virtual std::unique_ptr<Backend> first_ranks(int size) = 0;

  /// Called by every rank after a complete run, once the backends are gone.
  virtual void finish() = 0;
};

}  // namespace collectives::bench

/// What a module defines. Every rank calls it, and owns the result. `devices` is null for a run on
/// host memory.
extern "C" [[gnu::visibility("default")]] collectives::bench::PeerLibrary* collectives_bench_peer(
    collectives::Communicator& world, const collectives::bench::Devices* devices);
