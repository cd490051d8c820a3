// A weight that is not a number must end in an error, and never be rounded to something finite on the way.
#include "kernels/cpu/dispatch.h"
#include "tests/support/errors.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

void expect_errors(const ClusterSettings& settings) {
  for (const WeightType type : {WeightType::F32, WeightType::Q40, WeightType::Q80}) {
    for (size_t index = 0; const Model& model : make_damaged_models(type)) {
      SCOPED_TRACE(fmt::format("{}, {}, tensor {}", settings.root.kernels, info(type).name, index++));
      for (const size_t rows : {1, 33}) {
        TestCluster cluster(model, settings);
        EXPECT_TRUE(holds(error_of([&] { cluster.logits(random_tokens(rows, 70)); }), "logits are not finite")) << rows;
      }
    }
  }
}

TEST(DamagedWeights, AreAnErrorWithEveryKernelSet) {
  for (const KernelSet* kernels : usable_kernel_sets()) expect_errors({.root = {kernels->name, 1}});
}

TEST(DamagedWeights, AreAnErrorAcrossAnExchange) {
  const Workers workers(1);
  expect_errors({workers.addresses()});
}

TEST(DamagedWeights, StaySoWhenTheyAreConverted) {
  std::vector<float> values(kBlock, 1);
  values[5] = std::bit_cast<float>(~0U);
  for (const WeightType type : std::span(kAllTypes).first(kEncodableTypes)) {
    std::vector<std::byte> stored(row_bytes(type, kBlock));
    encode_row(type, values, stored.data());
    std::vector<float> decoded(kBlock);
    decode_row(type, stored.data(), decoded);
    EXPECT_TRUE(std::isnan(decoded[5])) << info(type).name;
  }
}

}  // namespace
}  // namespace dllama
