// Shares one open of a store among all the databases of a process.

#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "store.h"

namespace barelog {

// A store is open for writing only while a database holds its lock, or a file is open. So another
// process can have it after the last database is closed, and a store that has halted is recovered
// when its databases are reopened.
class Device : public std::enable_shared_from_this<Device> {
 public:
  static std::shared_ptr<Device> Named(const std::string& name);

  const std::string& name() const { return name_; }

  // To read, this gives the owner if it is in this process. The options of the first open hold.
  IOStatus Open(const Options& options, Store::Mode mode, std::shared_ptr<Store>* result);

  // The store, if this process has it open for writing.
  std::shared_ptr<Store> Owner();

 private:
  explicit Device(std::string name) : name_(std::move(name)) {}

  void Close(Store* owner);

  const std::string name_;
  std::mutex mutex_;
  std::condition_variable closed_;
  std::weak_ptr<Store> owner_;
  // It stays true while the owner closes.
  bool owned_ = false;
  // A read-only instance opens and closes many files, and each would otherwise recover the store.
  std::shared_ptr<Store> reader_;
};

}  // namespace barelog
