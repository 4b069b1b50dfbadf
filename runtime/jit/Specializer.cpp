#include "runtime/jit/Specializer.h"

#include "runtime/jit/Invocation.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

bool isHistory(const Param &param) {
  return param.recalls && !TrackState::isHeldBy(param);
}

/// Makes this step the newest of each history.
void remember(const ServiceImage &service, const FeatureSet &merged,
              ParamSet &params) {
  for (size_t i = 0; i < params.size(); ++i) {
    const Param &declared = service.params[i];
    if (!isHistory(declared))
      continue;
    const Recalled &recalled = *declared.recalls;
    auto found =
        std::ranges::find_if(service.features, [&](const Feature &each) {
          return each.op == declared.op && each.name == recalled.feature;
        });
    const Feature &feature = merged[found - service.features.begin()];
    std::vector<double> row;
    if (recalled.statistic.empty())
      for (const Summary &element : feature.elements)
        row.push_back(quantile(element, recalled.p));
    else
      row = statisticValues(feature, recalled.statistic);
    Bytes &history = params[i].value;
    size_t rowBytes = row.size() * sizeof(double);
    std::shift_right(history.begin(), history.end(), rowBytes);
    std::memcpy(history.data(), row.data(), rowBytes);
  }
}

} // namespace

Expected<FeatureSet> Specializer::emptyFeatures(const ParamSet &params) const {
  Invocation invocation(*code);
  invocation.bindParams(0, params);
  invocation.prepareFeatures();
  if (invocation.failures[0])
    return *invocation.failures[0];
  return invocation.finishFeatures(0);
}

Expected<Specialization> Specializer::specialize(const ParamSet &params,
                                                 const FeatureSet &merged,
                                                 int64_t step) const {
  const Image &image = code->image();
  Invocation invocation(*code);
  invocation.frame.step = step;
  invocation.place = "step " + std::to_string(step);
  invocation.bindParams(0, params);
  invocation.bindStatistics(merged);
  if (invocation.failures[0])
    return *invocation.failures[0];
  for (const std::string &symbol : image.specializers)
    if (!invocation.hasFaulted(0))
      code->function(symbol)(&invocation.frame);
  invocation.collectFault(0, std::nullopt);

  Specialization result{params};
  if (const std::optional<Error> &fault = invocation.failures[0]) {
    if (std::ranges::none_of(params, isHistory))
      return *fault;
    // A fault for want of an earlier step would otherwise come at every step.
    remember(image.services[0], merged, result.params);
    result.warnings.push_back(fault->render("ds"));
    return result;
  }
  for (size_t i = 0; i < image.arguments.size(); ++i)
    if (image.arguments[i].kind == Argument::Kind::Param)
      result.params[image.arguments[i].index].value = invocation.arguments[i];
  remember(image.services[0], merged, result.params);
  for (size_t i = 0; i < image.sites.size(); ++i) {
    const Site &site = image.sites[i];
    if (invocation.notices[i] && site.kind == Site::Kind::Signal)
      result.signals.push_back(site.text);
    else if (invocation.notices[i])
      result.warnings.push_back(site.origin + ": warning: " + site.text + " (" +
                                invocation.place + ")");
  }
  return result;
}

Expected<std::shared_ptr<const Specializer>> Specializer::load(ByteSpan image) {
  auto code = LinkedCode::link(image);
  if (!code)
    return code.error();
  if (!(*code)->image().sweeps.empty() || (*code)->image().services.size() != 1)
    return Error{"the image is a kernel, not a specializer"};
  return {std::make_shared<Specializer>(std::move(*code))};
}

} // namespace ds
