// Whole towers on a GPU, against what tests/data/make_vision.py recorded from transformers.
#include "root/vision/vision.h"

#include "common/model/footprint.h"
#include "root/vision/tower.h"
#include "tests/cuda/with_gpu.h"
#include "tests/support/vision_models.h"

namespace dllama {
namespace {

class GpuVision : public WithGpu {
 protected:
  static Tower tower_of(const nlohmann::json& recorded) {
    const TemporaryFolder folder;
    mmproj_draft(recorded, false).write(folder / "mmproj");
    return read_gguf_tower(Gguf(MappedFile(folder / "mmproj")));
  }

  static double error_of_first_tile(Vision& vision, const nlohmann::json& recorded) {
    const nlohmann::json& size = recorded["images"][0]["size"];
    for (const auto& piece : vision.prepare(bytes_of(png_file(made_up_image(size[0], size[1])))).pieces) {
      if (const auto* tile = std::get_if<Tile>(&piece)) return sampled_error(vision.encode(*tile), recorded["rows"][0]);
    }
    return INFINITY;
  }
};

TEST_F(GpuVision, TowersOfBothKindsMatchTransformers) {
  for (const char* name : {"llava_padded", "idefics"}) {
    const nlohmann::json recorded = recorded_vision(name);
    for (const auto& [type, tolerance] : {std::pair{WeightType::F32, kFloatError}, {WeightType::Q80, 0.04}}) {
      Vision vision(tower_of(recorded), node(), type);
      EXPECT_LT(error_of_first_tile(vision, recorded), tolerance) << name;
      EXPECT_EQ(vision.figures().device, "cuda");
    }
  }
}

TEST_F(GpuVision, ATowerThatDoesNotFitSaysWhereItRuns) {
  const nlohmann::json recorded = recorded_vision("llava_padded");
  const Tower tower = tower_of(recorded);
  const ModelSpec spec = tower.padded_spec(WeightType::F32);
  const Shard last_layer{.layers = {0, 2}, .heads = {0, spec.heads}, .hidden = {0, spec.hidden}, .gpu_layers = 1};
  const uint64_t for_one_layer = gpu_memory_needed(spec, last_layer, ceil_div(spec.context, kPagePositions));
  for (const auto& [memory, device] :
       {std::pair{for_one_layer, "cuda for 1 of 2 layers"}, {for_one_layer - 1, "cpu"}}) {
    NodeOptions options = kGpuNode;
    options.max_gpu_memory = memory;
    LocalNode small(options);
    Vision vision(tower, small, WeightType::F32);
    EXPECT_EQ(vision.figures().device, device);
    EXPECT_LT(error_of_first_tile(vision, recorded), kFloatError) << device;
  }
}

}  // namespace
}  // namespace dllama
