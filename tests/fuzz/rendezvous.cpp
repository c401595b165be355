// What founders and newcomers say at a rendezvous, and what they are told. All of them know the
// secret. Infos are only read: no address in one is ever dialled.
#include "bootstrap/rendezvous_server.hpp"
#include "control/protocol/join_client.hpp"
#include "control/protocol/join_queue.hpp"
#include "harness.hpp"
#include "net/dialer.hpp"

namespace collectives::fuzz {
namespace {

enum class Speech : std::uint8_t { arrivals, admission, join_request, spares_request, welcome };

constexpr std::size_t kSlots = 4;
constexpr std::size_t kStateCount = 3;
constexpr int kTurns = 32;

/// What a client in one of the slots does: an empty message stands for leaving.
std::string visit(std::uint8_t slot, const std::string& message) {
  return wire::encode(slot) + counted(message);
}

/// In a job with OnFailure::replace.
control::MemberInfo holder_of(int rank, MemberId id) {
  control::MemberInfo info = sample_info(id, 2);
  info.rank = rank;
  return info;
}

bool read_admission(std::string_view bytes) {
  const auto admission = decode_checked<bootstrap::RendezvousReply>(bytes);
  if (const auto* infos =
          admission ? std::get_if<std::vector<control::MemberInfo>>(&*admission) : nullptr) {
    require(control::Roster::of_founders(*infos).size() == std::ssize(*infos),
            "every card is a member's");
  }
  return admission.has_value();
}

bool serve_arrivals(Input& input) {
  net::EventLoop loop;
  const net::Key key("the rendezvous' secret");
  Listening listening;
  const bootstrap::RendezvousServer server(loop, key, std::move(listening.sockets),
                                           [](net::Session) {});
  const auto enter = [&] {
    std::optional<net::DialResult> result;
    const net::Dialer dial(loop, key, {listening.endpoint}, {},
                           [&](net::DialResult outcome) { result = std::move(outcome); });
    loop.run_until([&] { return result.has_value(); });
    require(static_cast<bool>(result->session), "the server goes on taking guests");
    return std::move(result->session);
  };

  bool answered = false;
  const auto on_reply = [&](std::string_view reply) {
    require(read_admission(reply), "the server's reply can be read");
    answered = true;
  };
  std::array<std::optional<net::MessageLink>, kSlots> clients;
  for (std::size_t visits = 0; visits < 4 * kSlots && !input.empty(); ++visits) {
    std::optional<net::MessageLink>& client = clients[input.take<std::uint8_t>() % kSlots];
    if (const std::string_view message = input.counted_bytes(); message.empty()) {
      client.reset();
    } else {
      if (!client) client.emplace(loop, enter(), on_reply, [&client] { client.reset(); });
      client->send(message);
    }
    turn(loop);
  }
  turn(loop);
  return answered;
}

/// Its far end has said all that it will, and takes whatever it is sent.
class Recording final : public control::ByteStream {
 public:
  explicit Recording(std::string_view said) : rest_(said) {}

