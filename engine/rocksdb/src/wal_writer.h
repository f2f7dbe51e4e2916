// Appends to a WAL.

#pragma once

#include <rocksdb/file_system.h>

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "folder.h"
#include "wal.h"

namespace barelog {

// An append goes to the stub's tail at once. It goes to the store at the next Sync, or when enough
// has gathered for a large write. The tail keeps each byte until that byte is durable in the store.
class WalWriter final : public rocksdb::FSWritableFile {
 public:
  // For a new stub.
  static IOStatus Create(std::unique_ptr<Stub> stub, std::shared_ptr<Wal> wal,
                         std::unique_ptr<rocksdb::FSWritableFile>* result);

  // For a WAL of which the store has `stored` bytes. What a crash left in the tail is stored first.
  static IOStatus Reopen(std::unique_ptr<Stub> stub, std::shared_ptr<Wal> wal, uint64_t stored,
                         std::unique_ptr<rocksdb::FSWritableFile>* result);

  ~WalWriter() override;

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& data, const rocksdb::IOOptions& options,
                  rocksdb::IODebugContext* context) override;
  IOStatus Flush(const rocksdb::IOOptions& options, rocksdb::IODebugContext* context) override;
  IOStatus Sync(const rocksdb::IOOptions& options, rocksdb::IODebugContext* context) override;
  IOStatus Truncate(uint64_t size, const rocksdb::IOOptions& options,
                    rocksdb::IODebugContext* context) override;
  IOStatus Close(const rocksdb::IOOptions& options, rocksdb::IODebugContext* context) override;
  uint64_t GetFileSize(const rocksdb::IOOptions& options,
                       rocksdb::IODebugContext* context) override;
  bool IsSyncThreadSafe() const override { return true; }

 private:
  // Bytes that are not yet durable. They are kept so that a failed write can be made again.
  struct Record {
    std::string bytes;
    // Null until it is submitted.
    std::shared_ptr<barelog_token> token;
  };

  WalWriter(std::unique_ptr<Stub> stub, std::shared_ptr<Wal> wal, uint64_t stored);

  // These need the mutex.
  IOStatus MakeRoom(size_t length);
  void Gather(std::string_view bytes);
  IOStatus MakePartition();
  IOStatus Submit();
  IOStatus Reap(uint64_t wait_for);
  IOStatus StoreAll();

  const std::unique_ptr<Stub> stub_;
  const std::shared_ptr<Folder> folder_;
  // Only Append uses it.
  bool has_synced_older_ = false;
  // RocksDB syncs from one thread while it appends from another.
  std::mutex mutex_;
  // Null after the close.
  std::shared_ptr<Wal> wal_;
  // Null while a full store has had no room for the partition.
  Handle<barelog_writer> writer_;
  std::deque<Record> records_;
  uint64_t size_;
  uint64_t durable_;
  // Where in the WAL the current half of the tail begins.
  uint64_t half_start_ = 0;
};

}  // namespace barelog
