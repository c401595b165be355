#include "algorithms/tuning_file.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace collectives::algorithms {
namespace {

constexpr std::string_view kTuningFormat = "collectives-tuning";
constexpr int kTuningVersion = 1;
constexpr std::size_t kMostTuningFileBytes = std::size_t{1} << 20;

int read_group_size(WordLines& lines) {
  return static_cast<int>(lines.integer("the group's size", 2, kMostTunedRanks));
}

void read_link(WordLines& lines, Tuning& tuning) {
  LinkTuning link{read_link_kind(lines)};
  if (std::ranges::count(tuning.links, link.kind, &LinkTuning::kind) != 0) {
    lines.refuse("an earlier line has the same link");
  }
  for (const CostField& field : kCostFields) {
    if (const std::string_view found = lines.next_line(); found != field.name) {
      lines.refuse("the first word", found.empty() ? "end" : found, field.name);
    }
    link.costs.*field.value = lines.number(field.name, kLeastCost, field.most);
  }
  tuning.links.push_back(std::move(link));
}

void read_group(WordLines& lines, LinkTuning& link) {
  const int size = read_group_size(lines);
  if (!link.groups.empty() && size <= link.groups.back().size) {
    lines.refuse("the sizes of a link's groups must ascend");
  }
  link.groups.push_back({size, lines.choice("the crowding", {"uncrowded", "crowded"}) == 1});
}

void read_chunk(WordLines& lines, LinkTuning& link) {
  if (link.kind.memory != MemoryKind::host) lines.refuse("a link for devices has no chunk_bytes");
  link.groups.back().chunk_bytes =
      lines.integer("chunk_bytes", kLeastTunedChunkBytes, kMostTunedBytes);
}

void read_correction(Collective collective, WordLines& lines, GroupTuning& group) {
  Correction correction{collective, std::string(read_algorithm(collective, lines).name), {}};
  for (const Correction& earlier : group.corrections) {
    if (earlier.collective == collective && earlier.algorithm == correction.algorithm)
      lines.refuse("an earlier line of this group has the same algorithm");
  }
  do {
    const std::size_t least = correction.points.empty() ? 0 : correction.points.back().bytes + 1;
    const std::size_t bytes = lines.integer("a size", least, kMostTunedBytes);
    correction.points.push_back(
        {bytes, lines.number("a factor", 1 / kMostCorrection, kMostCorrection)});
  } while (lines.has_word());
  group.corrections.push_back(std::move(correction));
}

void read_fused_limit(WordLines& lines, Tuning& tuning) {
  const bool broadcasts = lines.choice("the collective", {"all_reduce", "broadcast"}) == 1;
  const FusedLimit limit{broadcasts ? Collective::broadcast : Collective::all_reduce,
                         read_group_size(lines), lines.integer("the limit", 0, kMostTunedBytes)};
  for (const FusedLimit& earlier : tuning.fused) {
    if (earlier.collective == limit.collective && earlier.size >= limit.size)
      lines.refuse("the group sizes of a collective's fused limits must ascend");
  }
  tuning.fused.push_back(limit);
}

std::string format_group(const GroupTuning& group) {
  std::string text =
      format_text("  group {} {}\n", group.size, group.crowded ? "crowded" : "uncrowded");
  if (group.chunk_bytes != 0) text += format_text("    chunk_bytes {}\n", group.chunk_bytes);
  for (const Correction& correction : group.corrections) {
    text += format_text("    {} {}", to_string(correction.collective), correction.algorithm);
    for (const auto& [bytes, factor] : correction.points)
      text += format_text("  {} {}", bytes, factor);
    text += '\n';
  }
  return text;
}

}  // namespace

Tuning parse_tuning(std::string_view text, std::string source) {
  WordLines lines(text, std::move(source), kTuningFormat, kTuningVersion);
  Tuning tuning;
  const auto current_link = [&](bool with_group) -> LinkTuning& {
    if (tuning.links.empty()) lines.refuse("a line \"link\" must come before this one");
    if (with_group && tuning.links.back().groups.empty())
      lines.refuse("a line \"group\" must come before this one");
    return tuning.links.back();
  };
  for (std::string_view first = lines.next_line(); !first.empty(); first = lines.next_line()) {
    if (first == "link") {
      read_link(lines, tuning);
    } else if (first == "group") {
      read_group(lines, current_link(/*with_group=*/false));
    } else if (first == "chunk_bytes") {
      read_chunk(lines, current_link(/*with_group=*/true));
    } else if (first == "fused") {
      read_fused_limit(lines, tuning);
    } else {
      const Collective collective = collective_named(first, lines);
      read_correction(collective, lines, current_link(/*with_group=*/true).groups.back());
    }
  }
  return tuning;
}

Tuning read_tuning(const std::string& path) {
  const std::string source = format_text("COLLECTIVES_TUNING (or the option tuning), \"{}\"", path);
  return parse_tuning(read_text_file(path, kMostTuningFileBytes, source), source);
}

std::string format_tuning(const Tuning& tuning) {
  std::string text = format_text("{} {}\n", kTuningFormat, kTuningVersion);
  for (const LinkTuning& link : tuning.links) {
    text += format_text("link {}\n", to_string(link.kind));
    for (const CostField& field : kCostFields) {
      text += format_text("  {} {}\n", field.name, link.costs.*field.value);
    }
    for (const GroupTuning& group : link.groups) text += format_group(group);
  }
  for (const auto& [collective, size, bytes] : tuning.fused) {
    text += format_text("fused {} {} {}\n", to_string(collective), size, bytes);
  }
  return text + "end\n";
}

std::uint64_t fingerprint_of(const Tuning& tuning) { return mix(0, format_tuning(tuning)) | 1; }

std::string to_string(const LinkKind& kind) {
  return format_text("{} {} {}", kind.transport,
                     kind.between_hosts ? "between_hosts" : "within_host",
                     kind.memory == MemoryKind::device ? "device" : "host");
}

LinkKind read_link_kind(WordLines& lines) {
  const std::string_view name = lines.word("the transport");
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string_view::npos) {
    lines.refuse("the transport", name, "made of lower-case letters, digits and _");
  }
  return {
      std::string(name), lines.choice("the reach", {"within_host", "between_hosts"}) == 1,
      lines.choice("the memory", {"host", "device"}) == 1 ? MemoryKind::device : MemoryKind::host};
}

Collective collective_named(std::string_view name, const WordLines& lines) {
  for (const Algorithm& algorithm : catalogue()) {
    if (to_string(algorithm.collective) == name) return algorithm.collective;
  }
  lines.refuse("a word", name, "a keyword or the name of a collective");
}

const Algorithm& read_algorithm(Collective collective, WordLines& lines) {
  const std::string_view name = lines.word("the algorithm");
  const std::span<const Algorithm> rows = algorithms_for(collective);
  const auto found = std::ranges::find(rows, name, &Algorithm::name);
  if (found == rows.end()) {
    lines.refuse("the algorithm", name, format_text("one that {} has", to_string(collective)));
  }
  return *found;
}

}  // namespace collectives::algorithms
