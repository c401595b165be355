#pragma once

#include <fmt/format.h>

#include "messages.hpp"

namespace collectives::cli::hosts {

/// Another launcher, as this one knows it.
struct Peer {
  LauncherInfo info;
  LauncherId job = 0;
  std::optional<LauncherState> state{};  ///< Empty until it has spoken itself.
  bool shares_journal = false;

  Instant last_heard;
  bool is_silent = false;  ///< For too long. It may yet come back.
  bool has_ended = false;  ///< Its host says that nothing listens there any more.

  [[nodiscard]] bool is_there() const { return !is_silent && !has_ended; }
  [[nodiscard]] Stage stage() const { return state ? state->stage : Stage::meeting; }

  /// "node3 (pid 4711)".
  [[nodiscard]] std::string process() const {
    return fmt::format("{} (pid {})", info.host, info.pid);
  }
};

}  // namespace collectives::cli::hosts
