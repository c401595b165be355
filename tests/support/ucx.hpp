// UCX for tests, over the fabrics that need no hardware.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace collectives::testing {

/// Values of JobSpec::transport: "ucx_shm"; "ucx_shm_far", with the long chunks that are read in
/// place between hosts; and from UCX 1.14, "ucx_tcp". Empty in a build that tests no UCX.
/// With TEST_UCX=verbs, as in scripts/rdma-guest, only "ucx_verbs".
std::vector<std::string> ucx_fabrics();

bool tests_ucx_on_verbs();

/// Sets the environment so that UCX starts on that fabric, and on loopback or Soft-RoCE alone.
/// There is also "ucx_sysv", in which no process reads another's memory, as between hosts.
void confine_ucx_to(const std::string& fabric);

/// For an OnTransport suite.
#define ON_UCX(Suite)                                                                           \
  INSTANTIATE_TEST_SUITE_P(                                                                     \
      Over, Suite, ::testing::ValuesIn(kOnDevice ? std::vector<std::string>() : ucx_fabrics()), \
      [](const auto& test) { return test.param; })

}  // namespace collectives::testing
