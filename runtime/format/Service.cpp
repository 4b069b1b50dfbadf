#include "runtime/format/Service.h"

#include <algorithm>

namespace ds {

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
         program.keep == other.program.keep &&
         program.slice == other.program.slice &&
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
