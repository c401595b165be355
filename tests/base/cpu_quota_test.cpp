// On made-up trees of cgroups. The doctor's tests try a real one where they may.
#include "base/cpu_quota.hpp"

#include <gtest/gtest.h>

#include <fstream>

#include "support/scratch.hpp"

namespace collectives::testing {
namespace {

class CpuQuotas : public ::testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    std::ofstream(folder_.path() / name, std::ios::app) << text << '\n';
  }

  void mount(const std::string& top, const std::string& point, const std::string& rest) {
    write("mountinfo",
          "37 36 0:33 " + top + " " + (folder_.path() / point).string() + " rw shared:9 - " + rest);
  }

  [[nodiscard]] std::vector<double> cores() const {
    std::vector<double> cores;
    for (const CpuQuota& quota : cpu_quotas(folder_.path())) cores.push_back(quota.cores());
    return cores;
  }

 private:
  ScratchDirectory folder_;
};

TEST_F(CpuQuotas, OfVersion2AreFoundInEveryAncestor) {
  write("cgroup", "0::/pods/pod:a/task");
  mount("/", "a\\040b", "cgroup2 cgroup2 rw");
  write("a b/pods/cpu.max", "400000 100000");
  write("a b/pods/pod:a/cpu.max", "max 100000");
  write("a b/pods/pod:a/task/cpu.max", "25000 50000");
  write("a b/pods/other/cpu.max", "1000 100000");
  EXPECT_EQ(cores(), (std::vector{4.0, 0.5}));
}

TEST_F(CpuQuotas, AContainerOfVersion2SeesItsOwnAtTheTop) {
  write("cgroup", "0::/");
  mount("/", "fs", "cgroup2 cgroup rw");
  write("fs/cpu.max", "150000 100000");
  EXPECT_EQ(cores(), std::vector{1.5});
}

TEST_F(CpuQuotas, AContainerOfVersion1IsFoundInTheMountOfItsController) {
  write("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f/inner\n0::/");
  mount("/docker/1f", "cpu", "cgroup cgroup rw,cpu,cpuacct");
  mount("/docker/1", "neighbour", "cgroup cgroup rw,cpu,cpuacct");
  mount("/", "cpuset", "cgroup cgroup rw,cpuset");
  mount("/", "unified", "cgroup2 cgroup2 rw");
  write("cpu/cpu.cfs_quota_us", "200000");
  write("cpu/cpu.cfs_period_us", "100000");
  write("cpu/inner/cpu.cfs_quota_us", "-1");
  write("cpu/inner/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cores(), std::vector{2.0});
}

TEST_F(CpuQuotas, WhatCannotBeReadIsNoQuota) {
  EXPECT_TRUE(cores().empty());
  write("cgroup", "0::/../outside");
  mount("/", "fs", "cgroup2 cgroup2 rw");
  write("fs/cpu.max", "100000 100000");
  EXPECT_TRUE(cores().empty());
}

}  // namespace
}  // namespace collectives::testing
