#include "offload/compiler.hpp"

#include <bit>
#include <cstring>
#include <map>
#include <numeric>

#include "base/fail.hpp"
#include "engine/plan_cache.hpp"
#include "engine/plan_runner.hpp"

namespace collectives::offload {
namespace {

using device::Place;
using Kind = schedule::Step::Kind;

constexpr std::size_t whole_packs(std::size_t bytes) {
  return (bytes + device::kPackBytes - 1) / device::kPackBytes * device::kPackBytes;
}

/// A plan for a device has no channels, and no send names several peers.
class NoChannels final : public engine::Links {
 public:
  engine::Route route_to(int /*rank*/) override { return {nullptr, &traits_}; }
  [[nodiscard]] std::vector<int> partners() const override { return {}; }

 private:
  LinkTraits traits_;
};

/// Operations that follow each other share a stage, unless one needs another, or one sends and
/// another receives.
class Compiler {
 public:
  Compiler(const engine::Call& call, const engine::Plan& plan, const device::Geometry& geometry,
           Code& code)
      : plan_(plan),
        geometry_(geometry),
        code_(code),
        type_(call.signature.type),
        has_extents_(call.counts != nullptr),
        binding_(engine::binding_for(call, geometry.hosts.size())),
        earliest_stage_(plan.operations.size()) {
    binding_.finish.scale = 1;
  }

  void run() {
    for (std::size_t index = 0; index < plan_.operations.size(); ++index) {
      const engine::Operation& operation = plan_.operations[index];
      const bool has_moves = add(operation, earliest_stage_[index]);
      for (const int later : operation.successors) {
        earliest_stage_[later] = std::max(earliest_stage_[later],
                                          has_moves ? code_.stages.size() : earliest_stage_[index]);
      }
    }
  }

 private:
  bool add(const engine::Operation& operation, std::size_t earliest_stage) {
    const bool sends = operation.kind == Kind::send;
    const bool receives = std::ranges::any_of(
        operation.operands,
        [](const engine::Operand& operand) { return operand.locations.empty(); });
    const std::size_t sources = sends ? 1 : operation.operands.size();
    if (std::cmp_greater(sources, device::kMostSources)) {
      fail(ErrorCode::unsupported,
           "{} would combine {} ranks at once, but a device combines at most {}.",
           plan_.algorithm->name, sources, device::kMostSources);
    }

    const std::vector<std::size_t> pieces = pieces_of(operation, sends || receives);
    std::size_t offset = 0;
    for (const std::size_t piece : pieces) {
      if (code_.stages.size() <= earliest_stage || (sends && code_.stages.back().receives) ||
          (receives && stage_sends_) ||
          code_.stages.back().place_count + 1 + sources > device::kMostPlaces) {
        code_.stages.push_back({static_cast<std::uint32_t>(code_.places.size()),
                                static_cast<std::uint32_t>(code_.moves.size())});
        stage_sends_ = false;
      }
      stage_sends_ |= sends;
      code_.stages.back().receives |= receives;
      if (piece == pieces.front()) first_stage_ = code_.stages.size() - 1;
      add_move(operation, piece, offset, /*signals=*/piece == pieces.back());
      offset += whole_packs(std::min(operation.pieces[piece].elements, plan_.chunk_elements) *
                            operation.source_size);
    }
    return !pieces.empty();
  }

  /// Those with elements, the longest last. A message has one even if it is empty.
  static std::vector<std::size_t> pieces_of(const engine::Operation& operation, bool is_message) {
    const auto elements = [&](std::size_t piece) { return operation.pieces[piece].elements; };
    std::vector<std::size_t> pieces(operation.pieces.size());
    std::iota(pieces.begin(), pieces.end(), 0);
    std::erase_if(pieces, [&](std::size_t piece) { return elements(piece) == 0; });
    std::ranges::stable_sort(pieces, {}, elements);
    if (pieces.empty() && is_message) pieces.push_back(0);
    return pieces;
  }

  void add_move(const engine::Operation& operation, std::size_t piece, std::size_t offset_in_slot,
                bool signals) {
    const auto& [location, elements] = operation.pieces[piece];
    const Place own = local(location, elements, operation.target_size);
    const auto on_link = [&](int peer, bool sends) {
      const Place place{.extent = {offset_in_slot, elements},
                        .step_elements = operation.step_elements,
                        .link = link_to(peer, sends),
                        .extent_index = own.extent_index,
                        .area = Place::Area::link,
                        .element_size = operation.source_size,
                        .signals = signals,
                        .may_lend = sends && lasts(operation)};
      if (signals) {
        code_.links[place.link].messages.push_back(
            {static_cast<std::uint32_t>(first_stage_),
             static_cast<std::uint32_t>(code_.stages.size() - 1), place});
      }
      return place;
    };

    const std::size_t target = code_.places.size();
    if (operation.kind == Kind::send)
      code_.places.push_back(on_link(operation.peers.front(), true));
    code_.places.push_back(own);
    for (const engine::Operand& operand : operation.operands) {
      code_.places.push_back(operand.locations.empty() ? on_link(operand.peer, false)
                                                       : local(operand.locations[piece], elements,
                                                               operation.source_size));
    }

    device::Stage& stage = code_.stages.back();
    code_.moves.push_back(
        {.target = stage.place_count,
         .source_count = static_cast<std::uint16_t>(code_.places.size() - target - 1),
         .reduces = operation.kind == Kind::reduce,
         .is_last = operation.last,
         .arithmetic = arithmetic_of(operation, piece)});
    stage.place_count = static_cast<std::uint16_t>(code_.places.size() - stage.first_place);
    ++stage.move_count;
    if (!has_extents_) code_.longest = std::max(code_.longest, elements);
  }

