// The exit status of a case. Any other ending is a failure too, and so is a hang.
#pragma once

enum Verdict { kPassed = 0, kFailed = 1, kSkipped = 77, kDocumentedLimit = 78 };

// The bytes of the file that $SEMANTICS_WITNESS names, which a case's processes set to 1. Ballast is evicted
// too, so a report's count of evictions says nothing of a case that uses it.
enum { kUsedBallast, kOwnPageWasAbsent, kWitnessBytes };
