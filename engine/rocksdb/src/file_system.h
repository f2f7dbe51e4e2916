// Sends each of RocksDB's calls to the store or to the default file system.

#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>
#include <vector>

#include "wals.h"

namespace barelog {

// Only a WAL that a database writes goes to the store. Its copy in a checkpoint or a backup is an
// ordinary file, and so is a WAL from before the database moved to barelog.
class FileSystem final : public rocksdb::FileSystemWrapper {
 public:
  using FileOptions = rocksdb::FileOptions;
  using IOOptions = rocksdb::IOOptions;
  using Context = rocksdb::IODebugContext;

  explicit FileSystem(const std::string& device);

  static const char* kClassName() { return "barelog"; }
  const char* Name() const override { return kClassName(); }

  const Wals& wals() const { return wals_; }

  IOStatus LockFile(const std::string& path, const IOOptions& options, rocksdb::FileLock** lock,
                    Context* context) override;
  IOStatus UnlockFile(rocksdb::FileLock* lock, const IOOptions& options, Context* context) override;

  FileOptions OptimizeForLogWrite(const FileOptions& options,
                                  const rocksdb::DBOptions& database) const override;
  IOStatus NewWritableFile(const std::string& path, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           Context* context) override;
  IOStatus ReopenWritableFile(const std::string& path, const FileOptions& options,
                              std::unique_ptr<rocksdb::FSWritableFile>* file,
                              Context* context) override;
  IOStatus ReuseWritableFile(const std::string& path, const std::string& old_path,
                             const FileOptions& options,
                             std::unique_ptr<rocksdb::FSWritableFile>* file,
                             Context* context) override;
  IOStatus NewSequentialFile(const std::string& path, const FileOptions& options,
                             std::unique_ptr<rocksdb::FSSequentialFile>* file,
                             Context* context) override;

  IOStatus GetChildren(const std::string& folder, const IOOptions& options,
                       std::vector<std::string>* names, Context* context) override;
  IOStatus GetChildrenFileAttributes(const std::string& folder, const IOOptions& options,
                                     std::vector<rocksdb::FileAttributes>* attributes,
                                     Context* context) override;
  IOStatus GetFileSize(const std::string& path, const IOOptions& options, uint64_t* size,
                       Context* context) override;
  IOStatus DeleteFile(const std::string& path, const IOOptions& options, Context* context) override;
  IOStatus RenameFile(const std::string& source, const std::string& target,
                      const IOOptions& options, Context* context) override;

  // These are not supported on a WAL in the store. RocksDB asks only for the link, and then copies.
  IOStatus LinkFile(const std::string& source, const std::string& target, const IOOptions& options,
                    Context* context) override;
  IOStatus Truncate(const std::string& path, size_t size, const IOOptions& options,
                    Context* context) override;
  IOStatus NewRandomAccessFile(const std::string& path, const FileOptions& options,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                               Context* context) override;
  IOStatus NewRandomRWFile(const std::string& path, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSRandomRWFile>* file,
                           Context* context) override;

 private:
  // Calls `remove`, and also deletes the WAL from the store if the file is a stub.
  IOStatus Unlink(const std::string& path, const std::function<IOStatus()>& remove) const;

  Wals wals_;
};

}  // namespace barelog
