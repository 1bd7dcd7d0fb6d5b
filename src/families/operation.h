#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "device/device_info.h"
#include "families/key_fields.h"
#include "families/operand.h"
#include "families/request.h"
#include "problem/models/model.h"

namespace tilesweep {

class Plan;
class Reference;

// The least that a call must do.
struct Work {
  double bytes = 0;     // Its activations, weights and outputs, once each.
  double flops = 0;     // On the matrix units.
  int input_bits = 16;  // Of the elements that those multiply.
};

// What a family computes. Code outside the family's folder knows no more of it than this.
class Operation {
 public:
  struct Traits {
    std::string summary;  // For --help.
    KeyFields fields;
    // A type that some operands have whatever the key says. --dtype may name it, and then changes nothing.
    std::optional<DType> fixed_dtype = {};
    // It is D = A * W^T, and so may serve the shapes of a list or log that name no family.
    bool is_product = false;
    // Its kernels cut M into tiles that run in waves, so their times rise in steps at known M.
    bool has_tile_steps = false;
    int vendor_algorithms = 1;  // How many of the vendor's it takes to find its best.
  };

  explicit Operation(Traits traits) : traits_(std::move(traits)) {}
  virtual ~Operation() = default;

  const Traits& traits() const { return traits_; }
  const KeyFields& fields() const { return traits_.fields; }

  // The call with dense, aligned operands that a problem stands for.
  virtual Call call_for(const Problem& problem) const;
  virtual ProblemKey key_for(const Call& call) const { return fields().read_from(call); }

  virtual std::vector<Operand> operands(const Call& call) const = 0;
  // By default there is no work for the matrix units.
  virtual Work work(const Call& call) const;
  // Throws Error by default, which suits an operation whose own worker verifies it.
  virtual const Reference& reference() const;

  // The fields that the N and K of a shape stand for. N is 0 if the shape leaves it out. Throws UsageError.
  virtual std::vector<ProblemKey::Field> fields_of_extents(std::int64_t n, std::int64_t k) const;
  // Whether it computes a shape whose source says this of its inputs.
  virtual bool takes(Inputs inputs) const { return inputs == Inputs::unstated || inputs == Inputs::unscaled; }
  // Why the fields of a call's key do not go together, if they do not.
  virtual std::optional<std::string> why_invalid(const Call& /*call*/) const { return std::nullopt; }
  // The shape that it has at one of a model's linear layers, or why it does not run there.
  virtual std::variant<Shape, std::string> shape_at(const ModelLayer& layer) const;
  // The shapes on which its speed is measured.
  virtual std::vector<Shape> suite() const { return {}; }

  // Up to `count` algorithms of the vendor's library for the current device, its default first. They take the
  // operands that our kernels take, and are verified on DataSet::vendor.
  virtual std::vector<std::unique_ptr<Plan>> vendor_plans(const DeviceInfo& device, const Call& call,
                                                          int count) const;
  // How a program makes this dense request through the C interface. Absent if there is no entry point for it.
  virtual std::optional<EntryArguments> entry_arguments(const Request& /*request*/) const { return {}; }

 protected:
  // Gives a call that has only its M and its key's fields the strides of dense operands.
  virtual void set_dense_strides(Call& call) const = 0;

 private:
  Traits traits_;
};

}  // namespace tilesweep
