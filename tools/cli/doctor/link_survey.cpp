#include "link_survey.hpp"

#include <list>

#include "base/text.hpp"

namespace collectives::cli {
namespace {

constexpr double kSlowShare = 0.25;

/// In a step each host has one partner at most, and data flows one way. So no probe competes with
/// another for a host's interface, not even with its acknowledgements.
int step_of(HostPair link, int hosts) {
  return 2 * ((link.first + link.second) % hosts) + (link.first > link.second ? 1 : 0);
}

}  // namespace

double typical_rate(const LinkResults& links) {
  std::vector<double> rates;
  for (const auto& [pair, link] : links) {
    if (link.fault.empty()) rates.push_back(link.bytes_per_second);
  }
  std::ranges::sort(rates);
  return rates.empty() ? 0 : rates[rates.size() * 3 / 4];
}

bool is_slow(const LinkResult& link, double typical) {
  return link.fault.empty() && link.bytes_per_second < kSlowShare * typical;
}

LinkSurvey::LinkSurvey(net::EventLoop& loop, DoctorGroup& group, const std::string& secret)
    : loop_(loop),
      group_(group),
      self_(*group.own_index()),
      key_(secret),
      acceptor_(
          loop, key_, group.take_listeners(),
          [this](const net::Purpose& purpose) {
            return purpose == net::Purpose{.from = purpose.from, .to = self_}
                       ? net::HandshakeStatus::accepted
                       : net::HandshakeStatus::wrong_listener;
          },
          [this](const net::Purpose& purpose, net::Session session) {
            sockets_[{purpose.from, self_}] = std::move(session.socket);
          }) {
  acceptor_.expect(static_cast<int>(group.hosts().size()));
}

void LinkSurvey::run() {
  std::vector<HostPair> links;
  for (int from = 0; from < std::ssize(group_.hosts()); ++from) {
    for (int to = 0; to < std::ssize(group_.hosts()); ++to) {
      if (from != to) links.emplace_back(from, to);
    }
  }
  connect(links);
  measure(links);

  // A busy moment on either host makes a good link look slow once.
  const double typical = typical_rate(results_);
  std::erase_if(links, [&](HostPair link) { return !is_slow(results_.at(link), typical); });
  if (links.empty()) return;
  connect(links);
  measure(links);
}

// All at once, so that any number of silent links cost one wait.
void LinkSurvey::connect(const std::vector<HostPair>& links) {
  std::map<int, LinkResult> faults;  // By receiver, until its dialler has connected.
  std::list<net::Dialer> dialers;
  std::size_t answers = 0;
  Clock::duration limit = kLongestProbe;
  for (const HostPair& link : links) {
    if (link.first != self_) continue;
    const int to = link.second;
    const std::vector<net::Endpoint> endpoints =
        net::endpoints_of(group_.hosts()[to].contact, SocketKind::network, local_domain());
    limit = std::max<Clock::duration>(
        limit, kLongestProbe + net::Dialer::kAttemptTime * (std::ssize(endpoints) - 1));
    std::vector<std::string> addresses(endpoints.size());
    std::ranges::transform(endpoints, addresses.begin(), &net::Endpoint::text);
    faults[to].fault = format_text("no answer from {}", joined(addresses, " or "));
    dialers.emplace_back(loop_, key_, endpoints, net::Purpose{.from = self_, .to = to},
                         [&, to](net::DialResult result) {
                           ++answers;
                           faults[to].fault = result.reason;
                           if (result.session) faults.erase(to);
                           sockets_[{self_, to}] = std::move(result.session.socket);
                         });
  }
  loop_.run_until([&] { return answers == dialers.size(); }, Clock::now() + limit);
  dialers.clear();

  std::vector<Finding> findings;
  findings.reserve(faults.size());
  for (const auto& [to, result] : faults) findings.push_back({self_, to, result});
  share(findings);
}

void LinkSurvey::measure(const std::vector<HostPair>& links) {
  std::map<int, std::vector<HostPair>> steps;
  for (const HostPair& link : links) {
    if (results_.contains(link) && !results_[link].fault.empty()) continue;
    steps[step_of(link, static_cast<int>(group_.hosts().size()))].push_back(link);
  }
  for (const auto& [step, its_links] : steps) {
    std::vector<Finding> findings;
    for (const HostPair& link : its_links) {
      if (link.first == self_) send_probe(std::move(sockets_[link]));
      if (link.second != self_) continue;
      findings.push_back({link.first, self_, receive_probe(std::move(sockets_[link]))});
    }
    share(findings);
  }
}

void LinkSurvey::share(const std::vector<Finding>& own) {
  for (const std::string& message : group_.all_gather(wire::encode(own))) {
    const std::vector<Finding> findings = wire::decode<std::vector<Finding>>(message).value();
    for (const Finding& finding : findings) results_[{finding.from, finding.to}] = finding.result;
  }
}

}  // namespace collectives::cli
