#include "root/text/jinja/bounds.h"

#include <optional>

#include "common/system/error.h"

namespace dllama::jinja {
namespace {

thread_local std::optional<size_t> work_left;

}  // namespace

Budget::Budget(size_t input_size) { work_left = kBaseWork + kWorkPerInputByte * input_size; }

Budget::~Budget() { work_left.reset(); }

void spend(size_t work) {
  if (!work_left) return;
  if (work > *work_left) throw Error("it takes too many steps");
  *work_left -= work;
}

void check_depth(size_t depth, size_t limit) {
  if (depth > limit) throw Error("nesting is more than {} levels deep", limit);
}

}  // namespace dllama::jinja
