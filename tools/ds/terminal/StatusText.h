// A job's status, for people.
#pragma once

#include "tools/ds/terminal/Status.h"

namespace ds {

/// Lines with no control character but their ends.
std::string renderStatus(const JobStatus &status);

/// Valid UTF-8 in which whatever a terminal would act on is spelled out.
std::string printable(const std::string &text);

} // namespace ds
