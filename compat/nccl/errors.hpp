// From exceptions to NCCL's results, and the text that ncclGetLastError gives.
#pragma once

#include <collectives/types.hpp>

#include <fmt/format.h>

#include <stdexcept>

#include "abi.hpp"

namespace collectives::nccl {

class Failure : public std::runtime_error {
 public:
  Failure(Result result, const std::string& text) : std::runtime_error(text), result_(result) {}

  /// For the exception that is being handled. It is remote if it blames other members than `self`.
  static Failure current(MemberId self = -1);

  [[nodiscard]] Result result() const { return result_; }

 private:
  Result result_;
};

template <typename... Values>
[[noreturn]] void fail(Result result, fmt::format_string<Values...> text, Values&&... values) {
  throw Failure(result, fmt::format(text, std::forward<Values>(values)...));
}

/// What an argument points to.
template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(Result::invalid_argument, "`{}` is null.", name);
  return *pointer;
}

/// Makes the exception that is being handled the process's last error. It is printed too, if the
/// environment asks for a log.
Result record_current_error(const char* function) noexcept;

/// Lasts until this thread asks again.
const char* last_error() noexcept;

/// The body of an entry point, which returns a Result or nothing.
template <typename Body>
Result guarded(const char* function, Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Result::success;
    } else {
      return body();
    }
  } catch (...) {
    return record_current_error(function);
  }
}

/// An object for the process that is never destroyed, since programs call NCCL in their own
/// static destructors.
template <typename T>
T& lasting() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace collectives::nccl
