// Option structs, written with designated initialisers. New fields only ever go last.
#pragma once

#include <collectives/types.hpp>

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace collectives {

enum class OnFailure {
  raise,   ///< A member's failure is an error on every survivor.
  shrink,  ///< The survivors form a smaller group, and finish the call in it if they can.

  /// A failure is an error in all groups of the job, until new processes have taken the ranks of
  /// those that failed. It belongs to the job, not to a sub-group. See ProtectedState.
  replace,
};

enum class LogLevel { off, warn, info, debug };

/// Called from any of the library's threads, one line at a time. It must not call the library.
using LogCallback = std::function<void(LogLevel, std::string_view)>;

/// A cudaStream_t, of which null is a real one: the legacy default stream.
using Stream = void*;

struct Options {
  OnFailure on_failure = OnFailure::raise;

  /// The limit on start-up, and on a call's wait without progress.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);

  /// The silence after which a member has failed. It belongs to the job, not to a sub-group.
  std::chrono::milliseconds heartbeat_timeout = std::chrono::seconds(10);

  /// The CUDA device of this rank. By default, that of the first device buffer that it passes.
  std::optional<int> device{};

  /// Takes the log in place of standard error. With it, the level defaults to `info`. It must not
  /// block, since the thread that sends heartbeats calls it too.
  LogCallback log{};

  // Each of these overrides an environment variable, and is left empty to use that.
  std::optional<int> rank{};            ///< COLLECTIVES_RANK
  std::optional<int> size{};            ///< COLLECTIVES_SIZE
  std::string rendezvous{};             ///< COLLECTIVES_RENDEZVOUS
  std::string secret{};                 ///< COLLECTIVES_SECRET
  std::string transport{};              ///< COLLECTIVES_TRANSPORT
  std::string network_interface{};      ///< COLLECTIVES_INTERFACE
  std::optional<LogLevel> log_level{};  ///< COLLECTIVES_LOG
  std::optional<bool> join{};           ///< COLLECTIVES_JOIN

  /// Without it, a job goes on with whoever can be reached, and so a partition may leave two jobs
  /// that each take themselves for the only one. It belongs to the job, not to a sub-group.
  bool require_quorum = true;

  /// COLLECTIVES_FUSED: `auto`, `never`, or `always`, which runs fused kernels even among ranks
  /// that share a GPU. It belongs to the job, not to a sub-group.
  std::string fused{};

  /// COLLECTIVES_TUNING: the path of a file from `collectives tune`. Every member of a job must
  /// have the same tuning, or none. It belongs to the job, not to a sub-group.
  std::string tuning{};

  /// For a program that must not sit out a wait, as on Ctrl-C. A thread that waits in the library
  /// asks it at least every 100 ms. On true, start-up throws `bootstrap`, and a call is abandoned,
  /// which peers treat as this member's death in that group. It must not throw, and may call
  /// nothing of the library's but revoke(). It belongs to the job, not to a sub-group.
  std::function<bool()> interrupted{};

  // These three belong to the job, not to a sub-group.
  std::string trace{};             ///< COLLECTIVES_TRACE: a directory for traces.
  std::optional<int> trace_mib{};  ///< COLLECTIVES_TRACE_MIB: the most that a member keeps there.
  std::string metrics{};           ///< COLLECTIVES_METRICS: a directory for Prometheus text files.

  /// What traces, metrics and `collectives status` call this communicator; its first 200 bytes.
  /// By default "world", a subgroup's name, or such as "world/split0". It is not inherited.
  std::string name{};

  /// COLLECTIVES_ENCRYPT: `auto`, `always` or `never`. It belongs to the job, not to a sub-group.
  std::string encrypt{};

  /// For a program with other communication that moves only while it is called, such as MPI's. A
  /// caller that has waited some tens of microseconds for its peers calls it again and again, on
  /// its own thread, and sleeps for at most 100 µs in between. While a communicator closes, it is
  /// called every 50 ms. It must not throw, or call the library. It belongs to the job, not to a
  /// sub-group.
  std::function<void()> while_waiting{};
};

/// The caller's own exchange of bytes. Every rank passes `mine` of one length, and gets every
/// rank's in `all`, in rank order. Others may read what it carries, but must not change it.
using AllGather = std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)>;

/// How Communicator::create finds the other ranks: by `rendezvous` or by `all_gather`.
struct CreateOptions {
  int rank = 0;
  int size = 1;
  std::string rendezvous{};  ///< file:///a/directory, tcp://host:port or local://name
  AllGather all_gather{};
  std::string secret{};  ///< Needed with a tcp:// or local:// rendezvous.
  bool join = false;  ///< Be a newcomer to the job at `rendezvous`; `rank` and `size` are ignored.

  /// Read the COLLECTIVES_ variables that say how the job runs, such as the transports. Those that
  /// say who is in it, and where it meets, are never read.
  bool read_environment = false;
};

// In the options of a call, `algorithm` is a name from the catalogue (empty: the library selects),
// and `timeout` replaces the communicator's for this call.

struct CallOptions {
  std::string_view algorithm{};
  std::optional<Stream> stream{};
  std::optional<std::chrono::milliseconds> timeout{};
};

struct RootOptions {
  int root = 0;
  std::string_view algorithm{};
  std::optional<Stream> stream{};
  std::optional<std::chrono::milliseconds> timeout{};
};

struct ReduceOptions {
  ReduceOp op = ReduceOp::sum;
  int root = 0;               ///< Read by `reduce` alone.
  double scale = 1;           ///< Multiplies a float result before it is rounded.
  bool reproducible = false;  ///< Combine in rank order, whatever the size or the transport.
  std::string_view algorithm{};
  std::optional<Stream> stream{};
  std::optional<std::chrono::milliseconds> timeout{};
};

struct MessageOptions {
  int tag = 0;
  std::optional<Stream> stream{};
  std::optional<std::chrono::milliseconds> timeout{};
};

}  // namespace collectives
