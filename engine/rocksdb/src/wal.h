// The partition that holds one WAL.

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "handles.h"
#include "store.h"
#include "stub.h"

namespace barelog {

// All open files of a WAL share one Wal, so that they can go on after the WAL is deleted, as those
// of a POSIX file can. Each record of the partition is an offset in the WAL and the bytes there.
class Wal {
 public:
  static constexpr size_t kRecordHeader = sizeof(uint64_t);

  // The partition need not exist.
  static std::shared_ptr<Wal> Named(std::shared_ptr<Store> store, const std::string& name);

  // Deletes the partitions whose stubs were being deleted at a crash.
  static IOStatus FinishDeletions(const std::shared_ptr<Store>& store);

  // The name of each WAL's partition whose stub is not where it was last seen, and that path.
  static IOStatus ListOrphans(const std::shared_ptr<Store>& store,
                              std::vector<std::pair<std::string, std::string>>* orphans);

  Wal(const Wal&) = delete;
  ~Wal();

  const Store& store() const { return *store_; }

  // Sets `partition` to null if the store does not have it.
  IOStatus Find(const barelog_partition** partition);

  // The same, but null only if the stub was made in a full store and has no partition yet.
  IOStatus FindFor(const Stub& stub, const barelog_partition** partition);

  // Makes the partition if it is missing, and waits until it is durable.
  IOStatus Make(const Stub& stub, const barelog_partition** partition);

  // Notes where the stub is.
  IOStatus SetPath(const std::string& path);

  // Whether another file may need the partition: this one is a copy, or has hard links.
  bool IsCopy(const Stub& stub);

  // Calls `remove`, which takes the stub from its folder. Unless the stub is a copy, the partition
  // is then deleted when the last file of it is closed.
  IOStatus Unlink(const Stub& stub, const std::function<IOStatus()>& remove);

  // Whether the caller has become the one writer.
  bool AcquireWriter() { return !has_writer_.exchange(true); }
  void ReleaseWriter() { has_writer_ = false; }

 private:
  Wal(std::shared_ptr<Store> store, std::string name)
      : store_(std::move(store)), name_(std::move(name)) {}

  using Change = std::function<barelog_status(barelog_batch*, barelog_writer*)>;
  IOStatus Commit(const Change& change);
  // Removes the key if the value is empty.
  IOStatus SetMetadata(std::string_view key, const std::string& value);
  std::optional<std::string> Metadata(std::string_view key);
  bool HasNoStubAt(const std::string& path) const;

  const std::shared_ptr<Store> store_;
  const std::string name_;
  std::mutex mutex_;
  // It is set once, under the mutex.
  Handle<barelog_partition> partition_;
  std::atomic<bool> unlinked_ = false;
  std::atomic<bool> has_writer_ = false;
};

}  // namespace barelog
