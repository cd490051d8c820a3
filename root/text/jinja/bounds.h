// What keeps any template from hanging, or from using up the stack or the memory.
#pragma once

#include <cstddef>

namespace dllama::jinja {

inline constexpr size_t kLongestSource = size_t{1} << 20U;
inline constexpr size_t kLongestName = 256;
inline constexpr size_t kLongestString = size_t{64} << 20U;
inline constexpr size_t kLongestList = size_t{1} << 20U;
/// Of blocks and brackets in the source, and of lists and objects in a value.
inline constexpr size_t kDeepestNesting = 128;
/// Of blocks, operators and macro calls together.
inline constexpr size_t kDeepestEvaluation = 512;

/// Work is counted in bytes read or made. A step of the interpreter and an item of a list count as this many.
inline constexpr size_t kStepWork = 32;
inline constexpr size_t kBaseWork = size_t{128} << 20U;
inline constexpr size_t kWorkPerInputByte = 256;

/// Limits the work of this thread while it lives.
class Budget {
 public:
  explicit Budget(size_t input_size);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();
};

/// Throws Error when the thread has a Budget and it is used up.
void spend(size_t work = kStepWork);

/// Throws Error if `depth` is over `limit`.
void check_depth(size_t depth, size_t limit);

/// One level of a recursion.
class Level {
 public:
  Level(size_t& depth, size_t limit) : depth_(depth) {
    check_depth(depth_ + 1, limit);
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  size_t& depth_;
};

}  // namespace dllama::jinja
