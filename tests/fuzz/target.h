#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dllama {

/// Something that reads bytes from outside. It may throw; it may not crash, hang or take memory without bound.
struct FuzzTarget {
  std::string_view name;
  void (*read)(const std::string& bytes);
  /// Sound inputs to start from.
  std::vector<std::string> (*seeds)();
};

std::vector<FuzzTarget> file_targets();
std::vector<FuzzTarget> text_targets();
std::vector<FuzzTarget> wire_targets();

}  // namespace dllama
