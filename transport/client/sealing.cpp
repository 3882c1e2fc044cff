#include "transport/client/sealing.h"

namespace farheap {

Result<PageCipher*> Sealing::for_node(const SocketAddress& peer) {
  return cipher_if(choice_ == When::kOn || (choice_ == When::kAuto && !peer.is_loopback()));
}

Result<PageCipher*> Sealing::for_disk() { return cipher_if(choice_ != When::kOff); }

Result<PageCipher*> Sealing::cipher_if(bool wanted) {
  if (!wanted) return nullptr;
  if (cipher_ == nullptr) {
    Result<std::unique_ptr<GcmCipher>> cipher = GcmCipher::create();
    if (!cipher.ok()) return cipher.status();
    cipher_ = std::move(*cipher);
  }
  return cipher_.get();
}

}  // namespace farheap
