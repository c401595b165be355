// Tries TCP from every host to every other.
#pragma once

#include <map>

#include "doctor_group.hpp"
#include "link_probe.hpp"
#include "net/acceptor.hpp"

namespace collectives::cli {

/// From one host's index to another's.
using HostPair = std::pair<int, int>;
using LinkResults = std::map<HostPair, LinkResult>;

/// What a good link of this cluster carries. It is the upper quartile, since one bad host of three
/// spoils four links of six. 0 if no link works.
double typical_rate(const LinkResults& links);

bool is_slow(const LinkResult& link, double typical);

/// Each host of the group runs one, and all come to hold the same results.
class LinkSurvey {
 public:
  LinkSurvey(net::EventLoop& loop, DoctorGroup& group, const std::string& secret);

  /// Throws `bootstrap` if a host drops out. The results so far remain.
  void run();

  [[nodiscard]] const LinkResults& results() const { return results_; }

 private:
  struct Finding {
    int from = 0;
    int to = 0;
    LinkResult result;

    static auto fields(auto& self) { return std::tie(self.from, self.to, self.result); }
  };

  void connect(const std::vector<HostPair>& links);
  void measure(const std::vector<HostPair>& links);
  void share(const std::vector<Finding>& own);

  net::EventLoop& loop_;
  DoctorGroup& group_;
  int self_;
  net::Key key_;
  LinkResults results_;
  std::map<HostPair, Descriptor> sockets_;
  net::Acceptor acceptor_;
};

}  // namespace collectives::cli
