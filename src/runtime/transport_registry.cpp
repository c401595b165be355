#include "runtime/transport_registry.hpp"

#include <algorithm>
#include <mutex>

#include "base/fail.hpp"
#include "base/modules.hpp"
#include "cuda_ipc/discovery.hpp"
#include "runtime/ucx_loader.hpp"
#include "shm/shm.hpp"
#include "tcp/tcp.hpp"

namespace collectives::runtime {
namespace {

struct Entry {
  std::string name;
  TransportFactory factory;
  bool is_automatic = false;
};

/// The library's only state outside a job.
class Registry {
 public:
  static Registry& instance() {
    static Registry registry;
    return registry;
  }

  void add(Entry entry) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(entries_, entry.name, &Entry::name) != 0) {
      fail(ErrorCode::invalid_argument, "register_transport: \"{}\" is registered already.",
           entry.name);
    }
    entries_.push_back(std::move(entry));
  }

  std::vector<Entry> entries() {
    const std::lock_guard lock(mutex_);
    return entries_;
  }

 private:
  std::mutex mutex_;
  std::vector<Entry> entries_{{"shm", [] { return shm::make_shm_transport(); }, true},
                              {kUcxName, [] { return make_ucx_transport(); }, true},
                              {"tcp", tcp::make_tcp_transport, true},
                              {"mpi", factory_in_module("mpi", "MPI")}};
};

std::unique_ptr<Transport> start(const Entry& entry) {
  constexpr std::size_t kLeastWindowBytes = 4096;
  std::unique_ptr<Transport> transport = entry.factory();
  if (!transport) fail(ErrorCode::unsupported, "its factory returned null.");
  if (const LinkTraits traits = transport->traits();
      traits.window_bytes < kLeastWindowBytes || traits.chunk_bytes == 0) {
    fail(ErrorCode::unsupported, "its window must be at least {} bytes, and its chunk not empty.",
         kLeastWindowBytes);
  }
  return transport;
}

TransportFactory mpi_on(std::int64_t comm) {
  return [comm] {
    using Make = Transport* (*)(std::int64_t);
    const auto make =
        reinterpret_cast<Make>(find_in_module("mpi", "collectives_make_transport_on", "MPI"));
    return std::unique_ptr<Transport>(make(comm));
  };
}

bool is_auto(const std::vector<std::string>& names) {
  return std::ranges::all_of(names,
                             [](const std::string& name) { return name == cuda_ipc::kName; });
}

/// Null where `auto` has no use for it.
TransportFactory ucx_for(const bootstrap::Settings& settings, const Log& log) {
  if (!is_auto(settings.transports)) {
    return [&] {
      return make_ucx_transport(
          {.network_interface = bootstrap::choose_interface(settings, settings.size == 1)});
    };
  }
  const std::string reason = reason_to_skip_ucx();
  if (reason.empty()) return [&] { return make_automatic_ucx_transport(log); };
  log.write(LogLevel::info, "auto leaves out ucx: " + reason);
  return {};
}

std::string why_auto_leaves_out_ucx() try {
  std::string reason = reason_to_skip_ucx();
  const Log silent;
  if (reason.empty()) make_automatic_ucx_transport(silent);
  return reason;
} catch (...) {
  return current_error().what();
}

std::vector<Entry> choose(std::vector<std::string> names) {
  // It has no channels: it works beside a transport of the host's.
  std::erase(names, cuda_ipc::kName);
  std::vector<Entry> known = Registry::instance().entries();
  if (names.empty()) {
    std::erase_if(known, [](const Entry& entry) { return !entry.is_automatic; });
    return known;
  }
  std::vector<Entry> chosen;
  for (const std::string& name : names) {
    const auto entry = std::ranges::find(known, name, &Entry::name);
    if (entry == known.end()) {
      std::string list;
      for (const Entry& other : known) list += other.name + ", ";
      list += cuda_ipc::kName;
      fail(ErrorCode::invalid_argument,
           "COLLECTIVES_TRANSPORT (or the option transport) names \"{}\", but the transports are: "
           "{}.",
           name, list);
    }
    chosen.push_back(*entry);
  }
  return chosen;
}

}  // namespace

std::string_view NamedTransport::name_towards(MemberId member) const {
  const bool falls_back =
      name == kUcxName && static_cast<ucx::ModuleTransport&>(*transport).falls_back_with(member);
  return falls_back ? "tcp" : std::string_view(name);
}

void NamedTransport::finish() const {
  if (name == kUcxName) static_cast<ucx::ModuleTransport&>(*transport).finish();
}

TransportFactory factory_in_module(std::string name, std::string needs) {
  return [name = std::move(name), needs = std::move(needs)] {
    using Make = Transport* (*)();
    const auto make =
        reinterpret_cast<Make>(find_in_module(name, "collectives_make_transport", needs));
    return std::unique_ptr<Transport>(make());
  };
}

std::vector<NamedTransport> start_transports(const bootstrap::Settings& settings,
                                             OnFailure on_failure, const Log& log) {
  std::vector<NamedTransport> started;
  std::string reasons;
  ErrorCode code = ErrorCode::unsupported;
  for (Entry& entry : choose(settings.transports)) {
    if (entry.name == "mpi" && settings.mpi_comm) entry.factory = mpi_on(*settings.mpi_comm);
    if (entry.name == kUcxName) entry.factory = ucx_for(settings, log);
    if (!entry.factory) continue;
    try {
      std::unique_ptr<Transport> transport = start(entry);
      if ((on_failure != OnFailure::raise || settings.join) && !transport->outlives_deaths()) {
        fail(ErrorCode::unsupported,
             "it cannot outlive a member's death, and so serves no elastic group and no newcomer. "
             "Add another transport to COLLECTIVES_TRANSPORT.");
      }
      if (settings.encryption == Encryption::always && !transport->can_be_confidential()) {
        fail(ErrorCode::unsupported,
             "it cannot encrypt, and COLLECTIVES_ENCRYPT (or the option encrypt) is always. Use "
             "tcp between hosts.");
      }
      // What it has put off until now may fail too, which leaves the job to the other transports.
      std::string address = transport->address();
      started.push_back({entry.name, std::move(transport), std::move(address)});
    } catch (...) {
      const Error error = current_error();
      if (error.code() == ErrorCode::system) code = error.code();
      const std::string reason = entry.name + " is unavailable: " + error.what();
      log.write(LogLevel::warn, reason);
      reasons += " " + reason;
    }
  }
  if (started.empty()) fail(code, "no transport could start.{}", reasons);
  return started;
}

}  // namespace collectives::runtime

namespace collectives {

void register_transport(std::string_view name, TransportFactory factory) {
  if (name.empty() || name == "auto" || name == "self" || name == cuda_ipc::kName ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string_view::npos) {
    fail(
        ErrorCode::invalid_argument,
        "register_transport: \"{}\" cannot name a transport. Use lower-case letters, digits and _.",
        name);
  }
  if (!factory) fail(ErrorCode::invalid_argument, "register_transport: the factory is empty.");
  runtime::Registry::instance().add({std::string(name), std::move(factory)});
}

std::vector<TransportStatus> probe_transports() {
  std::vector<TransportStatus> statuses;
  for (const runtime::Entry& entry : runtime::Registry::instance().entries()) {
    TransportStatus& status = statuses.emplace_back(TransportStatus{entry.name});
    try {
      status.traits = runtime::start(entry)->traits();
      if (entry.name == runtime::kUcxName) status.reason = runtime::why_auto_leaves_out_ucx();
    } catch (...) {
      status.reason = current_error().what();
    }
  }
  return statuses;
}

}  // namespace collectives
