#pragma once

#include <collectives/options.hpp>

#include <string>
#include <string_view>

namespace collectives {

/// Writes lines to the user's callback, or else to standard error. Safe from any thread.
class Log {
 public:
  Log() = default;

  /// `member` is -1 for a newcomer.
  Log(LogLevel level, LogCallback callback, MemberId member);

  [[nodiscard]] bool wants(LogLevel level) const { return level <= level_; }
  void write(LogLevel level, std::string_view text) const noexcept;

  /// From now on, this thread drops a line for which standard error has no room.
  static void never_wait_on_this_thread();

  /// For good, and in every job of the process.
  static void silence_callbacks();

 private:
  LogLevel level_ = LogLevel::off;
  LogCallback callback_;
  std::string name_;
};

}  // namespace collectives
