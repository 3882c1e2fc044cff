// An open RDMA device and the port that farheap uses on it. One thread at a time.
#pragma once

#include <memory>
#include <string_view>

#include "transport/channels/rdma/port_choice.h"
#include "transport/os/mapping.h"

namespace farheap {

class Device;

// Destroys a verbs object, unless this process merely inherited it.
template <typename T>
struct VerbsDeleter {
  std::shared_ptr<const Device> device;
  int (*destroy)(T*) = nullptr;
  void operator()(T* object) const;
};

template <typename T>
using Owned = std::unique_ptr<T, VerbsDeleter<T>>;

class Device : public std::enable_shared_from_this<Device> {
 public:
  // The one with the best port.
  static Result<std::shared_ptr<Device>> open(const Verbs& verbs, const PortWish& wish);

  Device(const Verbs& verbs, ibv_context* context, PortWish wish, Mapping fork_guard);
  Device(const Device&) = delete;
  ~Device();

  const Verbs& verbs() const { return verbs_; }
  ibv_context* context() const { return context_; }
  const ibv_device_attr& attributes() const { return attributes_; }
  const PortWish& wish() const { return wish_; }
  // As it is now.
  Result<Port> find_port() const;
  bool has_atomics() const { return attributes_.atomic_cap != IBV_ATOMIC_NONE; }

  // True in a fork child, where hardware would carry out a post on the parent's queue pair. No system call.
  bool inherited() const { return *fork_guard_.data() == std::byte{0}; }

  // Takes what a verb has just returned: an object, or null and a failure to do `what`.
  template <typename T>
  Result<Owned<T>> own(T* object, int (*destroy)(T*), std::string_view what) const {
    if (object == nullptr) return failure(what);
    return Owned<T>{object, {shared_from_this(), destroy}};
  }

  Result<Owned<ibv_pd>> create_domain() const;
  Result<Owned<ibv_cq>> create_completion_queue(int entries, ibv_comp_channel* events) const;
  Result<Owned<ibv_mr>> register_memory(ibv_pd& domain, std::span<std::byte> memory, int access) const;

 private:
  Status failure(std::string_view what) const;

  Verbs verbs_;
  ibv_context* context_;
  PortWish wish_;
  ibv_device_attr attributes_{};
  Mapping fork_guard_;  // A page that fork wipes.
};

template <typename T>
void VerbsDeleter<T>::operator()(T* object) const {
  if (!device->inherited()) destroy(object);
}

}  // namespace farheap
