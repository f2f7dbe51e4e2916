#include "device.h"

#include <filesystem>
#include <map>

#include "wal.h"

namespace barelog {
namespace {

// One name for all the spellings of a path. Other devices have a scheme, and one spelling.
std::string Canonical(const std::string& name) {
  if (name.find("://") != std::string::npos) {
    return name;
  }
  std::error_code error;
  const std::string path =
      std::filesystem::weakly_canonical(std::filesystem::absolute(name, error), error);
  return error ? name : path;
}

}  // namespace

std::shared_ptr<Device> Device::Named(const std::string& name) {
  static std::mutex mutex;
  static auto* const devices = new std::map<std::string, std::weak_ptr<Device>>;
  const std::string canonical = Canonical(name);
  const std::lock_guard lock(mutex);
  std::erase_if(*devices, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Device>& entry = (*devices)[canonical];
  std::shared_ptr<Device> device = entry.lock();
  if (!device) {
    entry = device = std::shared_ptr<Device>(new Device(canonical));
  }
  return device;
}

IOStatus Device::Open(const Options& options, Store::Mode mode, std::shared_ptr<Store>* result) {
  // It outlives the lock, which its deleter takes.
  std::shared_ptr<Store> store;
  std::unique_lock lock(mutex_);
  closed_.wait(lock, [&] { return (store = owner_.lock()) || !owned_; });
  std::unique_ptr<Store> opened;
  if (!store && mode == Store::Mode::kRead) {
    if (!reader_) {
      RETURN_IF_ERROR(Store::Open(name_, options, mode, &opened));
      reader_ = std::move(opened);
    }
    store = reader_;
  } else if (!store) {
    // Through VFIO, a reader would keep the drive from the owner.
    reader_.reset();
    RETURN_IF_ERROR(Store::Open(name_, options, mode, &opened));
    store.reset(opened.release(),
                [self = shared_from_this()](Store* owner) { self->Close(owner); });
    owner_ = store;
    owned_ = true;
    closed_.notify_all();
    RETURN_IF_ERROR(Wal::FinishDeletions(store));
  }
  lock.unlock();
  *result = std::move(store);
  return IOStatus::OK();
}

std::shared_ptr<Store> Device::Owner() {
  const std::lock_guard lock(mutex_);
  return owner_.lock();
}

void Device::Close(Store* owner) {
  delete owner;
  const std::lock_guard lock(mutex_);
  owner_.reset();
  owned_ = false;
  closed_.notify_all();
}

}  // namespace barelog
