// What no language model on a root reaches, against the CPU.
#include "common/model/cpu/cpu_linear.h"
#include "tests/cuda/with_gpu.h"
#include "tests/support/random_weights.h"

namespace dllama {
namespace {

using GpuParts = WithGpu;

void load_random_weights(const ModelSpec& spec, const Shard& shard,
                         FunctionRef<void(const Slice&, const StoredRows&)> load) {
  unsigned seed = 0;
  for (const Slice& slice : slices_of(spec, shard)) {
    for (const Slice& piece : slice.pieces()) {
      const size_t count =
          piece.rows.size() * piece.row_size() / info(piece.type).unit_bytes * info(piece.type).unit_columns;
      const std::vector<std::byte> bytes = random_weights(piece.type, count, ++seed, piece.id.is_plain() ? 1 : 0.08F);
      load(piece, {bytes.data(), piece.row_size(), piece.rows.size()});
    }
  }
}

TEST_F(GpuParts, AnImageEncoderAgreesWithTheCpu) {
  ModelSpec spec{64, 96, 2, 2, 2, 32, 0, 150};
  spec.rope_frequencies.resize(spec.head_size / 2);
  spec.activation = Activation::QuickGelu;
  spec.is_causal = false;
  spec.roles =
      kLayerBasics | roles_of({Role::AttentionNormBias, Role::QueryBias, Role::KeyBias, Role::ValueBias,
                               Role::AttentionOutBias, Role::FeedForwardNormBias, Role::UpBias, Role::DownBias});
  spec.hold_matrices_as(WeightType::F16);
  const auto encode = [&](size_t gpu_layers, size_t rows) {
    Mesh mesh;
    Rank rank(spec, plan_on_gpu(spec, gpu_layers, 3), 0, mesh, node());
    load_random_weights(spec, whole_model(spec),
                        [&](const Slice& piece, const StoredRows& stored) { rank.load(piece, stored); });
    const std::vector<float> input = normal_values(rows * spec.width, 1);
    rank.run({.segments = {{0, rows, 0, {0, 1, 2}}}, .has_float_rows = true}, std::as_bytes(std::span(input)));
    return std::vector(rank.residual().begin(), rank.residual().end());
  };
  for (const size_t rows : {150, 9}) EXPECT_LT(relative_error(encode(2, rows), encode(0, rows)), kFloatError) << rows;
}

/// A later rank's columns and heads start anywhere.
TEST_F(GpuParts, ALaterRanksSumsAgreeWithTheCpuAndAreAddedWithItsBits) {
  ModelSpec spec = make_test_model({256, 768, 1, 8, 2, 32, "gemma3", 1, 1, 32, 20}, WeightType::Q6K).spec;
  const Segment segment{0, 36, 0, {0}};
  Pass pass;
  for (size_t row = 0; row < segment.rows; ++row) pass.halves[0].rows.push_back({&segment, row, row});
  std::vector<float> turns = normal_values(segment.rows * 2 * spec.head_size, 1, 0.3F);
  pass.turns = turns;
  const std::vector<float> total = normal_values(segment.rows * spec.width, 2, 50);

  std::array<std::vector<float>, 2> partials;
  std::array<std::vector<float>, 2> residuals;
  for (const size_t gpu_layers : {0, 1}) {
    const Shard shard{{0, 1}, {3, 8}, {160, 736}, {}, gpu_layers};
    const std::unique_ptr<Device> device = node().make_device(spec, shard, {{shard, shard}, 1});
    load_random_weights(spec, shard, [&](const Slice& piece, const StoredRows& rows) { device->load(piece, rows); });
    pass.residual = residuals[gpu_layers] = normal_values(total.size(), 3);
    device->run(pass, true, [&] {
      const Batch& batch = pass.halves[0];
      device->remember(0, batch);
      for (const Role matrix : {Role::AttentionOut, Role::Down}) {
        matrix == Role::Down ? device->feed_forward(0, batch) : device->attend(0, batch);
        const std::span<const float> partial = device->project({matrix}, batch, {0, spec.width});
        partials[gpu_layers].insert(partials[gpu_layers].end(), partial.begin(), partial.end());
        device->add({matrix}, batch, {0, spec.width}, total);
      }
    });
  }
  EXPECT_LT(relative_error(partials[1], partials[0]), kQuantisedError);
  EXPECT_TRUE(residuals[1] == residuals[0]);
}

TEST_F(GpuParts, ALinearTakesAnyRowsOutputsAndMagnitudes) {
  struct Case {
    Shape shape;
    size_t rows;
    float deviation;
  };
  // More rows than go at once; more outputs than cuBLAS gets at once; all the warps; values beyond either end of F16.
  for (const auto& [shape, rows, deviation] : {Case{{64, 96}, 259, 1},
                                               {{16384 + 96, 32}, 33, 1},
                                               {{32, 4192}, 1, 1},
                                               {{32, 4192}, 33, 1e7F},
                                               {{64, 96}, 33, 1e-9F}}) {
    const std::vector<std::byte> bytes = random_weights(WeightType::Q80, shape.rows * shape.columns, 1);
    const std::vector<float> bias = normal_values(shape.rows, 2, 10 * deviation);
    const Linear::Weights weights{
        WeightType::Q80, shape, {bytes.data(), row_bytes(WeightType::Q80, shape.columns), shape.rows}, bias};
    const std::vector<float> input = normal_values(rows * shape.columns, 3, deviation);
    std::vector<float> actual(rows * shape.rows);
    std::vector<float> expected(actual.size());
    node().make_linear(weights)->apply(input, actual);
    CpuLinear(weights, {node().kernels(), node().pool()}).apply(input, expected);
    EXPECT_LT(relative_error(actual, expected), 0.02) << shape.rows << " " << deviation;
  }
}

TEST_F(GpuParts, QueriesAreAnsweredAsOnTheCpu) {
  const Model model = make_test_model(kSmallShape, WeightType::F32);
  LogitQuery query{
      .temperature = 0.8F, .floor = -1, .top_count = 5, .token_limit = 290, .watched_token = 41, .random_key = 7};
  query.allowed.assign(ceil_div(query.token_limit, kBlock), 0xF0FFFF0FU);
  for (Token token = 1; token < 200; token += 5) query.biases.push_back({token, static_cast<float>(token) / 100});
  const auto answer = [&](size_t gpu_layers) {
    LoadedModel loaded(node(), model, plan_on_gpu(model.spec, gpu_layers));
    loaded.logits(random_tokens(2, model.spec.vocabulary), {2});
    query.row = 1;
    return loaded->ask({query}).at(0);
  };
  const LogitSummary expected = answer(0);
  const LogitSummary actual = answer(2);
  EXPECT_NEAR(actual.mass, expected.mass, 0.01 * expected.mass);
  EXPECT_NEAR(actual.watched_logit, expected.watched_logit, 0.01);
  EXPECT_EQ(actual.drawn.token, expected.drawn.token);
  ASSERT_EQ(actual.top.size(), expected.top.size());
  for (size_t i = 0; i < actual.top.size(); ++i) EXPECT_EQ(actual.top[i].token, expected.top[i].token);
}

TEST_F(GpuParts, AWeightThatIsNotANumberIsAnError) {
  for (const WeightType type : {WeightType::F32, WeightType::Q40}) {
    for (size_t index = 0; const Model& model : make_damaged_models(type)) {
      SCOPED_TRACE(fmt::format("{}, tensor {}", info(type).name, index++));
      LoadedModel loaded(node(), model, plan_on_gpu(model.spec));
      for (const size_t rows : {1, 33}) {
        EXPECT_TRUE(holds(error_of([&] { loaded.logits(random_tokens(rows, 70), {rows}); }), "logits are not finite"))
            << rows;
      }
    }
  }
}

TEST_F(GpuParts, ARouterThatIsNotANumberIsAnError) {
  Model model = make_test_model({64, 32, 1, 2, 2, 70, "llama", 40, 3}, WeightType::Q40);
  const Shape shape = model.spec.shape(Role::Router);
  model.tensors[TensorId{Role::Router}.index()] = {
      StoredTensor::of_values(shape, std::vector<float>(shape.rows * shape.columns, NAN))};
  LoadedModel loaded(node(), model, plan_on_gpu(model.spec));
  EXPECT_TRUE(holds(error_of([&] { loaded.logits(random_tokens(2, 70), {2}); }), "logits are not finite"));
}

}  // namespace
}  // namespace dllama
