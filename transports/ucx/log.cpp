#include "log.hpp"

#include <array>
#include <cstdio>
#include <utility>

extern "C" {
#include <ucs/debug/log_def.h>
}

namespace collectives::ucx {
namespace {

// UCX's log handlers get no argument of their own.
thread_local bool is_quiet = false;
thread_local std::array<char, 256> last_logged_error{};

ucs_log_func_rc_t filter_log(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                             ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                             const char* format, va_list arguments) {
  if (!is_quiet || level == UCS_LOG_LEVEL_FATAL) return UCS_LOG_FUNC_RC_CONTINUE;
  if (level <= UCS_LOG_LEVEL_WARN) {
    std::vsnprintf(last_logged_error.data(), last_logged_error.size(), format, arguments);
  }
  return UCS_LOG_FUNC_RC_STOP;
}

}  // namespace

void install_log_filter() { ucs_log_push_handler(filter_log); }

QuietLog::QuietLog() : was_quiet_(std::exchange(is_quiet, true)) {
  if (!was_quiet_) last_logged_error.front() = '\0';
}

QuietLog::~QuietLog() { is_quiet = was_quiet_; }

std::string describe_failure(std::string_view action, ucs_status_t status) {
  std::string text = "UCX could not " + std::string(action) + ": " + ucs_status_string(status);
  if (last_logged_error.front() != '\0') text += " (" + std::string(last_logged_error.data()) + ")";
  last_logged_error.front() = '\0';
  return text;
}

}  // namespace collectives::ucx
