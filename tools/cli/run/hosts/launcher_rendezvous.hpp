#pragma once

#include "bootstrap/rendezvous_point.hpp"
#include "bootstrap/settings.hpp"
#include "publisher.hpp"
#include "subscription.hpp"

namespace collectives::cli::hosts {

/// Where launchers first hear of each other. It lies beside the job's rendezvous, which is left to
/// the ranks. Whoever can serves it, and a launcher that misses a host looks there too: so a
/// successor that knows only its own address is found.
class LauncherRendezvous {
 public:
  struct Handlers {
    std::function<Subscribe()> request;
    std::function<void(const Update&)> on_update;
  };

  LauncherRendezvous(net::EventLoop& loop, const Credentials& credentials,
                     const bootstrap::Settings& settings, Publisher& publisher, Handlers handlers);

  /// From where a launcher that meets here must be reachable.
  [[nodiscard]] net::Reachability reachability() const;

  /// Serves what it can, and subscribes to what others serve. It is to be called again and again.
  /// The one that `takes_over` does so even from a launcher that has not let go.
  void search(bool takes_over);
  void stop_searching();

  /// What keeps it from the first address of the rendezvous. Empty if nothing does.
  [[nodiscard]] const std::string& trouble() const { return points_.front().trouble; }

  /// Empty unless what serves it has another secret or version, and has not made way by now.
  [[nodiscard]] std::optional<std::string> denial() const;

 private:
  struct Point {
    std::unique_ptr<bootstrap::RendezvousPoint> place;
    std::unique_ptr<net::Acceptor> server{};
    std::string endpoints{};  // Of the subscription.
    std::optional<Subscription> subscription{};
    std::string trouble{};
    std::optional<Instant> denied_since{};
  };

  void subscribe(Point& point);

  net::EventLoop& loop_;
  const Credentials& credentials_;
  Publisher& publisher_;
  Handlers handlers_;
  std::list<Point> points_;
};

}  // namespace collectives::cli::hosts
