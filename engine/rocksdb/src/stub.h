// The file that stands for a WAL in the database's folder. docs/rocksdb.md gives its layout.

#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "status.h"

namespace barelog {

// A stub names the partition that holds a WAL, in a form that RocksDB alone refuses to replay.
//
// It also holds the WAL's tail, which is its newest bytes. They are written there at once, and
// stay in the page cache, so they outlive a crash of the process before the store has them. The
// tail has two halves that are filled in turn.
class Stub {
 public:
  // The most bytes that one frame of the tail holds.
  static constexpr size_t kMaxFrame = 1 << 20;

  enum class Access { kRead, kWrite };

  // Whether RocksDB would give this name to a WAL, also to one that waits to be deleted.
  static bool MayBeAt(std::string_view path);

  // Leaves `result` empty if the file is missing or is no stub.
  static IOStatus Open(const std::string& path, Access access, std::unique_ptr<Stub>* result);

  // Replaces the file by a stub for a partition that has a new name.
  static IOStatus Create(const std::string& path, std::string_view device,
                         std::unique_ptr<Stub>* result);

  Stub(const Stub&) = delete;
  ~Stub();

  const std::string& path() const { return path_; }
  const std::string& partition() const { return partition_; }
  // The device as it was named when the stub was made, for messages.
  const std::string& device() const { return device_; }

  bool IsUnlinked() const;
  bool HasOtherLinks() const;
  // It tells the file from any copy of it.
  std::string Inode() const;
  bool WasWrittenSince(std::chrono::system_clock::time_point time) const;

  // The bytes of the WAL from `offset` on, as far as the tail has them without a gap.
  IOStatus ReadTail(uint64_t offset, std::string* bytes) const;

  // The store has at least this much of the WAL. It is empty until the partition has been made.
  // Read it after the tail: it then covers all that the tail no longer had.
  IOStatus ReadWatermark(std::optional<uint64_t>* watermark) const;
  IOStatus WriteWatermark(uint64_t watermark);

  bool HalfHasRoom(size_t length) const;
  IOStatus WriteFrame(uint64_t offset, std::string_view bytes);
  // Goes on at the start of the other half. The watermark must cover all that it holds.
  void SwitchHalves();
  // The watermark must cover all of the tail.
  IOStatus DropTail();

  IOStatus Sync() const;

 private:
  Stub(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  IOStatus ParseHeader(std::string_view page);
  IOStatus Read(size_t position, size_t length, std::string* bytes) const;
  IOStatus Write(size_t position, std::string_view bytes) const;

  const std::string path_;
  const int descriptor_;
  std::string partition_;
  std::string device_;

  // Where the next frame and the next watermark go.
  size_t half_ = 0;
  size_t used_ = 0;
  size_t slot_ = 0;
  std::string frame_;
};

std::string InodeOfFolderOf(const std::string& path);

// Makes the entries of the folder that holds `path` durable.
IOStatus SyncFolderOf(const std::string& path);

}  // namespace barelog
