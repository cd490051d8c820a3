#pragma once

#include <span>

#include "common/model/batch.h"
#include "common/model/logits.h"
#include "common/system/function_ref.h"
#include "kernels/stored_rows.h"

namespace dllama {

/// The arithmetic of some layers of a shard, on one piece of hardware. It knows nothing of other ranks.
class Device {
 public:
  virtual ~Device() = default;

  /// Stores one of Slice::pieces(). Different pieces may be loaded at the same time.
  virtual void load(const Slice& piece, const StoredRows& rows) = 0;
  virtual void copy_page(PageCopy copy) = 0;

  /// Takes the pass's residual through `layers`, which makes the calls below. If they include no `project`, it may be
  /// called once for all passes of the same size. The residual is up to date afterwards if `returns_residual` is set.
  virtual void run(const Pass& pass, bool returns_residual, FunctionRef<void()> layers) = 0;

  /// For a batch of one row: may do what the half-layer that starts with `norm` can do with the early columns alone.
  virtual void start_early(TensorId /*norm*/, const Batch& /*batch*/) {}
  /// Makes queries, keys and values, and caches the last two.
  virtual void remember(size_t layer, const Batch& batch) = 0;
  /// Moves the residual's rows from their index to their place in one of Pass::kept.
  virtual void keep_rows(const Batch& kept) = 0;
  /// The halves of a layer, up to their last matrix.
  virtual void attend(size_t layer, const Batch& batch) = 0;
  virtual void feed_forward(size_t layer, const Batch& batch) = 0;

  /// Applies that last matrix, and returns this shard's part of those columns of the result, valid until the next call.
  /// A batch of several rows must take all columns.
  virtual std::span<const float> project(TensorId matrix, const Batch& batch, Range columns) = 0;
  /// Adds all ranks' total to the residual, through the post-norm if there is one, with the same bits on any device.
  virtual void add(TensorId matrix, const Batch& batch, Range columns, std::span<const float> total) = 0;
  /// Both at once, for a rank that has its stage to itself.
  virtual void project_and_add(TensorId matrix, const Batch& batch) = 0;

  /// Computes the shard's logits for the pass's kept rows.
  virtual void score() = 0;
  virtual LogitTable& logits() = 0;

  /// Pulls the `turn`th bit of the weights that follow `norm` into the cache. False once no more is worth pulling.
  [[nodiscard]] virtual bool prefetch(TensorId /*norm*/, size_t /*turn*/) const { return false; }
};

}  // namespace dllama
