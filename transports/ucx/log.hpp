// UCX has one log for the whole process, which the program's own MPI may write to as well.
#pragma once

#include <ucp/api/ucp.h>

#include <string>
#include <string_view>

namespace collectives::ucx {

/// Once for the process. Without it, QuietLog does nothing.
void install_log_filter();

/// While one lives, what UCX logs on this thread is kept for describe_failure(), and not printed.
class QuietLog {
 public:
  QuietLog();
  QuietLog(const QuietLog&) = delete;
  QuietLog& operator=(const QuietLog&) = delete;
  ~QuietLog();

 private:
  bool was_quiet_;
};

/// "UCX could not `action`", with the status and the last error that a living QuietLog has kept.
std::string describe_failure(std::string_view action, ucs_status_t status);

}  // namespace collectives::ucx
