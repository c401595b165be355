#include "base/log.hpp"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <tuple>

namespace collectives {
namespace {

constinit std::atomic<bool> callbacks_are_silenced{false};  // It orders nothing.
thread_local constinit bool may_wait = true;

/// Not through stdio, whose lock a thread that waits for room may hold. A pipe that is writable
/// takes PIPE_BUF bytes.
void write_if_room(std::string line) {
  if (line.size() > PIPE_BUF) line.replace(PIPE_BUF - 1, std::string::npos, "\n");
  pollfd errors{STDERR_FILENO, POLLOUT, 0};
  if (poll(&errors, 1, 0) == 1) std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace

void Log::never_wait_on_this_thread() { may_wait = false; }
void Log::silence_callbacks() { callbacks_are_silenced = true; }

Log::Log(LogLevel level, LogCallback callback, MemberId member)
    : level_(level),
      callback_(std::move(callback)),
      name_(member < 0 ? "newcomer" : std::to_string(member)) {}

void Log::write(LogLevel level, std::string_view text) const noexcept {
  if (!wants(level)) return;
  try {
    if (!callback_) {
      std::string line = "collectives[" + name_ + "]: " + std::string(text) + "\n";
      may_wait ? void(std::fputs(line.c_str(), stderr)) : write_if_room(std::move(line));
    } else if (!callbacks_are_silenced) {
      callback_(level, text);
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): a log that fails must not fail the job.
  }
}

}  // namespace collectives
