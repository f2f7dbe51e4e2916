// What can be done with the WALs on one device, given their stubs.

#pragma once

#include <rocksdb/file_system.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device.h"
#include "stub.h"
#include "wal_reader.h"

namespace barelog {

class Wals {
 public:
  explicit Wals(const std::string& device) : device_(Device::Named(device)) {}

  Options& options() { return options_; }
  Device& device() const { return *device_; }

  IOStatus OpenStore(Store::Mode mode, std::shared_ptr<Store>* store) const;

  IOStatus Create(const std::string& path, std::unique_ptr<rocksdb::FSWritableFile>* file) const;
  IOStatus Reopen(std::unique_ptr<Stub> stub, std::unique_ptr<rocksdb::FSWritableFile>* file) const;
  IOStatus Read(std::unique_ptr<Stub> stub, std::unique_ptr<WalReader>* reader) const;

  // It fails unless the store has the WAL up to its end.
  IOStatus Size(std::unique_ptr<Stub> stub, uint64_t* size) const;

  // The same check for each stub among the files of a folder.
  IOStatus CheckEnds(const std::string& folder, const std::vector<std::string>& names) const;

  // Calls `remove`, which takes the stub from its folder, and deletes the WAL from the store.
  IOStatus Unlink(const Stub& stub, const std::function<IOStatus()>& remove) const;

  // Calls `rename`, which moves the stub to `target`.
  IOStatus Move(const Stub& stub, const std::string& target,
                const std::function<IOStatus()>& rename) const;

  // Replaces the stub by an ordinary file that holds the WAL.
  IOStatus Export(const Stub& stub) const;

 private:
  IOStatus OpenWal(const Stub& stub, Store::Mode mode, std::shared_ptr<Wal>* wal) const;
  // A reader with a descriptor of its own.
  IOStatus ReadAgain(const Stub& stub, std::unique_ptr<WalReader>* reader) const;

  const std::shared_ptr<Device> device_;
  Options options_;
};

}  // namespace barelog
