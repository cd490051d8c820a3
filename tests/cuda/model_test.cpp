// Whole models on a GPU, against the reference.
#include <algorithm>
#include <numeric>

#include "tests/cuda/with_gpu.h"

namespace dllama {
namespace {

/// For cuBLAS, for each tile of the plain kernels, and for a graph that is replayed.
const std::vector<size_t> kEveryPath{34, 9, 3, 1, 1};

class GpuModels : public WithGpu {
 protected:
  static double error(const Model& model, const Plan& plan, const std::vector<size_t>& steps = kEveryPath,
                      const std::vector<Address>& workers = {}) {
    const std::vector<Token> tokens = random_tokens(std::reduce(steps.begin(), steps.end()), model.spec.vocabulary);
    const std::vector<float> actual = LoadedModel(node(), model, plan, workers).logits(tokens, steps);
    const std::vector<double> expected = reference_logits(model, tokens);
    if (model.spec.active_experts == model.spec.experts) return relative_error(actual, expected);
    // Rounding may tip a near tie between experts, so the worst row is left out.
    std::vector<double> errors;
    for (size_t first = 0, size = model.spec.vocabulary; first < expected.size(); first += size) {
      errors.push_back(
          relative_error(std::span(actual).subspan(first, size), std::span(expected).subspan(first, size)));
    }
    std::ranges::sort(errors, std::greater());
    return errors[1];
  }

  static double error(const TestShape& shape, WeightType type, const std::vector<size_t>& steps = kEveryPath) {
    const Model model = make_test_model(shape, type);
    return error(model, plan_on_gpu(model.spec), steps);
  }

