// Names a job. Any thread; it uses no file or descriptor.
#pragma once

#include <string>

namespace farheap {

// A value for FARHEAP_JOB that no other job has.
std::string new_job_id();

}  // namespace farheap
