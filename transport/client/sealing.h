// Decides which pages are sealed, and keeps the job's one cipher, which is made when first needed since it
// loads a library. One thread at a time; any may use the cipher.
#pragma once

#include <memory>

#include "core/settings/settings.h"
#include "transport/os/socket.h"
#include "transport/security/gcm_cipher.h"

namespace farheap {

class Sealing {
 public:
  explicit Sealing(When choice = When::kAuto) : choice_(choice) {}

  // Each gives null if pages go there as they are. `peer` is where a node was in fact reached.
  Result<PageCipher*> for_node(const SocketAddress& peer);
  Result<PageCipher*> for_disk();

  // The most that a page may take on a node.
  std::uint32_t max_record_bytes() const {
    return choice_ == When::kOff ? kPageBytes : GcmCipher::kRecordBytes;
  }

 private:
  Result<PageCipher*> cipher_if(bool wanted);

  When choice_;
  std::unique_ptr<GcmCipher> cipher_;
};

}  // namespace farheap