  static std::span<const double> row_of(const std::vector<double>& logits, size_t row, size_t rows = 1) {
    return std::span(logits).subspan(row * kSmallShape.vocabulary, rows * kSmallShape.vocabulary);
  }
};

TEST_F(GpuModels, EveryArchitectureAgreesWithTheReference) {
  for (TestShape shape : kArchitectureShapes) {
    if (shape.experts > 1) shape.layers = 1;  // or one row's tipped tie would reach the later rows
    EXPECT_LT(error(shape, WeightType::F32), kFloatError) << shape.architecture << " " << shape.experts;
  }
}

TEST_F(GpuModels, EveryWeightTypeAgreesWithTheReference) {
  for (size_t type = 0; type < kWeightTypes.size(); ++type) {
    EXPECT_LT(error({256, 256, 1, 4, 2, 70}, static_cast<WeightType>(type), {33, 2, 1}), kQuantisedError)
        << kWeightTypes[type].name;
  }
}

TEST_F(GpuModels, MatricesOfOneLaunchMayDifferInType) {
  Model model = make_test_model(kSmallShape, WeightType::Q40);
  model.spec.tensor_types[TensorId{Role::Value}.index()] = WeightType::F32;
  model.spec.tensor_types[TensorId{Role::Up}.index()] = WeightType::F16;
  EXPECT_LT(error(model, plan_on_gpu(model.spec)), kQuantisedError);
}

TEST_F(GpuModels, QuantisedExpertsAgreeWithTheReference) {
  // All are active, so that rounding cannot change the choice.
  EXPECT_LT(error({128, 96, 1, 4, 2, 70, "llama", 3, 3}, WeightType::Q40), kQuantisedError);
}

TEST_F(GpuModels, ExpertsMayOutnumberTheLanes) {
  EXPECT_LT(error({64, 32, 1, 2, 2, 70, "llama", 70, 5}, WeightType::F32, {12, 3, 1}), kFloatError);
}

TEST_F(GpuModels, HeadsOfAnySizeAndGroupAgreeWithTheReference) {
  for (const auto [heads, kv_heads, size] :
       {std::array<size_t, 3>{2, 2, 32}, {3, 1, 96}, {22, 2, 32}, {2, 1, 160}, {2, 1, 512}}) {
    EXPECT_LT(error({64, 64, 1, heads, kv_heads, 70, "qwen3", 1, 1, size}, WeightType::F32, {19, 2, 1}), kFloatError)
        << heads << " " << size;
  }
}

TEST_F(GpuModels, LongSequencesAreSplitAndMerged) {
  for (const size_t window : {0, 150}) {
    const Model model =
        make_test_model({64, 32, 2, 2, 1, kSmallShape.vocabulary, "llama", 1, 1, 0, window}, WeightType::F32);
    const std::vector<Token> tokens = random_tokens(400, model.spec.vocabulary);
    const std::vector<double> reference = reference_logits(model, tokens);
    LoadedModel loaded(node(), model, plan_on_gpu(model.spec));
    // The first step has one split for its three spans, and the others one for each span.
    for (const Range rows : {Range{0, 330}, {330, 383}, {383, 386}, {386, 387}}) {
      const std::vector<float> logits = loaded.run({{loaded.segment(rows.begin, rows.size(), 1)}},
                                                   std::span(tokens).subspan(rows.begin, rows.size()));
      EXPECT_LT(relative_error(logits, row_of(reference, rows.end - 1)), kFloatError) << window << " " << rows.end;
    }
  }
}

TEST_F(GpuModels, AGraphServesAnySequencesAndCopiedPages) {
  const Model model = make_test_model(kSmallShape, WeightType::F32);
  const std::vector<Token> first = random_tokens(30, model.spec.vocabulary, 1);
  std::vector<Token> second = random_tokens(30, model.spec.vocabulary, 2);
  std::copy_n(first.begin(), 5, second.begin());
  const std::array references{reference_logits(model, first), reference_logits(model, second)};
  LoadedModel loaded(node(), model, plan_on_gpu(model.spec));
  loaded.run({{{0, 8, 0, {3}}}}, std::span(first).first(8));

  std::array<size_t, 2> positions{8, 5};
  std::vector<PageCopy> copies{{3, 6}};
  for (const std::array<size_t, 2> rows : {std::array<size_t, 2>{1, 3}, {3, 1}, {2, 2}, {9, 11}}) {
    Step step{.page_copies = std::exchange(copies, {})};
    std::vector<Token> tokens;
    std::vector<double> expected;
    for (const size_t sequence : {0, 1}) {
      step.segments.push_back({positions[sequence], rows[sequence], 1, {sequence == 0 ? 3U : 6U}});
      for (size_t row = 0; row < rows[sequence]; ++row)
        tokens.push_back((sequence == 0 ? first : second)[positions[sequence]++]);
      const std::span<const double> last = row_of(references[sequence], positions[sequence] - 1);
      expected.insert(expected.end(), last.begin(), last.end());
    }
    EXPECT_LT(relative_error(loaded.run(step, tokens), expected), kFloatError) << rows[0];
  }
}

TEST_F(GpuModels, AFewRowsGiveTheBitsThatSingleRowsDo) {
  const Model model = make_test_model(kSmallShape, WeightType::Q40);
  const std::vector<Token> tokens = random_tokens(14, model.spec.vocabulary);
  LoadedModel loaded(node(), model, plan_on_gpu(model.spec));
  EXPECT_TRUE(loaded.logits(tokens, {11, 3}) == loaded.logits(tokens, std::vector<size_t>(14, 1)));
}

TEST_F(GpuModels, LayersSpillToTheCpu) {
  const Model model = make_test_model(kSmallShape, WeightType::F32);
  EXPECT_LT(error(model, plan_on_gpu(model.spec, 1)), kFloatError);
}

/// Each reply's hash shows that the two kinds of device hold the same residual.
TEST_F(GpuModels, AStageMayMixGpuAndCpu) {
  const Workers workers(1, {"--device", "cpu"});
  for (const TestShape& shape : {kArchitectureShapes[2], kArchitectureShapes[4], kArchitectureShapes[5]}) {
    const Model model = make_test_model(shape, WeightType::F32);
    Plan plan{share_tensors(model.spec, 1, std::vector<Claim>(2)).value(), 1, ExchangeType::F32,
              can_start_early(model.spec)};
    plan.shards[0].gpu_layers = 2;
    EXPECT_LT(error(model, plan, {25, 1, 1}, workers.addresses()), kFloatError) << shape.architecture;
  }
}

TEST_F(GpuModels, AShareMayBeEmptyOrCutThroughASuperblock) {
  const Workers workers(1, {"--device", "cpu"});
  const Model model = make_test_model({256, 512, 1, 4, 1, 70}, WeightType::Q4K);
  for (const auto [heads, hidden] : {std::array<size_t, 2>{0, 352}, {3, 0}}) {
    const Plan plan{{{{0, 1}, {0, heads}, {0, hidden}, {0, 32}, 1}, {{0, 1}, {heads, 4}, {hidden, 512}, {32, 70}}}, 2};
    EXPECT_LT(error(model, plan, {64, 1}, workers.addresses()), kQuantisedError) << heads;
  }
}

TEST_F(GpuModels, AGpuMayHeadAChain) {
  const Workers workers(1, {"--device", "cpu"});
  const Model model = make_test_model(kSmallShape, WeightType::F32);
  Plan plan{share_layers(model.spec, 1, std::vector<Claim>(2)).value(), 1};
  plan.shards[0].gpu_layers = 1;
  EXPECT_LT(error(model, plan, kEveryPath, workers.addresses()), kFloatError);
}

}  // namespace
}  // namespace dllama
