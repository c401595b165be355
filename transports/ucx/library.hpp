// UCX, set up to be a guest in someone else's program.
#pragma once

#include <ucp/api/ucp.h>
#include <ucx_module.hpp>

#include <csignal>
#include <map>
#include <mutex>

namespace collectives::ucx {

/// Within a host, UCX lends a message of up to this size from the shared memory that it was sent
/// to.
inline constexpr std::size_t kSegmentPayloadBytes = std::size_t{32} << 10;

class Library {
 public:
  /// Throws `unsupported` if UCX finds nothing to work with.
  explicit Library(const Setup& setup);

  /// For a channel of that many members. Safe from any thread.
  ucp_context_h context_for(std::size_t members);

  /// Whether UCX may send through shared memory within a host.
  [[nodiscard]] bool has_shared_memory() const { return has_shared_memory_; }

  /// Whether a peer on this host may read this process by address, which no closing stops.
  [[nodiscard]] bool has_cross_memory() const { return has_cross_memory_; }

  /// Equal in processes under one kernel. 0 if it is not known.
  [[nodiscard]] std::uint64_t kernel() const { return kernel_; }

 private:
  struct Deleter {
    void operator()(ucp_config_t* config) const;
    void operator()(ucp_context_h context) const;
  };

  std::unique_ptr<ucp_config_t, Deleter> config_;
  bool has_shared_memory_ = false;
  bool has_cross_memory_ = false;
  std::uint64_t kernel_ = 0;
  std::mutex mutex_;
  std::map<std::size_t, std::unique_ptr<ucp_context, Deleter>> contexts_;  // By their estimate.
};

/// Threads that start meanwhile, UCX's too, inherit the mask and so take no signal of the program.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

}  // namespace collectives::ucx
