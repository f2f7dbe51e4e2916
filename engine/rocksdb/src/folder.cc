#include "folder.h"

#include <filesystem>
#include <map>
#include <utility>

namespace barelog {

std::shared_ptr<Folder> Folder::Of(const std::string& path) {
  static std::mutex mutex;
  static auto* const folders = new std::map<std::string, std::shared_ptr<Folder>>;
  std::error_code ignored;
  const std::string name =
      std::filesystem::canonical(std::filesystem::path(path).replace_filename("."), ignored);
  const std::lock_guard lock(mutex);
  std::erase_if(*folders, [](const auto& entry) {
    if (entry.second.use_count() > 1) {
      return false;
    }
    const std::lock_guard unused(entry.second->mutex_);
    return entry.second->failed_read_.ok();
  });
  std::shared_ptr<Folder>& folder = (*folders)[name];
  if (!folder) {
    folder = std::make_shared<Folder>();
  }
  return folder;
}

void Folder::Add(rocksdb::FSWritableFile* writer) {
  const std::lock_guard lock(mutex_);
  writers_.push_back(writer);
}

void Folder::Remove(rocksdb::FSWritableFile* writer) {
  const std::lock_guard lock(mutex_);
  std::erase(writers_, writer);
}

IOStatus Folder::SyncOlderThan(const rocksdb::FSWritableFile* writer) {
  const std::lock_guard lock(mutex_);
  for (auto older = writers_.begin(); older != writers_.end() && *older != writer; ++older) {
    RETURN_IF_ERROR((*older)->Sync({}, nullptr));
  }
  return IOStatus::OK();
}

void Folder::NoteFailedRead(const IOStatus& error) {
  const std::lock_guard lock(mutex_);
  if (writers_.empty() && !error.ok() && !error.IsPathNotFound()) {
    failed_read_ = error;
  }
}

IOStatus Folder::TakeFailedRead() {
  const std::lock_guard lock(mutex_);
  return std::exchange(failed_read_, IOStatus::OK());
}

}  // namespace barelog
