// What other launchers say in their own environment variables.
#pragma once

#include <array>
#include <string>

#include "bootstrap/environment.hpp"

namespace collectives::bootstrap {

// Stand for a rendezvous that is yet to be announced: see announcement.hpp.
inline constexpr std::string_view kThroughPmix = "launcher://pmix";
inline constexpr std::string_view kThroughPmi = "launcher://pmi";

inline bool is_announced(std::string_view rendezvous) {
  return rendezvous == kThroughPmix || rendezvous == kThroughPmi;
}

struct LaunchersRendezvous {
  std::string address{};  ///< Empty if the launcher gives no way to find one.

  /// Tells this job from another, where the two may by chance get one address. Otherwise empty.
  std::string job_name{};
};

/// The names of a launcher's variables. Each is null if it has no such variable.
struct Launcher {
  const char* name = nullptr;
  const char* rank = nullptr;
  const char* size = nullptr;

  /// Needed where `rank` could have another origin.
  bool (*applies)(const Environment& environment) = nullptr;

  /// Whether its variables may just as well be inherited, through a launcher that comes later in
  /// the order of detection.
  bool (*may_be_outside)(const Environment& environment) = nullptr;

  const char* local_size = nullptr;
  const char* host_count = nullptr;
  const char* secret = nullptr;           ///< A private random key.
  std::array<const char*, 3> identity{};  ///< Together, tell this job from others on the host.
  LaunchersRendezvous (*span_hosts)(const Environment& environment) = nullptr;

  /// `given_size` stands in for a size that the launcher does not tell.
  [[nodiscard]] LaunchersRendezvous rendezvous(int given_size,
                                               const Environment& environment) const;
};

/// Another port that follows from this one, and from what it is for.
std::uint16_t port_beside(std::uint16_t port, std::string_view use);

/// The launcher that has given this process a rank. Of nested ones, the one that is usually inside.
std::optional<Launcher> detect_launcher(const Environment& environment);

/// A variable by which any launcher says that it has started several ranks. Null if there is none.
const char* find_larger_launch(const Environment& environment);

/// A variable that gives no rank, but shows that this process is one of several. Null if there is
/// none.
const char* find_launcher_mark(const Environment& environment);

}  // namespace collectives::bootstrap
