// How a node takes to GPUs that are absent, small or broken, which only the emulation can be.
#include <emulation.h>

#include "common/model/footprint.h"
#include "root/files/random_model.h"
#include "tests/cuda/with_gpu.h"

namespace dllama {
namespace {

using emulation::Fault;
using emulation::machine;

class GpuStart : public WithGpu {
 protected:
  void SetUp() override { machine = {}; }
  void TearDown() override {
    EXPECT_EQ(machine.allocated, 0);
    machine = {};
  }

  static std::string refusal(const NodeOptions& options = kGpuNode) {
    return error_of([&] { const LocalNode refused(options); });
  }

  /// What a node that may choose says as it takes the CPU.
  static std::string fallback_notice() {
    testing::internal::CaptureStderr();
    EXPECT_EQ(LocalNode({.threads = 1}).info().device, "cpu");
    return testing::internal::GetCapturedStderr();
  }
};

TEST_F(GpuStart, AGpuThatIsAskedForAndAbsentIsAnErrorWithTheCause) {
  EXPECT_TRUE(holds(refusal({.gpu_index = 2}), "there is no GPU 2; this machine has 2"));
  EXPECT_TRUE(holds(refusal({.device = DeviceChoice::Cpu, .gpu_index = 0}), "disagree"));
  EXPECT_FALSE(LocalNode({.gpu_index = -1}).has_gpu());
  machine.major = 6;
  EXPECT_TRUE(holds(refusal(), "compute capability 6.0"));
  machine.gpus = 0;
  EXPECT_TRUE(holds(refusal(), "finds no GPU"));
  machine.driver_version = 12020;
  EXPECT_TRUE(holds(refusal(), "driver is for CUDA 12"));
  EXPECT_TRUE(holds(fallback_notice(), "driver is for CUDA 12"));
  machine.driver_version = 0;
  EXPECT_TRUE(holds(refusal(), "no NVIDIA driver"));
  EXPECT_EQ(fallback_notice(), "");
}

TEST_F(GpuStart, AGpuThatDiffersFromTheCpuOnAnyPathIsNotUsed) {
  for (const auto& [fault, place] : {std::pair{Fault::WrongDotProducts, "q40 weights in a batch of 1"},
                                     {Fault::WrongBlas, "in a batch of 33"},
                                     {Fault::IdleGraphs, "a small model"}}) {
    machine.fault = fault;
    EXPECT_TRUE(holds(refusal(), place));
  }
  machine.fault = Fault::WrongBlas;
  EXPECT_TRUE(holds(fallback_notice(), "Using the CPU instead of Emulated GPU: its result"));
}

TEST_F(GpuStart, WithoutCublasTheNodeSaysSoAndUsesThePlainKernels) {
  machine.has_blas = false;
  const LocalNode local(kGpuNode);
  EXPECT_TRUE(holds(local.info().summary(), "with slow prompts since cuBLAS failed to start"));
  EXPECT_EQ(machine.blas_products, 0);
}

TEST_F(GpuStart, ANodeAloneUsesItsGpuAndIsWarmOnceLoaded) {
  const Model model = make_test_model(kSmallShape, WeightType::Q40);
  TestCluster cluster(model, {.split = "auto", .root = {.threads = 2, .gpu_index = 1}});
  EXPECT_EQ(cluster->plan().shards[0].gpu_layers, model.spec.layers);
  const emulation::Machine loaded = machine;
  const std::vector<Token> tokens = random_tokens(3, model.spec.vocabulary);
  EXPECT_LT(relative_error(cluster.logits(tokens, 1), reference_logits(model, tokens)), kQuantisedError);
  EXPECT_EQ(machine.graphs_recorded, loaded.graphs_recorded);
  EXPECT_EQ(machine.graphs_launched, loaded.graphs_launched + tokens.size());
  EXPECT_EQ(machine.allocated, loaded.allocated);
}

TEST_F(GpuStart, ThePlannersFootprintCoversWhatADeviceTakes) {
  ModelSpec mixture = make_test_model(kArchitectureShapes[4], WeightType::Q40).spec;
  for (const ModelSpec& spec : {spec_of_shape("smollm2-135m"), mixture}) {
    const Plan plan = plan_on_gpu(spec, 2);
    const uint64_t before = node().info().free_gpu_memory;
    const std::unique_ptr<Device> device = node().make_device(spec, plan.shards[0].on_gpu(), plan);
    const uint64_t taken = before - node().info().free_gpu_memory;
    const uint64_t expected = gpu_memory_needed(spec, plan.shards[0], plan.kv_pages) - kGpuDriverBytes;
    EXPECT_LE(taken, expected);
    EXPECT_GT(taken, expected / 4 * 3);
  }
}

TEST_F(GpuStart, RunningOutOfMemoryIsAnError) {
  const ModelSpec spec = spec_of_shape("smollm2-135m");
  const Plan plan = plan_on_gpu(spec);
  node();
  machine.memory = 100 << 20;
  EXPECT_TRUE(holds(error_of([&] { node().make_device(spec, plan.shards[0], plan); }), "the GPU failed to allocate"));
}

TEST_F(GpuStart, ASurveyHasTheGpusMemoryAndSpeeds) {
  Nodes nodes(node(), {});
  machine.memory = 16 << 20;  // which keeps the timed matrices small
  const SurveyedNode root = measure(nodes)[0];
  EXPECT_EQ(root.free_gpu_memory, emulation::Machine().memory);
  EXPECT_TRUE(root.gpu_speed.is_known());
}

}  // namespace
}  // namespace dllama
