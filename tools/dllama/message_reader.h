// Reads what the user says: from a line editor on a terminal, and otherwise a message a line.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace dllama {

class MessageReader {
 public:
  virtual ~MessageReader() = default;

  /// Nothing at the end of the input, or when an Interruptible has a signal.
  virtual std::optional<std::string> read() = 0;
  [[nodiscard]] virtual bool is_interactive() const = 0;
};

/// Reads stdin. `while_waiting` is called about once a second, and returns whether it may have printed something.
/// A terminal shows nothing that is typed between two reads until the second, and is put back as it was at the end.
std::unique_ptr<MessageReader> open_message_reader(std::function<bool()> while_waiting);

}  // namespace dllama
