// On each fabric of UCX: alone, and as `auto` takes it, after TCP and a trial.
#include <transport_contract.hpp>

#include "runtime/ucx_loader.hpp"
#include "support/ucx.hpp"
#include "tcp/tcp.hpp"

namespace collectives::testing {
namespace {

struct Way {
  std::string fabric;
  bool after_trial = false;
};

std::vector<Way> ways_of_ucx() {
  if (tests_ucx_on_verbs()) return {{"ucx_verbs"}, {"ucx_verbs", true}};
  std::vector<Way> ways{{"ucx_sysv"}, {"ucx_sysv", true}};
  for (const std::string& fabric : ucx_fabrics()) {
    if (fabric != "ucx_shm_far") ways.push_back({fabric});
  }
  return ways;
}

std::vector<Candidate> ucx_candidates() {
  std::vector<Candidate> candidates;
  for (const Way& way : ways_of_ucx()) {
    candidates.push_back({[way] {
      confine_ucx_to(way.fabric);
      return runtime::make_ucx_transport(
          {.fallback = way.after_trial ? tcp::make_tcp_transport() : nullptr});
    }});
  }
  return candidates;
}

INSTANTIATE_TEST_SUITE_P(Over, TransportContract, ::testing::ValuesIn(ucx_candidates()),
                         [](const auto& test) {
                           const Way way = ways_of_ucx()[test.index];
                           return way.fabric + (way.after_trial ? "_after_trial" : "");
                         });

}  // namespace
}  // namespace collectives::testing
