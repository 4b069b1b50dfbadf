#include "runtime/model/Service.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

namespace {

constexpr std::string_view splitPrefix = "split:";
/// In the order of Placement.
const std::vector<std::string> placeNames = {"auto", "tap", "stager"};

Service partOfChain(Service service, size_t first, size_t end) {
  ServiceProgram &program = service.program;
  program.operators = {program.operators.begin() + ptrdiff_t(first),
                       program.operators.begin() + ptrdiff_t(end)};
  service.facts = {service.facts.begin() + ptrdiff_t(first),
                   service.facts.begin() + ptrdiff_t(end)};
  std::erase_if(program.bindings, [&](const Binding &binding) {
    for (size_t i = 0; i < service.facts.size(); ++i)
      for (const std::string &input : service.facts[i].inputs)
        if (binding.input == input ||
            binding.input == program.operators[i].name + "." + input)
          return false;
    return true;
  });
  std::erase_if(service.params, [&](const Param &param) {
    return std::ranges::count(program.operators, param.op,
                              &OperatorSource::name) == 0;
  });
  return service;
}

} // namespace

Expected<Place> Place::parse(const std::string &text) {
  if (text.starts_with(splitPrefix))
    return Place{Placement::Split, text.substr(splitPrefix.size())};
  auto found = std::ranges::find(placeNames, text);
  if (found != placeNames.end())
    return Place{Placement(found - placeNames.begin())};
  return Error{"'place' must be \"auto\", \"tap\", \"stager\" or "
               "\"split:OPERATOR\", not " +
               quote(text) + didYouMean(text, placeNames)};
}

std::string Place::render() const {
  return kind == Placement::Split ? std::string(splitPrefix) + splitAfter
                                  : placeNames[size_t(kind)];
}

Expected<uint32_t> Service::headLength(const std::string &name) const {
  std::vector<std::string> names;
  for (const OperatorSource &source : program.operators)
    names.push_back(source.name);
  size_t length = std::ranges::find(names, name) - names.begin() + 1;
  std::string cannot =
      "cannot split " + quote(key.name) + " after " + quote(name) + ": ";
  if (length > names.size())
    return Error{cannot + "it has no such operator" + didYouMean(name, names)};
  if (length == chainLength())
    return Error{cannot + "that is its last operator"};
  if (!program.slice.ranges.empty() || reach > 0 ||
      (program.reduction && !program.reduction.scatters()))
    return Error{cannot + "it works on a grid"};
  if (program.reduction.window)
    return Error{cannot + "it has a window"};
  if (program.reduction.track)
    return Error{cannot + "it tracks records"};
  for (const std::string &bound : program.reduction.params())
    if (!findParam(tail(length).params, bound))
      return Error{cannot + "its bins need the param " + quote(bound)};
  // Features are summed in the order in which a kernel meets the records.
  for (size_t i = length; i < names.size(); ++i)
    if (i >= facts.size() || facts[i].hasFeatures)
      return Error{cannot + "the features of " + quote(names[i]) +
                   " would be rounded differently"};
  return uint32_t(length);
}

Service Service::head(uint32_t length) const {
  Service part = partOfChain(*this, 0, length);
  part.program.keep.reset();
  part.program.reduction = {};
  return part;
}

Service Service::tail(uint32_t length) const {
  return partOfChain(*this, length, program.operators.size());
}

PlannedService PlannedService::of(const Service &service,
                                  uint64_t firstOrdinal) {
  PlannedService planned{.key = service.key,
                         .params = service.params,
                         .readsGhosts =
                             service.reach > 0 || service.keepsGhosts,
                         .place = {service.place, service.splitAfter},
                         .overhead = service.overhead,
                         .selection = service.selection};
  if (service.specializes && (service.lag > 0 || service.hasLagZero))
    planned.grantedFrom = firstOrdinal + service.lag;
  if (service.specializes && service.hasLagZero)
    planned.place = {Placement::Stager};
  planned.moveTo(service, planned.place.kind == Placement::Auto
                              ? Place{Placement::Tap}
                              : planned.place);
  return planned;
}

void PlannedService::moveTo(const Service &service, const Place &where) {
  inTap = where.kind != Placement::Stager && !service.storesWhole();
  headOperators = headParams = 0;
  if (where.kind == Placement::Split) {
    headOperators = *service.headLength(where.splitAfter);
    headParams = service.head(headOperators).params.size();
  }
}

Place PlannedService::placeOf(const Service &service) const {
  if (headOperators > 0)
    return {Placement::Split,
            service.program.operators[headOperators - 1].name};
  return {inTap ? Placement::Tap : Placement::Stager};
}

Plan Plan::first(const std::vector<ServiceRef> &services, bool follows) {
  Plan plan{.lastStep = follows ? -1 : INT64_MAX};
  for (const ServiceRef &service : services)
    plan.services.push_back(PlannedService::of(*service, 0));
  return plan;
}

void Plan::enter(const PlannedService &planned, bool isRemoved) {
  auto old = std::ranges::find(
      services, planned.key.name,
      [](const PlannedService &each) { return each.key.name; });
  if (old == services.end() && !isRemoved)
    services.push_back(planned);
  else if (!isRemoved)
    *old = planned;
  else if (old != services.end())
    services.erase(old);
  ++edition;
}

const PlannedService *Plan::find(const std::string &name) const {
  for (const PlannedService &planned : services)
    if (planned.key.name == name)
      return &planned;
  return nullptr;
}

bool Service::doesTheSameAs(const Service &other) const {
  auto sameCode = [](const OperatorSource &a, const OperatorSource &b) {
    return a.name == b.name && a.file.text == b.file.text &&
           std::ranges::equal(a.includes, b.includes, {}, &SourceFile::text,
                              &SourceFile::text);
  };
  auto sameBinding = [](const Binding &a, const Binding &b) {
    return a.input == b.input && a.fields == b.fields;
  };
  return params == other.params && lag == other.lag &&
         hasLagZero == other.hasLagZero && program.keep == other.program.keep &&
         program.slice == other.program.slice &&
         program.group == other.program.group &&
         program.reduction.spelling() == other.program.reduction.spelling() &&
         std::ranges::equal(program.operators, other.program.operators,
                            sameCode) &&
         std::ranges::equal(program.bindings, other.program.bindings,
                            sameBinding);
}

std::vector<ServiceRef> servicesOf(const std::string &stream,
                                   const std::vector<Service> &configured,
                                   bool sync) {
  std::vector<ServiceRef> services;
  for (const Service &service : configured)
    if (service.input == stream)
      services.push_back(std::make_shared<Service>(service));
  if (services.empty())
    services.push_back(std::make_shared<Service>(Service{.key = {stream, 1},
                                                         .input = stream,
                                                         .program = {stream},
                                                         .sync = sync}));
  return services;
}

const Plan &Timeline::at(uint64_t ordinal) const {
  auto after =
      std::ranges::upper_bound(plans, ordinal, {}, &Plan::firstOrdinal);
  return after == plans.begin() ? *after : *(after - 1);
}

void Timeline::forgetBefore(uint64_t ordinal) {
  plans.erase(plans.begin(), plans.begin() + (&at(ordinal) - plans.data()));
}

} // namespace ds