  /// The plan of an all_to_all_v has blocks too short to last, but its input does.
  [[nodiscard]] bool lasts(const engine::Operation& send) const {
    return send.lasts || (has_extents_ && send.pieces.front().location.area == engine::kInput);
  }

  /// In the plan of an all_to_all_v each block has one element, so its offset names its peer.
  [[nodiscard]] Place local(const engine::Location& location, std::size_t elements,
                            std::uint8_t element_size) const {
    Place place{.extent = {location.offset, elements},
                .area = static_cast<Place::Area>(location.area),
                .element_size = element_size};
    if (has_extents_) {
      place.extent_index = static_cast<std::uint16_t>(
          1 + location.offset / element_size +
          (location.area == engine::kOutput ? geometry_.hosts.size() : 0));
    }
    if (location.area == engine::kScratch &&
        location.offset + std::min(elements, plan_.chunk_elements) * element_size >
            geometry_.scratch_bytes()) {
      fail(ErrorCode::unsupported, "{} among {} ranks needs more scratch memory than a GPU has.",
           plan_.algorithm->name, geometry_.hosts.size());
    }
    return place;
  }

  std::uint16_t link_to(int peer, bool sends) {
    const auto [entry, is_new] = links_.try_emplace({peer, sends}, code_.links.size());
    if (is_new) code_.links.push_back({peer, sends});
    return entry->second;
  }

  [[nodiscard]] device::Arithmetic arithmetic_of(const engine::Operation& operation,
                                                 std::size_t piece) const {
    if (operation.kind != Kind::reduce) return {};
    const auto type_of = [this](std::size_t size) {
      return size == size_of(type_) ? type_ : accumulator_of(type_);
    };
    reduce::Finish room;
    const reduce::Finish& finish = binding_.finish_of(operation, piece, room);
    return {type_of(operation.source_size),
            type_of(operation.target_size),
            plan_.op,
            finish.divisor,
            finish.scale,
            finish.first_factor,
            finish.later_factor};
  }

  const engine::Plan& plan_;
  const device::Geometry& geometry_;
  Code& code_;
  const DataType type_;
  const bool has_extents_;
  engine::Binding binding_;
  std::vector<std::size_t> earliest_stage_;  // By operation.
  std::map<std::pair<int, bool>, std::uint16_t> links_;
  std::size_t first_stage_ = 0;  // Of the present operation.
  bool stage_sends_ = false;
};

static_assert(static_cast<int>(Place::Area::input) == engine::kInput &&
              static_cast<int>(Place::Area::output) == engine::kOutput &&
              static_cast<int>(Place::Area::scratch) == engine::kScratch);

}  // namespace

std::vector<std::byte> Code::image(std::span<const device::Link> bound) const {
  std::vector<std::byte> bytes(sizeof(device::Program));
  const auto append = [&](std::span<const std::byte> part) {
    const auto offset = static_cast<std::uint32_t>(bytes.size());
    bytes.insert(bytes.end(), part.begin(), part.end());
    bytes.resize(whole_packs(bytes.size()));
    return offset;
  };
  const device::Program head{
      static_cast<std::uint32_t>(stages.size()), static_cast<std::uint32_t>(bound.size()),
      append(std::as_bytes(std::span(stages))),  append(std::as_bytes(std::span(places))),
      append(std::as_bytes(std::span(moves))),   append(std::as_bytes(bound))};
  std::memcpy(bytes.data(), &head, sizeof head);
  return bytes;
}

Code compile(const engine::Call& call, const algorithms::Algorithm& algorithm, int rank,
             const device::Geometry& geometry) {
  const Signature& signature = call.signature;
  const int size = geometry.hosts.size();
  schedule::Shape shape = engine::shape_of(call, rank, {.size = size, .hosts = geometry.hosts});
  const std::vector<std::size_t> ones(call.counts ? size : 0, 1);
  shape.send_counts = shape.receive_counts = ones;

  Code code{
      .algorithm = &algorithm,
      .chunking = device::choose_chunking(algorithm, geometry, signature.count, signature.type)};
  NoChannels links;
  const engine::Plan plan = engine::make_plan(
      algorithm, shape, signature.type, engine::kernel_op(call), {code.chunking.elements}, links);
  if (!call.counts) code.footprint = plan.footprint;
  Compiler(call, plan, geometry, code).run();
  return code;
}

std::vector<device::Extent> extents_of(const engine::PairCounts& counts, DataType type) {
  std::vector<device::Extent> extents(1);
  for (const std::vector<std::size_t>* side : {&counts.send, &counts.receive}) {
    std::size_t offset = 0;
    for (const std::size_t count : *side) {
      extents.push_back({offset, count});
      offset += count * size_of(type);
    }
  }
  return extents;
}

device::Call bind_call(const engine::Call& call, const Code& code,
                       std::span<const device::Extent> extents) {
  const std::size_t longest =
      extents.empty() ? code.longest
                      : std::ranges::max(extents, {}, &device::Extent::elements).elements;
  const std::size_t chunk = code.chunking.elements;
  const std::size_t packs =
      std::min(longest, chunk) * size_of(call.signature.type) / device::kPackBytes;
  return {.buffers = {const_cast<std::byte*>(call.in), call.out},
          .scale = call.signature.scale,
          .chunk_elements = chunk,
          .chunks = std::max<std::size_t>((longest + chunk - 1) / chunk, 1),
          .thread_blocks = static_cast<std::uint32_t>(code.chunking.thread_blocks),
          .team_shift = static_cast<std::uint32_t>(
              std::bit_width((std::max<std::size_t>(packs, 1) - 1) / device::kLoadsInFlight))};
}

}  // namespace collectives::offload
