// Reads a WAL: the records of its partition, and then the tail in its stub.

#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>
#include <string_view>

#include "wal.h"

namespace barelog {

// As with a POSIX file, a read at the end gives nothing, and a later one what has been added.
class WalReader final : public rocksdb::FSSequentialFile {
 public:
  // With `lose_damaged_writes`, bytes that the store has lost read as garbage, which leaves them to
  // RocksDB's recovery mode. Otherwise they fail the read.
  WalReader(std::unique_ptr<Stub> stub, std::shared_ptr<Wal> wal, bool lose_damaged_writes)
      : stub_(std::move(stub)), wal_(std::move(wal)), lose_damaged_writes_(lose_damaged_writes) {}

  IOStatus Read(size_t length, const rocksdb::IOOptions& options, rocksdb::Slice* result,
                char* scratch, rocksdb::IODebugContext* context) override;
  IOStatus Skip(uint64_t length) override;

  // These two go to the end of what the store has, and to the end of the WAL, without reading what
  // lies before. The reader must be new.
  IOStatus SeekToTail();
  IOStatus SeekToEnd();

  uint64_t position() const { return position_; }

 private:
  // Moves past up to `length` bytes, and copies them unless `into` is null.
  IOStatus Advance(uint64_t length, char* into);
  // Brings up the next bytes that the store or the tail has, or sets `at_end`.
  IOStatus Fetch(bool* at_end);
  IOStatus FetchRecord(bool* found);
  IOStatus FetchTail(bool* at_end);
  IOStatus NextRecord(barelog_reader* reader, bool* found);
  IOStatus Lost(std::string_view cause) const;

  const std::unique_ptr<Stub> stub_;
  const std::shared_ptr<Wal> wal_;
  const bool lose_damaged_writes_;

  uint64_t position_ = 0;
  // The bytes at hand, which belong to `records_` or to `tail_`, and their offset in the WAL.
  std::string_view bytes_;
  uint64_t bytes_offset_ = 0;

  const barelog_partition* partition_ = nullptr;
  Handle<barelog_reader> records_;
  // The first record that `records_` will not give.
  uint64_t next_record_ = 0;
  std::string tail_;
};

}  // namespace barelog
