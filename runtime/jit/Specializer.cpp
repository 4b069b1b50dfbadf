#include "runtime/jit/Specializer.h"

#include "runtime/jit/Invocation.h"

namespace ds {
namespace {

class LinkedSpecializer final : public Specializer {
public:
  explicit LinkedSpecializer(std::unique_ptr<LinkedCode> code)
      : code(std::move(code)) {}

  Expected<FeatureSet> emptyFeatures(const ParamSet &params) const override {
    Invocation invocation(*code);
    invocation.bindParams(0, params);
    invocation.prepareFeatures();
    if (invocation.failures[0])
      return *invocation.failures[0];
    return invocation.finishFeatures(0);
  }

  Expected<Specialization> specialize(const ParamSet &params,
                                      const FeatureSet &merged,
                                      int64_t step) const override {
    const Image &image = code->image();
    Invocation invocation(*code);
    invocation.frame.step = step;
    invocation.place = "step " + std::to_string(step);
    invocation.bindParams(0, params);
    invocation.bindStatistics(merged);
    for (const std::string &symbol : image.specializers)
      if (!invocation.hasFaulted(0))
        code->function(symbol)(&invocation.frame);
    invocation.collectFault(0, std::nullopt);
    if (invocation.failures[0])
      return *invocation.failures[0];

    Specialization result{params};
    for (size_t i = 0; i < image.arguments.size(); ++i)
      if (image.arguments[i].kind == Argument::Kind::Param)
        result.params[image.arguments[i].index].value = invocation.arguments[i];
    for (size_t i = 0; i < image.sites.size(); ++i) {
      const Site &site = image.sites[i];
      if (invocation.notices[i] && site.kind == Site::Kind::Signal)
        result.signals.push_back(site.text);
      else if (invocation.notices[i])
        result.warnings.push_back(site.origin + ": warning: " + site.text +
                                  " (" + invocation.place + ")");
    }
    return result;
  }

private:
  std::unique_ptr<LinkedCode> code;
};

} // namespace

Expected<std::shared_ptr<const Specializer>> Specializer::load(ByteSpan image) {
  auto code = LinkedCode::link(image);
  if (!code)
    return code.error();
  if (!(*code)->image().sweeps.empty() || (*code)->image().services.size() != 1)
    return Error{"the image is a kernel, not a specializer"};
  return {std::make_shared<LinkedSpecializer>(std::move(*code))};
}

} // namespace ds
