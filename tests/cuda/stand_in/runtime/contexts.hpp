// The devices, each of which has only its primary context, and each thread's stack of those.
#pragma once

#include <map>
#include <set>
#include <string>

#include "calls.hpp"
#include "queue.hpp"

namespace collectives::stand_in {

inline constexpr int kDevices = 16;
inline constexpr int kResidentBlocks = 3;

/// From the environment, each time that a device is opened.
struct Settings {
  std::string fault;
  unsigned threads = 1;
  int major = 9;
  std::size_t memory_bytes = 0;
  bool has_one_queue = false;
};

/// The last item of a stream, which may have been destroyed since.
struct Tail {
  Done done;
  bool is_blocking = false;
};

}  // namespace collectives::stand_in

/// Devices share no lock, since that would hide races between ranks from ThreadSanitizer.
struct CUctx_st {
  [[nodiscard]] collectives::stand_in::Settings settings();

  /// For all that has been queued so far.
  void wait();

  int ordinal = 0;

  std::mutex mutex;  ///< For what follows, and for the context's streams, events and exec graphs.
  collectives::stand_in::Settings latest_settings;
  std::map<const void*, std::size_t> loaded_kernels;  ///< With their most dynamic shared bytes.
  std::map<std::uint64_t, collectives::stand_in::Tail> tails;  ///< By the stream's id.
  /// The legacy stream at 0, and each thread's own at the thread's id.
  std::map<std::uint64_t, std::shared_ptr<CUstream_st>> default_streams;
  std::shared_ptr<collectives::stand_in::Queue> only_queue;
  std::shared_ptr<collectives::stand_in::Queue> copy_queue;
};

namespace collectives::stand_in {

using Context = CUctx_st;

Context& context_of(int ordinal);

/// Null if the thread has none.
Context* current_context();

/// For a call of the runtime that needs a context.
Context& runtime_context();

bool can_access_peer(int ordinal, int peer);

}  // namespace collectives::stand_in
