#pragma once

#include <list>

#include "messages.hpp"
#include "net/dialer.hpp"
#include "net/message_link.hpp"

namespace collectives::cli::hosts {

/// Gets the Updates of one launcher. It dials again whenever the connection breaks or falls silent.
class Subscription {
 public:
  /// None of them may destroy the Subscription.
  struct Handlers {
    std::function<Subscribe()> request;

    /// The times of its entries are on this host's clock.
    std::function<void(const Update&)> on_update;
    std::function<void(const net::DialResult&)> on_failure;
  };

  Subscription(net::EventLoop& loop, const Credentials& credentials,
               std::vector<net::Endpoint> endpoints, LauncherId launcher, Handlers handlers);

  /// Sends the request again.
  void renew();

  /// This host's end of the latest connection.
  [[nodiscard]] const std::optional<net::Endpoint>& own_endpoint() const { return own_endpoint_; }

 private:
  void dial();
  void on_dialled(net::DialResult result);
  void on_message(std::string_view message);
  void convert_times(Update& update);

  net::EventLoop& loop_;
  const Credentials& credentials_;
  std::vector<net::Endpoint> endpoints_;
  net::Purpose purpose_;
  Handlers handlers_;

  std::list<net::Dialer> attempts_;  // The oldest first.
  Milliseconds pause_;
  net::EventLoop::Timer timer_;
  std::optional<net::MessageLink> link_;
  std::optional<net::Endpoint> own_endpoint_;

  std::optional<Clock::duration> clock_offset_;  // This host's time less the launcher's.
  Instant offset_measured_;
};

}  // namespace collectives::cli::hosts
