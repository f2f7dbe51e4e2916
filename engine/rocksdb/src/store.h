// One open of a barelog store.

#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "handles.h"
#include "status.h"

namespace barelog {

// The options of the file system. A size of 0 means barelog's default.
struct Options {
  uint64_t max_size = 0;
  uint64_t wal_size = 0;
  uint64_t memory_budget = 0;
  std::string key_file;
  bool lose_damaged_writes = false;
};

class Store {
 public:
  enum class Mode { kRead, kWrite, kWriteOrCreate };

  static IOStatus Open(const std::string& device, const Options& options, Mode mode,
                       std::unique_ptr<Store>* result);

  const barelog_store* handle() const { return handle_.get(); }
  const std::string& device() const { return device_; }

  // A read-only store may follow an owner in another process. It has all that was acknowledged
  // before `opened`, and learns of the rest a little late.
  bool read_only() const { return read_only_; }
  std::chrono::system_clock::time_point opened() const { return opened_; }

  IOStatus ListPartitions(std::vector<std::string>* names) const;
  IOStatus Grow(uint64_t max_size) const;

  // What an operator should know of the open. Only the first caller gets it.
  std::vector<std::string> TakeNotes();

 private:
  Store(std::string device, bool read_only) : device_(std::move(device)), read_only_(read_only) {}

  const std::string device_;
  const bool read_only_;
  const std::chrono::system_clock::time_point opened_ = std::chrono::system_clock::now();
  Handle<barelog_store> handle_;
  std::once_flag notes_taken_;
};

}  // namespace barelog
