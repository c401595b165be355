#include "launcher_rendezvous.hpp"

#include "base/hash.hpp"
#include "bootstrap/launchers.hpp"

namespace collectives::cli::hosts {
namespace {

// What is in the way may be the last moments of an earlier job.
constexpr std::chrono::seconds kDenialTime{3};

bootstrap::RendezvousAddress beside(bootstrap::RendezvousAddress address) {
  switch (address.scheme) {
    case bootstrap::RendezvousAddress::Scheme::file:
      address.name += "/launchers";
      break;
    case bootstrap::RendezvousAddress::Scheme::local:
      address.name = fmt::format("launchers-{}", mix(0, address.name));
      break;
    case bootstrap::RendezvousAddress::Scheme::tcp:
      address.port = bootstrap::port_beside(address.port, "launchers");
      break;
  }
  return address;
}

}  // namespace

LauncherRendezvous::LauncherRendezvous(net::EventLoop& loop, const Credentials& credentials,
                                       const bootstrap::Settings& settings, Publisher& publisher,
                                       Handlers handlers)
    : loop_(loop),
      credentials_(credentials),
      publisher_(publisher),
      handlers_(std::move(handlers)) {
  using bootstrap::RendezvousPoint;
  if (settings.announced) {
    points_.emplace_back(
        RendezvousPoint::open(*settings.announced, bootstrap::choose_interface(settings, false)));
  }
  for (const bootstrap::RendezvousAddress& address :
       bootstrap::parse_rendezvous(settings.rendezvous)) {
    const std::string interface =
        bootstrap::choose_interface(settings, address.is_confined_to_host());
    points_.emplace_back(RendezvousPoint::open(beside(address), interface));
  }
}

net::Reachability LauncherRendezvous::reachability() const {
  return points_.front().place->reachability();
}

void LauncherRendezvous::search(bool takes_over) {
  for (Point& point : points_) {
    if (point.server && point.place->was_taken_over()) {
      point.server.reset();
      point.place->release();
    }
    if (!point.server) {
      std::vector<Descriptor> listeners =
          takes_over ? point.place->take_over(true) : point.place->claim();
      if (!listeners.empty()) point.server = publisher_.serve(std::move(listeners));
    }
    if (point.server) {
      point.subscription.reset();
      point.trouble.clear();
      point.denied_since.reset();
    } else {
      subscribe(point);
    }
  }
}

void LauncherRendezvous::subscribe(Point& point) {
  std::vector<net::Endpoint> endpoints = point.place->server();
  if (endpoints.empty()) {
    point.trouble = point.place->why_unknown();
    return;
  }
  std::string text;
  for (const net::Endpoint& endpoint : endpoints) text += endpoint.text() + " ";
  if (std::exchange(point.endpoints, text) == text && point.subscription) return;

  point.trouble = text + "does not answer";
  point.denied_since.reset();
  const auto on_update = [this, &point](const Update& update) {
    point.trouble.clear();
    point.denied_since.reset();
    handlers_.on_update(update);
  };
  const auto on_failure = [&point](const net::DialResult& result) {
    point.trouble = result.reason;
    if (result.status != net::DialResult::Status::denied) return point.denied_since.reset();
    point.denied_since = point.denied_since.value_or(Clock::now());
  };
  point.subscription.emplace(loop_, credentials_, std::move(endpoints), kAnyLauncher,
                             Subscription::Handlers{handlers_.request, on_update, on_failure});
}

std::optional<std::string> LauncherRendezvous::denial() const {
  for (const Point& point : points_) {
    if (point.denied_since && Clock::now() > *point.denied_since + kDenialTime)
      return point.trouble;
  }
  return {};
}

void LauncherRendezvous::stop_searching() {
  for (Point& point : points_) point.subscription.reset();
}

}  // namespace collectives::cli::hosts