  std::optional<std::size_t> write(std::span<const std::byte> bytes) override {
    return bytes.size();
  }
  std::optional<std::size_t> read(std::span<std::byte> bytes) override {
    // A pause after each read lets the other end answer in between.
    pauses_ = !pauses_;
    if (pauses_) return 0;
    const std::size_t count = rest_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
  bool pauses_ = false;
};

bool receive_newcomer(std::string_view bytes, OnFailure policy) {
  const bool replaces = policy == OnFailure::replace;
  std::array<float, kStateCount> weights{};
  const std::array state{Buffer(weights)};
  const control::Roster roster =
      control::Roster::of_founders(replaces ? std::vector{holder_of(0, 0), holder_of(1, 1)}
                                            : std::vector{sample_info(0, 2), sample_info(1, 2)});
  const Log log;
  control::JoinQueue queue({}, 0, {}, log);
  queue.set_feeders(roster.members());
  queue.add(std::make_unique<Recording>(bytes));
  queue.start_feeding({std::span(state).first(replaces ? 0 : 1), policy});
  for (int turn = 0; turn < kTurns; ++turn) queue.advance(roster, {});
  if (replaces) {
    for (const control::MemberInfo& chosen : roster.fill_vacancies(std::array{0}, queue.fed()))
      require(chosen.rank == 1, "a spare gets the vacant rank, whichever it asks for");
  }
  return queue.stage() == control::JoinQueue::Stage::fed;
}

bool read_welcome(std::string_view bytes) {
  std::array<float, kStateCount> weights{};
  const std::array state{Buffer(weights)};
  control::JoinClient client(std::make_unique<Recording>(bytes), {}, {state}, {}, Instant::max());
  std::optional<control::JoinClient::Result> result;
  for (int turn = 0; turn < kTurns && !result; ++turn) result = client.advance({});
  const auto* welcome = result ? std::get_if<control::Welcome>(&*result) : nullptr;
  if (welcome == nullptr) return false;

  const control::Roster roster = welcome->roster({});
  require(roster.contains(welcome->self) && roster.is_learner(welcome->self) &&
              roster[welcome->self].id == welcome->self,
          "a welcome makes its reader a learner");
  if (roster.founders()) {
    require(roster.by_rank(roster.members()).size() == welcome->founders.size(),
            "every member has a founder's rank");
  }
  return true;
}

bool feed_rendezvous(std::string_view bytes) {
  Input input(bytes);
  switch (static_cast<Speech>(input.take<std::uint8_t>() % 5)) {
    case Speech::arrivals:
      return serve_arrivals(input);
    case Speech::admission:
      return read_admission(input.rest());
    case Speech::join_request:
      return receive_newcomer(input.rest(), OnFailure::shrink);
    case Speech::spares_request:
      return receive_newcomer(input.rest(), OnFailure::replace);
    default:
      return read_welcome(input.rest());
  }
}

std::vector<std::string> rendezvous_seeds() {
  const auto arrival = [](MemberId id, int size, std::int64_t timeout_ms = 60'000) {
    return wire::encode(bootstrap::RendezvousRequest{sample_info(id, size), timeout_ms, 60'000});
  };
  const auto framed = [](const auto& message) { return wire::encode(wire::encode(message)); };
  const control::JoinRequest join_request{
      sample_info(0, 1), OnFailure::shrink, {{DataType::f32, kStateCount}}};
  const control::JoinRequest spares_request{holder_of(0, 0), OnFailure::replace, {}};
  const control::Welcome welcome{.self = 3,
                                 .voters = {sample_info(0, 2)},
                                 .first_learner = 2,
                                 .decision = {.newcomers = {sample_info(0, 1), sample_info(0, 1)}}};
  const std::vector founders{holder_of(0, 0), holder_of(1, 1)};
  const control::Welcome replacements_welcome{.self = 2,
                                              .voters = {founders[0]},
                                              .first_learner = 2,
                                              .decision = {.newcomers = {holder_of(1, 0)}},
                                              .founders = founders};
  const std::string feeding = wire::encode(Speech::welcome) +
                              framed(control::ToNewcomer(control::KeepWaiting{})) +
                              framed(control::ToNewcomer(control::StateFollows{})) +
                              std::string(kStateCount * sizeof(float), 'x');
  const std::string arrivals = wire::encode(Speech::arrivals);
  const std::string admission = wire::encode(Speech::admission);
  return {
      arrivals + visit(0, arrival(0, 2)) + visit(1, arrival(1, 2)) + visit(2, arrival(2, 3)) +
          visit(0, ""),
      arrivals + visit(0, arrival(0, 2)) + visit(1, arrival(0, 2)) + visit(2, arrival(1, 2)),
      arrivals + visit(0, arrival(1, 40, 0)),
      admission + wire::encode(bootstrap::RendezvousReply(
                      std::vector{sample_info(0, 2), sample_info(1, 2)})),
      admission + wire::encode(bootstrap::RendezvousReply(bootstrap::Refusal{"rank 1 died", {1}})),
      wire::encode(Speech::join_request) + framed(control::FromNewcomer(join_request)) +
          framed(control::FromNewcomer(control::HoldsState{})),
      admission + wire::encode(bootstrap::RendezvousReply(founders)),
      wire::encode(Speech::spares_request) + framed(control::FromNewcomer(spares_request)) +
          framed(control::FromNewcomer(control::HoldsState{})),
      feeding + framed(control::ToNewcomer(welcome)),
      feeding + framed(control::ToNewcomer(replacements_welcome))};
}

}  // namespace

const Parser kRendezvous{"rendezvous", feed_rendezvous, rendezvous_seeds};

}  // namespace collectives::fuzz
