#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dllama {

/// Cuts a stream of bytes before the first stop string to end in it. Empty stop strings count for nothing.
class StopStrings {
 public:
  explicit StopStrings(const std::vector<std::string>& stops);

  /// The bytes that can no longer be part of a stop string. Must not be called once stopped.
  std::string push(char byte);
  /// The bytes held back. The search starts afresh.
  std::string flush();
  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  struct Stop {
    std::string text;
    /// For each prefix by its size, the size of its longest proper suffix that is also a prefix.
    std::vector<size_t> borders;
    size_t matched = 0;

    [[nodiscard]] size_t extended(size_t size, char byte) const;
  };

  /// The longest start of a stop string that ends the stream.
  [[nodiscard]] std::string_view held() const;

  std::vector<Stop> stops_;
  bool stopped_ = false;
};

}  // namespace dllama
