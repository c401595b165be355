#include "bootstrap/rendezvous_server.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "bootstrap/member_info.hpp"
#include "bootstrap/settings.hpp"

namespace collectives::bootstrap {
namespace {

using namespace std::chrono_literals;

// A meeting that has failed stays open this long, so that ranks which are still on their way hear
// the reason rather than wait for their time-out.
constexpr auto kFailureLinger = 1s;

// A rank whose connection was reset or damaged is back within this time.
constexpr auto kTimeToReturn = 1s;

constexpr std::size_t kMostNamed = 16;

std::string identity_of(const control::MemberInfo& info) {
  return info.contact.domain + " " + info.process();
}

Refusal refusal_for(const Error& error) {
  return {error.what(), {error.culprits().begin(), error.culprits().end()}};
}

}  // namespace

RendezvousServer::RendezvousServer(net::EventLoop& loop, const net::Key& key,
                                   std::vector<Descriptor> listeners, OnNewcomer on_newcomer,
                                   ListMembers list_members, Encryption encryption)
    : loop_(loop),
      list_members_(std::move(list_members)),
      inquiries_(loop, key),
      timer_(loop),
      acceptor_(
          loop, key, std::move(listeners),
          [](const net::Purpose& purpose) {
            return purpose == net::Purpose{} || purpose == net::kToJoin ||
                           purpose == net::kToListMembers
                       ? net::HandshakeStatus::accepted
                       : net::HandshakeStatus::wrong_listener;
          },
          [this, on_newcomer = std::move(on_newcomer)](const net::Purpose& purpose,
                                                       net::Session session) {
            if (purpose == net::kToListMembers)
              return inquiries_.list(std::move(session), listing());
            purpose == net::kToJoin ? on_newcomer(std::move(session))
                                    : add_client(std::move(session));
          },
          encryption) {}

RendezvousServer::~RendezvousServer() {
  const Instant deadline = Clock::now() + 5s;
  for (Client& client : clients_) {
    if (client.link) client.link->flush(deadline);
  }
}

Listing RendezvousServer::listing() const {
  if (auto directory = list_members_ ? list_members_() : std::nullopt) return *std::move(directory);
  return FormingJob{largest_size_, absent_ranks()};
}

std::vector<MemberId> RendezvousServer::absent_ranks() const {
  std::vector<MemberId> absent;
  for (int rank = 0; rank < largest_size_; ++rank) {
    if (!ranks_.contains(rank)) absent.push_back(rank);
  }
  return absent;
}

void RendezvousServer::add_client(net::Session session) {
  const auto client = clients_.emplace(clients_.end(), loop_);
  const auto on_message = [this, client](std::string_view message) {
    const auto request = wire::decode<RendezvousRequest>(message);
    if (request && client->state == Client::State::silent && request->info.id >= 0 &&
        request->info.id < request->info.size && request->info.size <= kMostRanks) {
      on_request(*client, *request);
    } else {
      dismiss(client);
    }
  };
  client->link.emplace(loop_, std::move(session), on_message,
                       [this, client] { on_closed(client); });
}

void RendezvousServer::on_request(Client& client, const RendezvousRequest& request) {
  client.info = request.info;
  if (take_back(client)) return;
  if (const auto refusal = check_latecomer(client.info)) {
    client.state = Client::State::refused;
    client.link->send(wire::encode(RendezvousReply(*refusal)));
    return;
  }

  client.state = Client::State::waiting;
  waiting_.push_back(&client);
  largest_size_ = std::max(largest_size_, client.info.size);
  acceptor_.expect(largest_size_);
  const bool fits =
      ranks_.insert(client.info.id).second && client.info.size == waiting_[0]->info.size;
  if (!fits && !failure_) {
    std::vector<const control::MemberInfo*> infos;
    infos.reserve(waiting_.size());
    for (const Client* other : waiting_) infos.push_back(&other->info);
    fail_soon(*find_conflict(infos), kFailureLinger);
  }
  if (const control::MemberInfo& info = client.info; !request.failure.empty()) {
    fail_soon(Error(ErrorCode::bootstrap,
                    format_text("rank {} ({}) failed during start-up: {}", info.id, info.process(),
                                request.failure),
                    {info.id}),
              kFailureNoticeTime);
  }

  if (std::ssize(ranks_) == largest_size_) return failure_ ? end_meeting(*failure_) : admit_all();

  const Instant deadline =
      Clock::now() + std::clamp(Milliseconds(request.remaining_ms), 0ms, kLongestTimeout);
  if (deadline < deadline_) {
    deadline_ = deadline;
    timer_.set(deadline_,
               [this, timeout_ms = request.timeout_ms] { fail_for_absence(timeout_ms); });
  }
}

/// A founder's listener has a random name, which is the same when it comes again.
bool RendezvousServer::take_back(Client& client) {
  const std::string& listener = client.info.contact.local_name;
  if (listener.empty()) return false;
  if (last_listeners_.contains(listener)) {
    client.state = Client::State::admitted;
    client.link->send(last_reply_);
    return true;
  }
  const auto earlier = std::ranges::find_if(
      waiting_, [&](const Client* other) { return other->info.contact.local_name == listener; });
  if (earlier == waiting_.end()) return false;
  client.state = Client::State::waiting;
  client.info = (*earlier)->info;
  clients_.remove_if(
      [gone = std::exchange(*earlier, &client)](const Client& one) { return &one == gone; });
  return true;
}

void RendezvousServer::on_closed(Clients::iterator client) {
  if (client->state != Client::State::waiting || client->info.contact.domain == local_domain()) {
    return dismiss(client);
  }
  client->link.reset();
  client->absence.set(kTimeToReturn, [this, client] { dismiss(client); });
}

void RendezvousServer::dismiss(Clients::iterator client) {
  if (std::erase(waiting_, &*client) != 0) {
    const control::MemberInfo& info = client->info;
    fail_soon(Error(ErrorCode::bootstrap,
                    format_text("rank {} ({}) died during start-up. Its own output may say why.",
                                info.id, info.process()),
                    {info.id}),
              kFailureLinger);
    // With no one left to tell, the next request belongs to a new attempt.
    if (waiting_.empty()) end_meeting(*failure_);
  }
  clients_.erase(client);
}

std::optional<Refusal> RendezvousServer::check_latecomer(const control::MemberInfo& info) const {
  if (past_members_.empty() || past_members_.contains(identity_of(info))) return {};
  for (const Client& client : clients_) {
    const control::MemberInfo& member = client.info;
    if (client.state != Client::State::admitted ||
        (member.id != info.id && info.id < member.size)) {
      continue;
    }
    return Refusal{
        format_text("this process ({}) came as rank {} of {}, but a job of {} has already "
                    "formed at this rendezvous, with ({}) as its rank {}.",
                    info.process(), info.id, info.size, member.size, member.process(), member.id),
        {info.id},
        true};
  }
  return {};
}

void RendezvousServer::admit_all() {
  std::vector<control::MemberInfo> infos(waiting_.size());
  last_listeners_.clear();
  for (const Client* client : waiting_) {
    last_listeners_.insert(client->info.contact.local_name);
    infos[client->info.id] = client->info;
    past_members_.insert(identity_of(client->info));
  }
  last_reply_ = wire::encode(RendezvousReply(infos));
  end_meeting(infos);
}

void RendezvousServer::fail_soon(const Error& error, Clock::duration linger) {
  if (failure_) return;
  failure_ = refusal_for(error);
  deadline_ = std::min(deadline_, Clock::now() + linger);
  timer_.set(deadline_, [this] { end_meeting(*failure_); });
}

void RendezvousServer::fail_for_absence(std::int64_t timeout_ms) {
  if (failure_) return end_meeting(*failure_);
  const std::vector<MemberId> absent = absent_ranks();
  const std::span named = std::span(absent).first(std::min(absent.size(), kMostNamed));
  end_meeting(Refusal{
      .message = format_text(
          "{} {}{} of {} did not reach the rendezvous within {:g} s. Check that every rank was "
          "started, is alive, and has the same rendezvous and secret.",
          absent.size() == 1 ? "rank" : "ranks", joined(named, ", "),
          named.size() < absent.size() ? " and others" : "", largest_size_,
          static_cast<double>(timeout_ms) / 1000),
      .culprits = absent,
      .is_for_absence = true});
}

void RendezvousServer::end_meeting(const RendezvousReply& reply) {
  const std::string message = wire::encode(reply);
  const bool refused = std::holds_alternative<Refusal>(reply);
  for (Client* client : std::exchange(waiting_, {})) {
    client->state = refused ? Client::State::refused : Client::State::admitted;
    if (client->link) client->link->send(message);
  }
  ranks_.clear();
  largest_size_ = 0;
  failure_.reset();
  deadline_ = Instant::max();
  timer_.cancel();
}

}  // namespace collectives::bootstrap
