#include "support/ucx.hpp"

#include <cstdlib>

#include "bootstrap/environment.hpp"

namespace collectives::testing {

bool tests_ucx_on_verbs() { return bootstrap::process_environment("TEST_UCX") == "verbs"; }

std::vector<std::string> ucx_fabrics() {
  if (tests_ucx_on_verbs()) return {"ucx_verbs"};
#if defined(TESTS_HAVE_UCX_TCP)
  return {"ucx_shm", "ucx_shm_far", "ucx_tcp"};
#elif defined(TESTS_HAVE_UCX)
  return {"ucx_shm", "ucx_shm_far"};
#else
  return {};
#endif
}

void confine_ucx_to(const std::string& fabric) {
  if (fabric == "ucx_verbs") {
    setenv("UCX_TLS", "rc_verbs,ud_verbs", 1);
    setenv("UCX_NET_DEVICES", "rxe0:1", 1);
    // Soft-RoCE loops packets back only for its first address.
    setenv("UCX_IB_GID_INDEX", "0", 1);
    // An emulator takes seconds to fill and pin the usual queues.
    for (const char* name : {"RX_QUEUE_LEN", "TX_QUEUE_LEN", "RX_BUFS_GROW", "TX_BUFS_GROW"}) {
      for (const std::string transport : {"UCX_RC_VERBS_", "UCX_UD_VERBS_"})
        setenv((transport + name).c_str(), "128", 1);
    }
    return;
  }
  setenv("UCX_TLS", fabric == "ucx_sysv" ? "sysv" : fabric == "ucx_tcp" ? "tcp" : "sm", 1);
  setenv("UCX_NET_DEVICES", "lo", 1);
}

}  // namespace collectives::testing
