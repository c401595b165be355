#include "bootstrap/rendezvous_point.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/host.hpp"
#include "bootstrap/files.hpp"
#include "bootstrap/name_lookup.hpp"
#include "net/handshake.hpp"

namespace collectives::bootstrap {
namespace {

/// No listener if the address is taken, or is another host's.
std::vector<Descriptor> as_claim(net::SocketResult result, const std::string& where) {
  std::vector<Descriptor> listeners;
  if (result.socket) {
    listeners.push_back(std::move(result.socket));
  } else if (result.error != EADDRINUSE && result.error != EADDRNOTAVAIL &&
             result.error != EAFNOSUPPORT) {
    throw system_error("listen at " + where, result.error);
  }
  return listeners;
}

class LocalPoint final : public RendezvousPoint {
 public:
  LocalPoint(const std::string& name, std::string network_interface)
      : endpoint_(net::Endpoint::local(std::string(net::kListenerPrefix) +
                                       std::to_string(geteuid()) + "/" + name)),
        interface_(std::move(network_interface)) {}

  std::vector<Descriptor> claim() override {
    return as_claim(listen_at(endpoint_), endpoint_.text());
  }
  std::vector<net::Endpoint> server() override { return {endpoint_}; }
  [[nodiscard]] std::string why_unknown() const override { return {}; }
  net::Reachability reachability() override {
    return {.one_host = true, .network_interface = interface_};
  }

 private:
  net::Endpoint endpoint_;
  std::string interface_;
};

class TcpPoint final : public RendezvousPoint {
 public:
  TcpPoint(RendezvousAddress address, std::string network_interface)
      : address_(std::move(address)),
        interface_(std::move(network_interface)),
        lookup_(address_.name, address_.port) {}

  std::vector<Descriptor> claim() override {
    const std::vector<net::Endpoint> endpoints = server();
    const auto own = std::ranges::find_if(endpoints, is_own);
    if (own == endpoints.end()) return {};
    // Other hosts may resolve a name to another of this host's addresses than it does itself.
    const bool exact =
        address_.name != kThisHost &&
        (address_.is_confined_to_host() || net::Endpoint::numeric(address_.name, 0) ||
         (!interface_.empty() && own->address() == net::address_of_interface(interface_)));
    return as_claim(exact ? listen_at(*own) : net::listen_everywhere(address_.port), own->text());
  }

  std::vector<net::Endpoint> server() override {
    if (address_.name == kThisHost) return on_loopback();
    const std::vector<net::Endpoint>& found = lookup_.endpoints();
    const bool names_this_host = address_.name == host_name() || address_.name == "localhost";
    return found.empty() && names_this_host ? on_loopback() : found;
  }

  bool awaits_name() override { return server().empty(); }

  bool has_moved_from(const std::vector<net::Endpoint>& earlier) override {
    const std::vector<net::Endpoint> now = server();
    const auto remains = [&](const net::Endpoint& endpoint) {
      return std::ranges::count(now, endpoint.text(), &net::Endpoint::text) != 0;
    };
    return std::ranges::none_of(earlier, remains) && std::ranges::none_of(earlier, is_own);
  }

  [[nodiscard]] std::string why_unknown() const override {
    return "the name " + address_.name + " does not resolve";
  }

  net::Reachability reachability() override {
    net::Reachability reachability{address_.is_confined_to_host(), interface_, {}, address_.port};
    for (const net::Endpoint& endpoint : server()) {
      if (!reachability.route) reachability.route = net::route_to(endpoint);
    }
    return reachability;
  }

 private:
  static bool is_own(const net::Endpoint& endpoint) {
    const auto any_port = net::Endpoint::numeric(endpoint.address(), 0);
    return any_port && listen_at(*any_port).socket;
  }

  [[nodiscard]] std::vector<net::Endpoint> on_loopback() const {
    return net::Endpoint::resolve(net::address_of_interface("lo"), address_.port);
  }

  RendezvousAddress address_;
  std::string interface_;
  NameLookup lookup_;
};

class AnnouncedPoint final : public RendezvousPoint {
 public:
  AnnouncedPoint(Contact contact, std::string network_interface)
      : contact_(std::move(contact)), interface_(std::move(network_interface)) {}

  // By the domain and not by the addresses: every host's container bridge may have the same one.
  std::vector<Descriptor> claim() override {
    const std::vector<net::Endpoint> own = server();
    if (contact_.domain != local_domain() || own.empty()) return {};
    return as_claim(
        interface_.empty() ? net::listen_everywhere(contact_.port) : listen_at(own.front()),
        own.front().text());
  }

