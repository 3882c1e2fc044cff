// The exit status of a case. Any other ending is a failure too, and so is a hang.
#pragma once

enum Verdict { kPassed = 0, kFailed = 1, kSkipped = 77, kDocumentedLimit = 78 };
