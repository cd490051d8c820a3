#include "common/model/messages.h"

#include "proto/control.pb.h"
#include "root/cluster/shares.h"
#include "tests/support/errors.h"
#include "tests/support/test_model.h"

namespace dllama {
namespace {

class Messages : public testing::Test {
 protected:
  const ModelSpec spec_ = make_test_model(kSmallShape, WeightType::Q40).spec;
  const Plan plan_{share_tensors(spec_, 4, std::vector<Claim>(2)).value(), 4};
};

TEST_F(Messages, AWorkerRefusesAJobThatDoesNotAddUp) {
  const auto error_after = [&](auto change) {
    proto::Setup setup = to_message(spec_, plan_);
    change(setup);
    return error_of([&] { plan_from(setup, spec_from(setup)); });
  };
  EXPECT_EQ(error_after([](proto::Setup&) {}), "no error");
  EXPECT_TRUE(holds(error_after([](proto::Setup& s) { s.mutable_spec()->set_kv_heads(0); }), "KV head count is 0"));
  EXPECT_TRUE(holds(error_after([](proto::Setup& s) { s.mutable_spec()->set_width(1 << 30); }), "width is 1073741824"));
  EXPECT_TRUE(holds(error_after([](proto::Setup& s) { s.mutable_spec()->set_tensor_types(4, 99); }), "weight type 99"));
  EXPECT_TRUE(holds(error_after([](proto::Setup& s) { s.mutable_spec()->clear_rope_frequencies(); }), "RoPE"));
  EXPECT_TRUE(holds(error_after([](proto::Setup& s) { s.mutable_shards(1)->mutable_heads()->set_end(9); }), "9 heads"));
  EXPECT_TRUE(holds(error_after([](proto::Setup& s) { s.mutable_shards(0)->mutable_hidden()->set_end(5); }), "0 to 5"));
  EXPECT_TRUE(holds(error_after([](proto::Setup& s) { s.set_kv_pages(0); }), "0 KV pages"));
}

TEST_F(Messages, AWorkerRefusesAStepOutsideItsBuffers) {
  const auto error_for = [&](const Step& step) { return error_of([&] { step_from(to_message(step), spec_, plan_); }); };
  EXPECT_EQ(error_for({{{60, 8, 1, {0, 3}}}}), "no error");
  EXPECT_TRUE(holds(error_for({{{60, 8, 1, {0, 4}}}}), "do not fit"));
  EXPECT_TRUE(holds(error_for({{{60, 8, 1, {0}}}}), "do not fit"));
  EXPECT_TRUE(holds(error_for({{{0, 8, 9, {0}}}}), "do not fit"));
  EXPECT_TRUE(holds(error_for({{{0, kMostStepRows + 1, 1, {0}}}}), "too large"));
  EXPECT_TRUE(holds(error_for({.page_copies = {{0, 4}}}), "copies KV page 0 to 4"));
  EXPECT_TRUE(holds(error_for({{}, {{.token_limit = 64, .allowed = {1}}}}), "mask does not fit"));
  EXPECT_TRUE(holds(error_for({{}, {{.temperature = -1}}}), "temperature -1"));
}

}  // namespace
}  // namespace dllama