  std::vector<net::Endpoint> server() override {
    return net::endpoints_of(contact_, SocketKind::network, local_domain());
  }

  [[nodiscard]] std::string why_unknown() const override {
    return "the host of rank 0 has no address but loopback";
  }

  net::Reachability reachability() override { return {.network_interface = interface_}; }

 private:
  Contact contact_;
  std::string interface_;
};

/// The server holds a lock on the file `lock`, and says where it listens in the file `server`.
class FilePoint final : public RendezvousPoint {
 public:
  FilePoint(const std::filesystem::path& directory, std::string network_interface)
      : lock_path_(directory / "lock"),
        server_path_(directory / "server"),
        interface_(std::move(network_interface)) {
    make_directories(directory);
  }

  ~FilePoint() override { release(); }

  void release() noexcept override {
    try {
      if (lock_ && !was_taken_over()) unlink(server_path_.c_str());
    } catch (...) {  // NOLINT(bugprone-empty-catch): a server file that stays is harmless.
    }
    lock_ = {};
  }

  [[nodiscard]] bool has_files() const override { return true; }

  [[nodiscard]] bool was_taken_over() const override {
    struct stat held{};
    struct stat named{};
    return fstat(lock_.get(), &held) != 0 || stat(lock_path_.c_str(), &named) != 0 ||
           held.st_ino != named.st_ino || read_small_file(server_path_) != server_file_;
  }

  std::vector<Descriptor> take_over(bool leads_job) override {
    if (!leads_job) return {};
    unlink(lock_path_.c_str());
    return claim();
  }

  std::vector<Descriptor> claim() override {
    Descriptor file = open_file(lock_path_, O_RDWR | O_CREAT);
    if (!file) throw system_error("open " + lock_path_.string(), errno);
    if (!try_lock(file)) {
      if (errno == EAGAIN || errno == EACCES) return {};
      throw system_error("lock " + lock_path_.string(), errno);
    }
    lock_ = std::move(file);
    unlink(server_path_.c_str());
    net::Listeners listeners = net::open_listeners(reachability());
    server_file_ = wire::encode(ServerFile{.contact = listeners.contact});
    publish_file(server_path_, server_file_, IfPresent::replace);
    return std::move(listeners.sockets);
  }

  std::vector<net::Endpoint> server() override {
    const auto file = wire::decode<ServerFile>(read_small_file(server_path_).value_or(""));
    if (!file || file->magic != net::kMagic || file->version != net::kProtocolVersion) return {};
    return net::endpoints_of(file->contact, SocketKind::local, local_domain());
  }

  [[nodiscard]] std::string why_unknown() const override {
    return "a process has locked " + lock_path_.string() + ", but " + server_path_.string() +
           " is missing or was written by another version of the library";
  }

  net::Reachability reachability() override { return {.network_interface = interface_}; }

 private:
  struct ServerFile {
    std::uint64_t magic = net::kMagic;
    std::uint32_t version = net::kProtocolVersion;
    Contact contact;

    static auto fields(auto& self) { return std::tie(self.magic, self.version, self.contact); }
  };

  // These locks belong to the open file, so they also tell threads of one process apart.
  static bool try_lock(const Descriptor& file) {
    const struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return TEMP_FAILURE_RETRY(fcntl(file.get(), F_OFD_SETLK, &whole)) == 0;
  }

  std::filesystem::path lock_path_;
  std::filesystem::path server_path_;
  std::string interface_;
  Descriptor lock_;
  std::string server_file_;  // As this process has written it.
};

}  // namespace

std::unique_ptr<RendezvousPoint> RendezvousPoint::open(const RendezvousAddress& address,
                                                       const std::string& network_interface) {
  switch (address.scheme) {
    case RendezvousAddress::Scheme::file:
      return std::make_unique<FilePoint>(address.name, network_interface);
    case RendezvousAddress::Scheme::tcp:
      return std::make_unique<TcpPoint>(address, network_interface);
    case RendezvousAddress::Scheme::local:
      break;
  }
  return std::make_unique<LocalPoint>(address.name, network_interface);
}

std::unique_ptr<RendezvousPoint> RendezvousPoint::open(const Contact& contact,
                                                       const std::string& network_interface) {
  return std::make_unique<AnnouncedPoint>(contact, network_interface);
}

}  // namespace collectives::bootstrap
