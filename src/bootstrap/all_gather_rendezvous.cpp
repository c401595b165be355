// Three rounds of the caller's all-gather, of which a reader learns nothing that helps it into the
// job: the first two agree on a key, and the third carries each MemberInfo, sealed with it.
#include <algorithm>

#include "base/fail.hpp"
#include "bootstrap/member_info.hpp"
#include "bootstrap/rendezvous.hpp"
#include "net/key_exchange.hpp"

namespace collectives::bootstrap {
namespace {

constexpr std::uint32_t kLongestInfo = 1 << 20;

struct KeyShare {
  std::uint64_t magic = net::kMagic;
  std::uint32_t version = net::kProtocolVersion;
  net::Digest domain{};
  net::Digest public_key{};

  static auto fields(auto& self) {
    return std::tie(self.magic, self.version, self.domain, self.public_key);
  }
};

/// An encoded MemberInfo has no fixed length, so its length goes first.
struct InfoHeader {
  std::uint32_t length = 0;
  net::Digest link{};  // Of the key exchange.

  static auto fields(auto& self) { return std::tie(self.length, self.link); }
};

std::vector<std::string> exchange(const AllGather& all_gather, const std::string& mine, int size) {
  std::string all(mine.size() * size, '\0');
  try {
    all_gather(std::as_bytes(std::span(mine)), std::as_writable_bytes(std::span(all)));
  } catch (...) {
    fail(ErrorCode::bootstrap, "create: the caller's all_gather failed: {}",
         current_error().what());
  }
  std::vector<std::string> parts;
  parts.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    parts.push_back(all.substr(rank * mine.size(), mine.size()));
  return parts;
}

[[noreturn]] void fail_garbled(std::size_t rank) {
  fail(ErrorCode::bootstrap,
       "create: the caller's all_gather did not put rank {0}'s bytes in place {0}, or that rank "
       "runs another version of the library.",
       rank);
}

std::vector<KeyShare> exchange_shares(const AllGather& all_gather, const KeyShare& mine, int size) {
  std::vector<KeyShare> shares;
  for (const std::string& bytes : exchange(all_gather, wire::encode(mine), size)) {
    const KeyShare share = *wire::decode<KeyShare>(bytes);
    if (share.magic != net::kMagic || share.version != net::kProtocolVersion) {
      fail_garbled(shares.size());
    }
    shares.push_back(share);
  }
  return shares;
}

net::Digest link_neighbours(net::KeyExchange& keys, std::span<const KeyShare> shares, int rank) {
  std::vector<net::Digest> public_keys(shares.size());
  std::ranges::transform(shares, public_keys.begin(), &KeyShare::public_key);
  // By its index and not by its rank, so that a rank which two processes claim can be named later.
  const std::size_t index = std::ranges::find(public_keys, keys.public_key()) - public_keys.begin();
  const auto link = index < public_keys.size() ? keys.link(public_keys, index) : std::nullopt;
  if (!link) fail_garbled(rank);
  return *link;
}

/// Returns all but the listeners.
RendezvousResult exchange_infos(const AllGather& all_gather, const control::MemberInfo& info,
                                const net::KeyExchange& keys, const net::Digest& link) {
  const std::string plain = wire::encode(info);
  const InfoHeader own{static_cast<std::uint32_t>(plain.size() + net::Key::kSealBytes), link};
  std::vector<std::uint32_t> lengths;
  std::vector<net::Digest> links;
  for (const std::string& bytes : exchange(all_gather, wire::encode(own), info.size)) {
    const InfoHeader header = *wire::decode<InfoHeader>(bytes);
    if (header.length > kLongestInfo) fail_garbled(lengths.size());
    lengths.push_back(header.length);
    links.push_back(header.link);
  }

  RendezvousResult met{.secret = keys.secret(links)};
  const net::Key key(met.secret);
  std::string mine = key.seal(plain);
  mine.resize(std::ranges::max(lengths));
  for (const std::string& bytes : exchange(all_gather, mine, info.size)) {
    const std::size_t rank = met.infos.size();
    const auto opened = key.unseal(std::string_view(bytes).substr(0, lengths[rank]));
    auto other = opened ? wire::decode<control::MemberInfo>(*opened) : std::nullopt;
    if (!other) fail_garbled(rank);
    met.infos.push_back(std::move(*other));
  }
  return met;
}

void check_ranks(const std::vector<control::MemberInfo>& infos) {
  std::vector<const control::MemberInfo*> claims;
  claims.reserve(infos.size());
  for (const control::MemberInfo& info : infos) claims.push_back(&info);
  if (const auto conflict = find_conflict(claims)) throw Error(*conflict);
  for (std::size_t rank = 0; rank < infos.size(); ++rank) {
    if (infos[rank].id != static_cast<int>(rank)) fail_garbled(rank);
  }
}

}  // namespace

RendezvousResult meet_by_all_gather(const AllGather& all_gather, const Settings& settings,
                                    control::MemberInfo info) {
  net::KeyExchange keys;
  const KeyShare mine{.domain = net::digest_of(local_domain()), .public_key = keys.public_key()};
  const std::vector<KeyShare> shares = exchange_shares(all_gather, mine, info.size);
  const net::Digest link = link_neighbours(keys, shares, info.id);

  const bool one_host = std::ranges::count(shares, mine.domain, &KeyShare::domain) == info.size;
  net::Listeners listeners = net::open_listeners({one_host, choose_interface(settings, one_host)});
  info.contact = std::move(listeners.contact);

  RendezvousResult met = exchange_infos(all_gather, info, keys, link);
  check_ranks(met.infos);
  met.listeners = std::move(listeners.sockets);
  if (!settings.secret.empty()) met.secret = settings.secret;
  return met;
}

}  // namespace collectives::bootstrap
