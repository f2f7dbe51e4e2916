// What the WALs of one database must know of each other.

#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "status.h"

namespace barelog {

class Folder {
 public:
  // The folder that holds `path`. There is one for each in the process.
  static std::shared_ptr<Folder> Of(const std::string& path);

  // Writers are added in the order of their WALs. None may call these with its own mutex held.
  void Add(rocksdb::FSWritableFile* writer);
  void Remove(rocksdb::FSWritableFile* writer);
  IOStatus SyncOlderThan(const rocksdb::FSWritableFile* writer);

  // With some options, a recovery drops the rest of a WAL after any error. It makes a new WAL
  // before it deletes the old ones, so that is the last place to stop it. These two carry the error
  // there. A database that has a writer is not recovering, and its next flush makes up for a loss.
  void NoteFailedRead(const IOStatus& error);
  IOStatus TakeFailedRead();

 private:
  std::mutex mutex_;
  std::vector<rocksdb::FSWritableFile*> writers_;
  IOStatus failed_read_;
};

}  // namespace barelog
