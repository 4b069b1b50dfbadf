#include "runtime/format/Service.h"

#include <algorithm>

namespace ds {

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
