// What the launchers of a job say to each other. Each dials every other and sends a Subscribe, and
// from then on gets Updates. A new connection goes on where its Subscribe says, so nothing needs an
// acknowledgement.
#pragma once

#include "../census.hpp"
#include "../journal.hpp"
#include "base/contact.hpp"
#include "net/handshake.hpp"

namespace collectives::cli::hosts {

/// A launcher sends an Update at least this often.
inline constexpr Milliseconds kHeartbeatInterval{500};

/// Stands for whichever launcher serves the rendezvous.
inline constexpr LauncherId kAnyLauncher = 0;

constexpr net::Purpose to_subscribe_to(LauncherId launcher) {
  return {.from = -2, .to = -2, .group = launcher, .channel = 5};
}

/// What guards the connections between launchers.
struct Credentials {
  net::Key key;
  Encryption encryption;
};

struct LauncherInfo {
  LauncherId id = 0;
  int index = 0;
  std::string host;
  int pid = 0;
  Contact contact;

  static auto fields(auto& self) {
    return std::tie(self.id, self.index, self.host, self.pid, self.contact);
  }
};

/// A launcher passes through these in order, and ends in one of the last three.
enum class Stage : std::uint8_t {
  meeting,
  running,
  done,     ///< It has no process left, and waits for the others.
  closing,  ///< It has the job's outcome.
  left,     ///< It was interrupted, and the job goes on without it.
  refused,  ///< It will be in no job.
};

struct LauncherState {
  Stage stage = Stage::meeting;
  std::vector<std::string> flags{};  ///< Those on which all must agree.
  std::string refusal{};
  bool is_interrupted = false;

  LauncherId job = 0;                  ///< The id of its first host 0, or 0 until it is in one.
  std::vector<LauncherId> founders{};  ///< By index. Only that launcher gives them.
  bool has_formed = false;             ///< The ranks have, so the job can take newcomers.
  Census census{};

  std::string address{};  ///< At which the others have reached it.
  std::uint16_t rendezvous_port = 0;
  std::uint16_t master_port = 0;

  friend bool operator==(const LauncherState&, const LauncherState&) = default;
  static auto fields(auto& self) {
    return std::tie(self.stage, self.flags, self.refusal, self.is_interrupted, self.job,
                    self.founders, self.has_formed, self.census, self.address, self.rendezvous_port,
                    self.master_port);
  }
};

/// It is sent again when `job` changes.
struct Subscribe {
  struct Held {
    LauncherId author = 0;
    std::uint64_t entries = 0;

    static auto fields(auto& self) { return std::tie(self.author, self.entries); }
  };

  LauncherInfo self;
  LauncherId job = 0;  ///< Only a launcher of the same job sends its journal.
  std::vector<Held> held{};

  static auto fields(auto& self) { return std::tie(self.self, self.job, self.held); }
};

struct Introduction {
  LauncherInfo info;
  LauncherId job = 0;
  std::int64_t silence_ns = 0;  ///< Since the sender has last heard from it.
  bool has_ended = false;

  static auto fields(auto& self) {
    return std::tie(self.info, self.job, self.silence_ns, self.has_ended);
  }
};

struct Update {
  std::int64_t time_ns = 0;  ///< On the sender's clock.

  // Each holds only what the connection has not carried yet.
  std::vector<Introduction> launchers{};  ///< The sender is the first of all.
  std::optional<LauncherState> state{};
  std::optional<std::vector<Excerpt>> journal{};  ///< Absent unless both are in one job.

  static auto fields(auto& self) {
    return std::tie(self.time_ns, self.launchers, self.state, self.journal);
  }
};

}  // namespace collectives::cli::hosts
