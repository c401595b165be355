#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <thread>

#include "base/fail.hpp"
#include "bootstrap/environment.hpp"
#include "bootstrap/launcher_services.hpp"
#include "bootstrap/pmix_abi.hpp"

namespace collectives::bootstrap {
namespace {

class PmixClient {
 public:
  PmixClient() : library_(load()) {
    check("PMIx_Init", call<PmixInit>("PMIx_Init", &self_, nullptr, 0UL));
  }
  PmixClient(const PmixClient&) = delete;
  PmixClient& operator=(const PmixClient&) = delete;

  // mpirun takes an exit without this for a failure. PMIx counts its users, so MPI is unaffected.
  ~PmixClient() {
    auto* finalize = reinterpret_cast<PmixFinalize*>(dlsym(library_, "PMIx_Finalize"));
    if (finalize != nullptr && getpid() == pid_) finalize(nullptr, 0);
  }

  [[nodiscard]] bool is_first() const { return self_.rank == 0; }

  [[nodiscard]] int number_of_job(const char* key) const {
    const PmixProcess job{self_.job, kPmixWholeJob};
    PmixValue* found = nullptr;
    check("PMIx_Get", call<PmixGet>("PMIx_Get", &job, key, nullptr, 0UL, &found));
    const std::unique_ptr<PmixValue, void (*)(void*)> value(found, std::free);
    if (!value || value->type != kPmixUint32) fail(ErrorCode::bootstrap, "{} is no number.", key);
    int number = 0;
    std::memcpy(&number, static_cast<const void*>(&value->text), sizeof number);
    return number;
  }

  // Not PMIx_Put and PMIx_Fence: some versions lose what is put after the first fence, which is
  // either MPI's addresses or ours.
  void publish(std::string text) const {
    const PmixInfo info{.key = key(), .value = {kPmixString, text.data()}};
    check("PMIx_Publish", call<PmixPublish>("PMIx_Publish", &info, 1UL));
  }

  [[nodiscard]] std::optional<std::string> look_up() const {
    PmixPublished published{.key = key()};
    const int status = call<PmixLookup>("PMIx_Lookup", &published, 1UL, nullptr, 0UL);
    if (status == kPmixNotFound) return {};
    check("PMIx_Lookup", status);
    if (published.value.type != kPmixString || published.value.text == nullptr) return {};
    const std::unique_ptr<char, void (*)(void*)> text(published.value.text, std::free);
    return text.get();
  }

  void abort(int status) const {
    check("PMIx_Abort", call<PmixAbort>("PMIx_Abort", status, "the job has ended", nullptr, 0UL));
  }

 private:
  /// The one that the program's MPI has loaded, or else the launcher's own, or else the system's.
  static void* load() {
    const std::string name = "libpmix.so.2";
    constexpr int kFlags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
    void* library = dlopen(name.c_str(), kFlags | RTLD_NOLOAD);
    if (const auto folder = process_environment("OMPI_LIBDIR_LOC"); folder && library == nullptr) {
      library = dlopen((*folder + "/" + name).c_str(), kFlags);
    }
    if (library == nullptr) library = dlopen(name.c_str(), kFlags);
    if (library == nullptr) fail(ErrorCode::bootstrap, "PMIx cannot be loaded ({}).", dlerror());
    return library;
  }

  template <typename Function, typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<Function*>(dlsym(library_, name));
    if (function == nullptr) fail(ErrorCode::bootstrap, "libpmix has no {}.", name);
    return function(arguments...);
  }

  static void check(const char* name, int status) {
    if (status != 0) fail(ErrorCode::bootstrap, "{} failed with status {}.", name, status);
  }

  /// One launcher may run several jobs.
  [[nodiscard]] std::array<char, 512> key() const {
    std::array<char, 512> key{};
    (std::string("collectives.") + self_.job.data()).copy(key.data(), key.size() - 1);
    return key;
  }

  void* library_;
  PmixProcess self_;
  pid_t pid_ = getpid();
};

const PmixClient& pmix_client() {
  static const PmixClient client;
  return client;
}

}  // namespace

int ask_pmix_for_size(const char* key) {
  // Without a server, libpmix would make this process a job of its own.
  constexpr std::array kServers{"PMIX_SERVER_URI2", "PMIX_SERVER_URI21", "PMIX_SERVER_URI3",
                                "PMIX_SERVER_URI4", "PMIX_SERVER_URI41"};
  if (std::ranges::none_of(kServers,
                           [](auto name) { return process_environment(name).has_value(); })) {
    fail(ErrorCode::bootstrap, "no PMIX_SERVER_URI variable says where it listens.");
  }
  return pmix_client().number_of_job(key);
}

void abort_through_pmix(int status) { pmix_client().abort(status); }

std::string broadcast_through_pmix(const Announce& announce, Instant deadline) {
  const PmixClient& client = pmix_client();
  if (client.is_first()) {
    std::string text = announce();
    client.publish(text);
    return text;
  }
  // Not every launcher honours a time limit on a look-up that waits.
  for (Milliseconds pause{2};; pause = std::min(2 * pause, Milliseconds(500))) {
    if (auto text = client.look_up()) return std::move(*text);
    if (Clock::now() >= deadline) {
      throw Error(ErrorCode::bootstrap, "rank 0 has not reached its start-up in time.", {0});
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace collectives::bootstrap
