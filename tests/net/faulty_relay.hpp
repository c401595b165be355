// A network on loopback that resets connections, damages bytes, and shows what it has carried.
#pragma once

#include <list>
#include <random>

#include "net/event_loop.hpp"
#include "net/sockets.hpp"

namespace collectives::testing {

class FaultyRelay {
 public:
  /// Each is the chance, for a packet of 1,400 bytes, of one in so many. 0: never.
  struct Faults {
    unsigned damage = 0;
    unsigned reset = 0;
  };

  FaultyRelay(net::EventLoop& loop, net::Endpoint target, std::mt19937_64& random);

  [[nodiscard]] net::Endpoint endpoint() const { return net::Endpoint::of(listener_); }

  /// Connections are refused from now on.
  void close();

  Faults faults;
  std::string carried;  ///< The first MiB, of both directions.
  int resets = 0;
  int damages = 0;

 private:
  struct Side {
    Descriptor socket;
    std::string unsent{};
    std::optional<net::EventLoop::Watch> watch{};
  };
  using Connections = std::list<std::array<Side, 2>>;

  void accept();
  void forward(Connections::iterator connection);
  bool read_into(Side& to, Side& from);
  bool one_in(unsigned count) { return count != 0 && random_() % count == 0; }

  net::EventLoop& loop_;
  net::Endpoint target_;
  std::mt19937_64& random_;
  Descriptor listener_;
  std::optional<net::EventLoop::Watch> watch_;
  Connections connections_;
};

}  // namespace collectives::testing
