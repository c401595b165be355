#include "library.hpp"

#include <dlfcn.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "fabrics.hpp"
#include "headroom.hpp"
#include "log.hpp"

extern "C" {
#include <ucs/debug/debug.h>
}

namespace collectives::ucx {
namespace {

/// Of the UCX that was loaded, which may be newer than the headers.
bool is_before_1_14() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  ucp_get_version(&major, &minor, &release);
  return major == 1 && minor < 14;
}

const void* library_of(void* code) {
  Dl_info found{};
  return dladdr(code, &found) != 0 ? found.dli_fbase : nullptr;
}

/// Merely loading UCX takes over SIGHUP, SIGSEGV and others.
void give_signals_back() {
  const void* ucs = library_of(reinterpret_cast<void*>(&ucs_debug_disable_signal));
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) == 0 &&
        library_of(reinterpret_cast<void*>(action.sa_sigaction)) == ucs) {
      ucs_debug_disable_signal(number);
    }
  }
}

bool user_has_set(const std::string& name) {
  return std::getenv(("UCX_" + name).c_str()) != nullptr;
}

/// A setting of one of UCX's own transports. Older versions know it only without its `prefix`.
void prefer(ucp_config_t* config, const std::string& prefix, const std::string& name,
            const char* value) {
  if (user_has_set(prefix + name)) return;
  ucp_config_modify(config, (prefix + name).c_str(), value);
  ucp_config_modify(config, name.c_str(), value);
}

/// It may also come from a site's file of settings. UCX can only print it.
std::string setting_in(const ucp_config_t* config, const std::string& name) {
  char* text = nullptr;
  std::size_t bytes = 0;
  std::FILE* stream = open_memstream(&text, &bytes);
  if (stream == nullptr) throw std::bad_alloc();
  ucp_config_print(config, stream, nullptr, UCS_CONFIG_PRINT_CONFIG);
  std::fclose(stream);
  const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);

  const std::string start = "UCX_" + name + "=";
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start)) return line.substr(start.size());
  }
  throw Error(ErrorCode::unsupported, "UCX has no setting UCX_" + name + ".");
}

void change_defaults(ucp_config_t* config) {
  ucp_config_modify(config, "WARN_INVALID_CONFIG", "n");
  // A peer that wrote into this process could go on doing so after the channel has closed.
  ucp_config_modify(config, "RNDV_SCHEME", "get_zcopy");
  // Or else a short send would register its buffer, and wait for the peer's acknowledgement.
  if (!user_has_set("ZCOPY_THRESH")) ucp_config_modify(config, "ZCOPY_THRESH", "inf");
  // The library finds deaths by itself. A keepalive can crash on an endpoint that is connecting.
  // On verbs it also adds a lane, which takes over the request to connect, and 1.13 aborts if
  // that request is cancelled there.
  ucp_config_modify(config, "KEEPALIVE_INTERVAL", "inf");
  // An endpoint then asks to connect as soon as it is made; link.hpp says why it must.
  ucp_config_modify(config, "RESOLVE_REMOTE_EP_ID", "on");
  // In 1.13, a connection that is refused later than at once is one more way to abort.
  if (!is_before_1_14()) prefer(config, "TCP_", "CONN_NB", "y");

  // Without it, endpoints that report a peer's failure use no shared memory.
  prefer(config, "MM_", "ERROR_HANDLING", "y");
  // Nor would they read a process of this host in place, which a link makes safe by itself.
  prefer(config, "CMA_", "MEMORY_INVALIDATE", "y");
  // Or else half of a queue may stay closed to senders after it has been read.
  prefer(config, "MM_", "FIFO_RELEASE_FACTOR", "0.125");
}

/// With room for the headers. Segments are made a few at a time, since each channel has its own.
void enlarge_shared_segments(ucp_config_t* config) {
  prefer(config, "MM_", "SEG_SIZE", std::to_string(kSegmentPayloadBytes + 1024).c_str());
  prefer(config, "MM_", "RX_BUFS_GROW", "32");
}

std::uint64_t read_kernel_id() {
  std::string uuid;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> uuid;
  std::erase(uuid, '-');
  return std::strtoull(uuid.substr(0, 16).c_str(), nullptr, 16);
}

/// From about 64 endpoints on, UCX prefers transports that need no queue pair for each. Two ends
/// that chose differently would abort, so the estimate follows from the channel's size, which they
/// agree on. It is rounded to a power of four, since each estimate needs a context.
std::size_t estimate_endpoints(std::size_t members) {
  return members < 64 ? 1 : std::size_t{1} << (std::bit_width(members) - 1) / 2 * 2;
}

}  // namespace

Library::Library(const Setup& setup) : kernel_(read_kernel_id()) {
  require_headroom();
  require_spare_threads();
  static std::once_flag tamed;
  std::call_once(tamed, [] {
    if (!user_has_set("LOG_LEVEL")) install_log_filter();
    if (!user_has_set("HANDLE_ERRORS")) give_signals_back();
  });
  if (setup.rdma_only) require_rdma();

  const QuietLog quiet;
  ucp_config_t* config = nullptr;
  if (const ucs_status_t status = ucp_config_read(nullptr, nullptr, &config); status != UCS_OK) {
    throw Error(ErrorCode::unsupported, describe_failure("read its settings", status) + ".");
  }
  config_.reset(config);
  change_defaults(config);

  TransportList transports(setting_in(config, "TLS"));
  // Its memory is found by the number of a descriptor, which may be another file's by the time that
  // a peer opens it. `sysv` is as fast.
  transports.avoid("posix");
  // It can abort the process if a peer goes while they connect.
  if (is_before_1_14()) transports.avoid("tcp");
  if (setup.rdma_only) transports.keep_only_rdma();
  ucp_config_modify(config, "TLS", transports.text().c_str());
  has_shared_memory_ = transports.allows_any({"sysv", "posix"});
  has_cross_memory_ = transports.allows_any({"cma", "knem", "xpmem"});
  if (has_shared_memory_) enlarge_shared_segments(config);

  if (!setup.network_interface.empty() && setting_in(config, "NET_DEVICES") == "all") {
    ucp_config_modify(config, "NET_DEVICES",
                      devices_with_interface(setup.network_interface).c_str());
  }
  context_for(1);
}

ucp_context_h Library::context_for(std::size_t members) {
  const std::size_t estimate = estimate_endpoints(members);
  const std::lock_guard lock(mutex_);
  auto& known = contexts_[estimate];
  if (known) return known.get();

  const ucp_params_t parameters{.field_mask = UCP_PARAM_FIELD_FEATURES |
                                              UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                                              UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                                .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
                                .mt_workers_shared = 1,
                                .estimated_num_eps = estimate};
  require_headroom();
  const SignalsBlocked blocked;
  const QuietLog quiet;
  ucp_context_h context = nullptr;
  if (const ucs_status_t status = ucp_init(&parameters, config_.get(), &context);
      status != UCS_OK) {
    throw Error(ErrorCode::unsupported,
                describe_failure("start", status) + ". Check UCX_TLS and UCX_NET_DEVICES.");
  }
  known.reset(context);
  return context;
}

void Library::Deleter::operator()(ucp_config_t* config) const { ucp_config_release(config); }

void Library::Deleter::operator()(ucp_context_h context) const {
  const QuietLog quiet;
  ucp_cleanup(context);
}

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

}  // namespace collectives::ucx
