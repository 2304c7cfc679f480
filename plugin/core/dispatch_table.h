// From a call's sizes to the config that serves them. docs/plugin.md has the format.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "plugin/core/shape_expr.h"

namespace trtmc {

class DispatchTable {
 public:
  static constexpr size_t kMaxSizes = 64, kMaxRows = 8192;

  static DispatchTable parse(const Json& json, int num_inputs, int num_configs);

  // The config of the first row that fits. It allocates only to throw, when none does.
  int choose(const Tensor* inputs) const { return rows_.empty() ? 0 : search(inputs); }

 private:
  int search(const Tensor* inputs) const;

  struct Row {
    std::vector<std::pair<int64_t, int64_t>> ranges;  // one for each size, or none
    ShapeExpr when = ShapeExpr::of(1);
    int config = 0;
  };

  std::vector<std::string> names_;
  std::vector<ShapeExpr> sizes_;
  std::vector<Row> rows_;  // none for a contract that has no table
};

}  // namespace trtmc
