// What the library asks of the `ucx` module, beyond what it asks of every transport.
#pragma once

#include <collectives/options.hpp>
#include <collectives/transport.hpp>

namespace collectives::ucx {

struct Setup {
  /// The only interface that UCX's own TCP may use, unless UCX_NET_DEVICES is set. Empty: any.
  std::string network_interface{};

  /// Leaves out UCX's shared memory and TCP, and fails to start where RDMA can't work.
  bool rdma_only = false;

  /// Carries each link's messages until the link has passed a trial over UCX. Without one there is
  /// no trial, and a link that UCX can't make is broken. Both ends must do alike.
  std::shared_ptr<Transport> fallback{};

  /// Is told how trials have ended.
  std::function<void(LogLevel, std::string_view)> log{};
};

class ModuleTransport : public Transport {
 public:
  /// Whether the last trial with that member has failed.
  [[nodiscard]] virtual bool falls_back_with(MemberId member) const = 0;

  /// Waits, as the destructor does, until peers have what closed channels had sent. No channel may
  /// be used afterwards.
  virtual void finish() = 0;
};

/// The type of the module's `collectives_make_ucx_transport`. The caller owns the result.
using MakeTransport = ModuleTransport* (*)(const Setup&);

}  // namespace collectives::ucx
