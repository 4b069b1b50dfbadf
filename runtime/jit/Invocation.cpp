#include "runtime/jit/Invocation.h"

#include "abi/AttributeInput.h"
#include "runtime/model/Encoding.h"
#include "runtime/model/Scalars.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

void widen(const Attribute &attribute, ScalarType type, std::byte *to) {
  withType(attribute.type, [&]<class Narrow>(Narrow) {
    withType(type, [&]<class Wide>(Wide wide) {
      for (size_t i = 0; i < attribute.count(); ++i) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8_t is a number.
        wide = static_cast<Wide>(load<Narrow>(attribute.value.data(), i));
        std::memcpy(to + i * sizeof(wide), &wide, sizeof(wide));
      }
    });
  });
}

/// The kernel's layout came from these attributes, so a field's sizes fit.
Status fillFrom(const Attributes &attributes, const Argument &argument,
                Bytes &to) {
  using enum Argument::Kind;
  const Field &field = argument.field;
  if (argument.kind == Attribute || argument.kind == Constant) {
    auto found = argument.kind == Attribute
                     ? readAttributeInput(field, attributes, argument.group)
                     : readAttributeInput({field.name + "/value", field.type},
                                          attributes, "");
    if (!found)
      return found.error();
    widen(*found, field.type, to.data());
  } else if (argument.kind == Missing || argument.kind == Packing) {
    Expected<Encoding> encoding = encodingOf(attributes, field);
    if (!encoding)
      return encoding.error();
    const double packing[] = {encoding->scale, encoding->offset};
    ByteSpan bytes = argument.kind == Missing
                         ? ByteSpan(encoding->missing)
                         : std::as_bytes(std::span(packing));
    std::copy_n(bytes.begin(), std::min(bytes.size(), to.size()), to.begin());
  }
  return {};
}

} // namespace

Invocation::Invocation(const LinkedCode &code)
    : code(code), states(code.image().services.size()),
      notices(code.image().sites.size()), failures(states.size()),
      scratch(code.image().scratchBytes), tallies(code.image().tallies),
      tables(states.size()) {
  for (const Argument &argument : code.image().arguments)
    argumentTable.push_back(
        arguments.emplace_back(argument.sizeBytes()).data());
  frame.arguments = argumentTable.data();
  frame.services = states.data();
  frame.tallies = tallies.data();
  frame.notices = notices.data();
  frame.scratch = scratch.data();
  frame.tables = tables.data();
}

void Invocation::setPlace(int32_t rank, int64_t step) {
  frame.rank = rank;
  frame.step = step;
  place = "rank " + std::to_string(rank) + ", step " + std::to_string(step);
}

void Invocation::bindParams(size_t service, const ParamSet &params) {
  const Image &image = code.image();
  if (!sameDeclarations(params, image.services[service].params))
    return fail(service, {"the params are not those of the compiled code"});
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument &argument = image.arguments[i];
    if (argument.kind == Argument::Kind::Param && argument.service == service)
      std::ranges::copy(params[argument.index].value, arguments[i].begin());
  }
}

void Invocation::bindTable(size_t service, abi::Table &table,
                           std::span<const double> bins) {
  tables[service] = &table;
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const Argument &argument = code.image().arguments[i];
        argument.kind == Argument::Kind::Bins && argument.service == service &&
        bins.size_bytes() == arguments[i].size())
      std::ranges::copy(std::as_bytes(bins), arguments[i].begin());
}

void Invocation::bindAttributes(const Attributes &attributes, bool required) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument &argument = code.image().arguments[i];
    if (Status fits = fillFrom(attributes, argument, arguments[i]);
        !fits && required)
      fail(argument.service,
           errorAt(argument.origin, fits.error().message + " (" + place + ")"));
  }
}

void Invocation::bindStatistics(const FeatureSet &merged) {
  const FeatureSet &declared = code.image().services[0].features;
  if (!std::ranges::equal(merged, declared, [](auto &a, auto &b) {
        return a.kind == b.kind && a.bins == b.bins &&
               a.elements.size() == b.elements.size();
      }))
    return fail(0, {"the features are not those of the compiled code"});
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument &argument = code.image().arguments[i];
    if (argument.kind == Argument::Kind::Statistic)
      std::memcpy(
          arguments[i].data(),
          statisticValues(merged[argument.index], argument.field.name).data(),
          arguments[i].size());
  }
  // The code only passes these on to quantile().
  for (const Feature &feature : merged)
    featureTable.push_back(reinterpret_cast<std::byte *>(
        const_cast<Summary *>(feature.elements.data())));
  frame.features = featureTable.data();
  if (!scratch.data())
    fail(0, {"out of memory"});
}

bool Invocation::prepareFeatures() {
  for (const ServiceImage &service : code.image().services) {
    std::vector<Accumulator> &own = accumulators.emplace_back();
    for (const Feature &feature : service.features)
      featureTable.push_back(own.emplace_back(feature).data());
  }
  frame.features = featureTable.data();
  bool hasMemory =
      scratch.data() && std::ranges::count(featureTable, nullptr) == 0;
  if (hasMemory)
    for (const std::string &symbol : code.image().preparers)
      code.function(symbol)(&frame);
  for (size_t service = 0; service < states.size(); ++service) {
    collectFault(service, std::nullopt);
    if (!hasMemory)
      fail(service, {"out of memory for the features"});
  }
  return hasMemory;
}

void Invocation::foldFeatures(size_t service) {
  for (Accumulator &accumulator : accumulators[service])
    accumulator.fold();
}

FeatureSet Invocation::finishFeatures(size_t service) {
  FeatureSet features;
  for (Accumulator &accumulator : accumulators[service])
    features.push_back(accumulator.finish());
  return features;
}

bool Invocation::follow(const Invocation &leader) {
  frame.arguments = leader.frame.arguments;
  frame.tables = leader.frame.tables;
  frame.step = leader.frame.step;
  frame.rank = leader.frame.rank;
  failures = leader.failures;
  return prepareFeatures();
}

void Invocation::takeSums(Invocation &follower, size_t service) {
  for (size_t i = 0; i < accumulators[service].size(); ++i)
    accumulators[service][i].foldFrom(follower.accumulators[service][i]);
  if (follower.states[service].faultRecord < states[service].faultRecord) {
    states[service] = follower.states[service];
    states[service].kept = 0;
  }
}

void Invocation::takeBins(const Invocation &follower, size_t service) {
  for (size_t i = 0; i < accumulators[service].size(); ++i)
    accumulators[service][i].addBins(follower.accumulators[service][i]);
}

void Invocation::fail(size_t service, Error error) {
  if (!failures[service])
    failures[service] = std::move(error);
}

void Invocation::failAll(const Sweep &sweep, const Error &error) {
  for (const Sink &sink : sweep.sinks)
    fail(sink.service, error);
}

bool Invocation::haveAllFaulted(const Sweep &sweep) const {
  return std::ranges::all_of(
      sweep.sinks, [&](const Sink &sink) { return hasFaulted(sink.service); });
}

void Invocation::collectFault(size_t service, std::optional<int64_t> record) {
  const abi::ServiceState &state = states[service];
  if (state.faultRecord == abi::noFault)
    return;
  std::string where = place;
  if (record)
    where += ", record " + std::to_string(*record);
  fail(service,
       code.image().sites[state.faultSite].fault(state.faultValue, where));
}

} // namespace ds
