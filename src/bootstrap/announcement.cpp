#include "bootstrap/announcement.hpp"

#include <sstream>

#include "base/fail.hpp"
#include "bootstrap/launcher_services.hpp"
#include "bootstrap/launchers.hpp"
#include "net/handshake.hpp"
#include "net/key.hpp"
#include "net/listeners.hpp"

namespace collectives::bootstrap {
namespace {

struct Announcement {
  std::string secret;
  Contact contact;
  Descriptor reservation;  // On rank 0: keeps the port for the process's later start-ups.
};

std::string text_of(const Announcement& announcement) {
  const Contact& contact = announcement.contact;
  std::string text = format_text("{},{},{},{},{}", net::kProtocolVersion, announcement.secret,
                                 contact.domain, contact.port, contact.local_address);
  for (const std::string& address : contact.addresses) {
    if (text.size() + address.size() < kLongestAnnouncement) text += "," + address;
  }
  return text;
}

void parse_announcement(const std::string& text, Announcement& announcement) {
  std::vector<std::string> fields;
  std::istringstream stream(text);
  for (std::string field; std::getline(stream, field, ',');) fields.push_back(field);
  const auto port = fields.size() >= 5 ? parse_integer(fields[3], 1, 65535) : std::nullopt;
  if (!port || fields[0] != std::to_string(net::kProtocolVersion) || fields[1].empty()) {
    fail(ErrorCode::bootstrap, "rank 0 runs another version of the library.");
  }
  announcement.secret = fields[1];
  announcement.contact.domain = fields[2];
  announcement.contact.port = static_cast<std::uint16_t>(*port);
  announcement.contact.local_address = fields[4];
  announcement.contact.addresses.assign(fields.begin() + 5, fields.end());
}

Announcement ask_launcher(const Settings& settings, Instant deadline) {
  Announcement announcement;
  const auto announce = [&] {
    announcement.secret = net::random_name() + net::random_name();
    announcement.reservation =
        net::reserve_port(choose_interface(settings, false), announcement.contact);
    return text_of(announcement);
  };
  const auto broadcast =
      settings.rendezvous == kThroughPmix ? broadcast_through_pmix : broadcast_through_pmi;
  try {
    parse_announcement(broadcast(announce, deadline), announcement);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::bootstrap) throw;
    throw Error(ErrorCode::bootstrap,
                format_text("cannot learn from the launcher where to meet: {} With "
                            "COLLECTIVES_RENDEZVOUS set, it is not asked.",
                            error.what()),
                {error.culprits().begin(), error.culprits().end()});
  }
  return announcement;
}

}  // namespace

void await_announcement(Settings& settings, Milliseconds timeout) {
  if (!is_announced(settings.rendezvous)) return;
  static const Announcement announcement = ask_launcher(settings, Clock::now() + timeout);
  settings.announced = announcement.contact;
  if (settings.secret.empty()) settings.secret = announcement.secret;
}

}  // namespace collectives::bootstrap
