// Each parser of ours, of the network, a file or a flag, behind an entry point that takes any
// bytes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace collectives::fuzz {

struct Parser {
  std::string_view name;

  /// Throws if the parser does wrong. Returns whether it took the input for something valid.
  bool (*feed)(std::string_view bytes);

  /// Valid inputs, from which mutation starts.
  std::vector<std::string> (*seeds)();
};

extern const Parser kHandshake;
extern const Parser kMessageLink;
extern const Parser kResumableStream;
extern const Parser kRendezvous;
extern const Parser kControlMessage;
extern const Parser kTcpStream;
extern const Parser kPeerMessageQueue;

extern const Parser kKeyFile;
extern const Parser kRendezvousAddress;
extern const Parser kRendezvousFile;
extern const Parser kTuningFile;

// Of the commands.
extern const Parser kTrace;
extern const Parser kInspectorLog;
extern const Parser kMeasurements;
extern const Parser kModelConfig;
extern const Parser kSize;
extern const Parser kTime;
extern const Parser kFaultPlan;
extern const Parser kLayout;

inline std::vector<Parser> parsers() {
  std::vector all{kHandshake,      kMessageLink,      kRendezvous,     kControlMessage,
                  kTcpStream,      kPeerMessageQueue, kKeyFile,        kRendezvousAddress,
                  kRendezvousFile, kTuningFile,       kResumableStream};
#ifdef FUZZ_THE_COMMANDS
  all.insert(all.end(), {kTrace, kInspectorLog, kMeasurements, kModelConfig, kSize, kTime,
                         kFaultPlan, kLayout});
#endif
  return all;
}

}  // namespace collectives::fuzz
