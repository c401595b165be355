#include "bootstrap/interface_filter.hpp"

#include "bootstrap/settings.hpp"
#include "support/errors.hpp"

namespace collectives::testing {
namespace {

std::optional<bootstrap::InterfaceFilter> filter_of(const std::map<std::string, std::string>& set) {
  const auto environment = [&](const char* name) {
    return set.contains(name) ? std::optional(set.at(name)) : std::nullopt;
  };
  return bootstrap::read_settings({}, environment).interface_filter;
}

std::string interface_for(const std::string& variable, const std::string& value) {
  const auto at = [](const char* address) { return net::Endpoint::numeric(address, 0).value(); };
  const std::vector<net::InterfaceAddress> host{{"lo", at("127.0.0.1")},
                                                {"docker0", at("172.17.0.1"), false},
                                                {"eth10", at("10.0.0.1")},
                                                {"eth1", at("10.1.0.1")},
                                                {"ib0", at("fd00::1")}};
  return filter_of({{variable, value}}).value().choose(host);
}

TEST(InterfaceFilter, NcclsHasPrefixesExclusionsAndWholeNames) {
  for (const auto& [value, expected] :
       std::map<std::string, std::string>{{"eth1", "eth10"},
                                          {"=eth1", "eth1"},
                                          {"bond,ib,eth", "ib0"},
                                          {"=eth,ib0", "ib0"},
                                          {"^eth", "ib0"},
                                          {"^lo,ib", "eth10"},
                                          {"^=eth10,eth", "eth1"},
                                          {"^eth,ib", "lo"},
                                          {"lo", "lo"},
                                          {" ,ib0:5000\r", "ib0"}}) {
    EXPECT_EQ(interface_for("NCCL_SOCKET_IFNAME", value), expected) << value;
  }
}

TEST(InterfaceFilter, GloosHasOnlyWholeNames) {
  EXPECT_EQ(interface_for("GLOO_SOCKET_IFNAME", "eth1"), "eth1");
  EXPECT_EQ(interface_for("GLOO_SOCKET_IFNAME", "ib1,ib0,eth1"), "ib0");
  for (const std::string value : {"eth", "^lo", "docker0"}) {
    expect_invalid([&] { interface_for("GLOO_SOCKET_IFNAME", value); },
                   {"GLOO_SOCKET_IFNAME is \"" + value, "eth1 (10.1.0.1)"});
  }
}

TEST(InterfaceFilter, OursComesFirstAndThenGloos) {
  EXPECT_FALSE(filter_of({{"COLLECTIVES_INTERFACE", "lo"}, {"GLOO_SOCKET_IFNAME", "a"}}));
  EXPECT_FALSE(filter_of({{"NCCL_SOCKET_IFNAME", "^"}, {"GLOO_SOCKET_IFNAME", " "}}));
  EXPECT_EQ(filter_of({{"NCCL_SOCKET_IFNAME", "b"}, {"GLOO_SOCKET_IFNAME", "a"}}).value().text(),
            "GLOO_SOCKET_IFNAME=a");
}

}  // namespace
}  // namespace collectives::testing
