// Writes to a database until it is killed, and checks it afterwards.
//
//   checker write DEVICE FOLDER SYNC [CLOCK]
//   checker check DEVICE FOLDER COUNT...
//
// Each of four threads writes numbered batches that span column families. After each it prints its
// own number, how many it has written, and the size of the file CLOCK. `check` takes those counts,
// and fails unless the database has exactly the result of that many batches or more.

#include <barelog/rocksdb.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <thread>
#include <vector>

#include "open.h"
#include "records.h"

namespace {

constexpr uint64_t kThreads = 4;
// A batch deletes what was written this many before it.
constexpr uint64_t kKept = 600;

void Require(bool condition, const std::string& message) {
  if (!condition) {
    std::cerr << "checker: " << message << std::endl;
    _exit(1);
  }
}

void Require(const rocksdb::Status& status) { Require(status.ok(), status.ToString()); }

struct Database {
  uint64_t Count(uint64_t thread) const {
    std::string count = "0";
    const rocksdb::Status status = db->Get({}, "count-" + std::to_string(thread), &count);
    Require(status.IsNotFound() ? rocksdb::Status::OK() : status);
    return status.ok() ? std::stoull(count) : 0;
  }

  rocksdb::ColumnFamilyHandle* FamilyOf(uint64_t batch) const { return families[1 + batch % 2]; }

  std::unique_ptr<rocksdb::DB> db;
  std::vector<rocksdb::ColumnFamilyHandle*> families;
};

void Write(const Database& database, uint64_t thread, bool sync, const std::string& clock) {
  rocksdb::WriteOptions options;
  options.sync = sync;
  for (uint64_t number = database.Count(thread);; ++number) {
    const uint64_t key = number * kThreads + thread;
    rocksdb::WriteBatch batch;
    Require(batch.Put(database.FamilyOf(number), KeyOf(key), ValueOf(key)));
    Require(batch.Put("count-" + std::to_string(thread), std::to_string(number + 1)));
    if (number >= kKept) {
      Require(batch.Delete(database.FamilyOf(number - kKept), KeyOf(key - kKept * kThreads)));
    }
    Require(database.db->Write(options, &batch));
    const std::string line = std::to_string(thread) + " " + std::to_string(number + 1) + " " +
                             std::to_string(clock.empty() ? 0 : std::filesystem::file_size(clock)) +
                             "\n";
    Require(write(STDOUT_FILENO, line.data(), line.size()) > 0, "the output is closed");
    if (thread == 0 && number % 150 == 149) {
      rocksdb::FlushOptions flush;
      flush.wait = false;
      Require(database.db->Flush(flush, database.families[number / 150 % 3]));
    }
  }
}

void Check(const Database& database, uint64_t thread, uint64_t acknowledged) {
  const uint64_t count = database.Count(thread);
  Require(count >= acknowledged, "thread " + std::to_string(thread) + " has " +
                                     std::to_string(count) + " of " + std::to_string(acknowledged));
  for (uint64_t number = count - std::min(count, kKept + 10); number < count + 10; ++number) {
    const uint64_t key = number * kThreads + thread;
    std::string value;
    const rocksdb::Status status =
        database.db->Get({}, database.FamilyOf(number), KeyOf(key), &value);
    const bool kept = number < count && number + kKept >= count;
    Require(kept ? status.ok() && value == ValueOf(key) : status.IsNotFound(),
            KeyOf(key) + " is wrong: " + status.ToString());
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  Require(words.size() >= 4, "see the head of checker.cc");
  std::shared_ptr<rocksdb::FileSystem> file_system;
  Require(barelog::NewFileSystem(words[1], "", &file_system));
  const auto env = rocksdb::NewCompositeEnv(file_system);
  rocksdb::Options options;
  options.env = env.get();
  options.create_if_missing = options.create_missing_column_families = true;
  options.track_and_verify_wals_in_manifest = true;
  options.write_buffer_size = 4 << 20;
  options.keep_log_file_num = 1;
  options.allow_fallocate = false;
  options.avoid_flush_during_recovery = words[0] == "check";

  Database database;
  const std::vector<rocksdb::ColumnFamilyDescriptor> families = {
      {"default", options}, {"even", options}, {"odd", options}};
  Require(OpenInto(database.db, [&](auto* db) {
    return rocksdb::DB::Open(options, words[2], families, &database.families, db);
  }));
  std::vector<std::jthread> threads;
  for (uint64_t thread = 0; thread < kThreads; ++thread) {
    if (words[0] == "write") {
      threads.emplace_back(Write, std::cref(database), thread, words[3] == "1",
                           words.size() > 4 ? words[4] : "");
    } else {
      Check(database, thread, std::stoull(words.at(3 + thread)));
    }
  }
  threads.clear();
  for (rocksdb::ColumnFamilyHandle* family : database.families) {
    Require(database.db->DestroyColumnFamilyHandle(family));
  }
}
