#include "errors.hpp"

#include <collectives/error.hpp>

#include <strings.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace collectives::nccl {
namespace {

/// Of a fixed size, so that it can tell of a lack of memory.
using ErrorText = std::array<char, 2048>;

/// One for all threads: a watchdog may find the error that another thread reports.
struct LastError {
  std::mutex mutex;
  ErrorText text{};
};

Result result_for(const Error& error, MemberId self) {
  const bool blames_others =
      !error.culprits().empty() && std::ranges::count(error.culprits(), self) == 0;
  switch (error.code()) {
    case ErrorCode::invalid_argument:
      return Result::invalid_argument;
    case ErrorCode::unsupported:
    case ErrorCode::mismatch:
      return Result::invalid_usage;
    case ErrorCode::revoked:
      return blames_others ? Result::remote_error : Result::invalid_usage;
    case ErrorCode::bootstrap:
    case ErrorCode::system:
      return blames_others ? Result::remote_error : Result::system_error;
    default:
      return Result::remote_error;
  }
}

bool is_logging() {
  const auto is_on = [](const char* variable, const char* silent) {
    const char* value = std::getenv(variable);
    return value != nullptr && *value != '\0' && strcasecmp(value, silent) != 0;
  };
  return is_on("NCCL_DEBUG", "version") || is_on("COLLECTIVES_LOG", "off");
}

/// A program may poll for one error many times.
void record(const char* function, const char* cause) {
  ErrorText text{};
  std::snprintf(text.data(), text.size(), "%s: %s", function, cause);
  auto& last = lasting<LastError>();
  const std::lock_guard lock(last.mutex);
  if (text != last.text && is_logging()) std::fprintf(stderr, "collectives: %s\n", text.data());
  last.text = text;
}

}  // namespace

Failure Failure::current(MemberId self) {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    return {result_for(error, self), error.what()};
  } catch (const std::exception& error) {
    return {Result::system_error, error.what()};
  }
}

Result record_current_error(const char* function) noexcept {
  try {
    const Failure failure = Failure::current();
    record(function, failure.what());
    return failure.result();
  } catch (...) {
    record(function, "the process is out of memory.");
    return Result::system_error;
  }
}

const char* last_error() noexcept {
  thread_local constinit ErrorText copy{};
  auto& last = lasting<LastError>();
  const std::lock_guard lock(last.mutex);
  copy = last.text;
  return copy.data();
}

}  // namespace collectives::nccl
