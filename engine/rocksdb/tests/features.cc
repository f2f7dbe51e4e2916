// What RocksDB does with a WAL besides recovering from it.

#include <rocksdb/convenience.h>
#include <rocksdb/sst_file_manager.h>
#include <rocksdb/transaction_log.h>
#include <rocksdb/utilities/backup_engine.h>
#include <rocksdb/utilities/checkpoint.h>

#include <atomic>
#include <thread>
#include <type_traits>

#include "fixture.h"

namespace {

using testing::HasSubstr;
using testing::Not;

// What release 0.2 offers. These lines are never changed.
static_assert(std::is_same_v<decltype(barelog::NewFileSystem),
                             rocksdb::Status(const std::string&, const std::string&,
                                             std::shared_ptr<rocksdb::FileSystem>*)>);
static_assert(
    std::is_same_v<decltype(barelog::GrowStore), rocksdb::Status(rocksdb::FileSystem&, uint64_t)>);

// How many writes the iterator gives, in order from `first`.
uint64_t Drain(rocksdb::TransactionLogIterator& updates, uint64_t first) {
  uint64_t count = 0;
  for (; updates.Valid(); updates.Next(), ++count) {
    EXPECT_EQ(updates.GetBatch().sequence, first + count);
  }
  return count;
}

TEST_F(Database, WalIsInTheStoreUntilItIsFlushed) {
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 3000));
  db_.reset();
  EXPECT_THAT(ReadFile(Path("store")), HasSubstr("value-2999:"));
  EXPECT_EQ(std::filesystem::file_size(Wals().back()), kStubSize);
  ASSERT_OK(Open());
  EXPECT_EQ(Count(), 3000);
  db_.reset();
  EXPECT_EQ(Partitions(), 1);
  ASSERT_OK(rocksdb::DestroyDB(Path("db"), OptionsFrom("")));
  EXPECT_FALSE(std::filesystem::exists(Path("db")));
  EXPECT_EQ(Partitions(), 0);
}

TEST_F(Database, WalReadsAsWrittenWhileItIsWrittenAndSynced) {
  std::unique_ptr<rocksdb::WritableFile> writer;
  std::unique_ptr<rocksdb::SequentialFile> reader;
  const std::string path = Path("000001.log");
  ASSERT_OK(env_->NewWritableFile(path, &writer, env_->OptimizeForLogWrite({}, {})));
  ASSERT_OK(env_->NewSequentialFile(path, &reader, {}));
  std::string all;
  for (uint64_t number = 0; number < 12'000; ++number) {
    all += ValueOf(number);
  }
  std::atomic<size_t> written = 0;
  const std::jthread appends([&] {
    for (uint64_t number = 0; written < all.size(); ++number) {
      const std::string value = ValueOf(number);
      EXPECT_TRUE(writer->Append(value).ok());
      written += value.size();
    }
  });
  const std::jthread syncs([&] {
    while (written < all.size() / 2) {
      EXPECT_TRUE(writer->Sync().ok());
    }
  });
  std::string scratch(700'000, '\0');
  for (size_t position = 0; position < all.size();) {
    const size_t before = written;
    uint64_t size = 0;
    rocksdb::Slice bytes;
    ASSERT_OK(env_->GetFileSize(path, &size));
    ASSERT_GE(size, before);
    ASSERT_OK(reader->Read(scratch.size(), &bytes, scratch.data()));
    ASSERT_GE(position + bytes.size(), std::min(before, position + scratch.size()));
    ASSERT_TRUE(bytes == all.substr(position, bytes.size())) << position;
    position += bytes.size();
  }
}

TEST_F(Database, ListingGivesTheSizeOfTheWalAndNotOfItsStub) {
  ASSERT_OK(Open());
  ASSERT_OK(db_->Put({}, "k", "v"));
  std::vector<rocksdb::Env::FileAttributes> files;
  ASSERT_OK(env_->GetChildrenFileAttributes(Path("db"), &files));
  std::erase_if(files, [](const auto& file) { return !file.name.ends_with(".log"); });
  ASSERT_EQ(files.size(), 1);
  EXPECT_EQ(files[0].size_bytes, 24);
}

TEST_F(Database, ManualFlushAndSyncWalReachTheStore) {
  ASSERT_OK(Open("manual_wal_flush=true"));
  ASSERT_OK(Put(0, 1));
  EXPECT_THAT(ReadFile(Wals().back()), Not(HasSubstr("value-0:")));
  ASSERT_OK(db_->FlushWAL(false));
  EXPECT_THAT(ReadFile(Wals().back()), HasSubstr("value-0:"));
  EXPECT_THAT(ReadFile(Path("store")), Not(HasSubstr("value-0:")));
  ASSERT_OK(db_->SyncWAL());
  EXPECT_THAT(ReadFile(Path("store")), HasSubstr("value-0:"));
}

TEST_F(Database, UpdatesComeFromArchivedAndLiveWals) {
  ASSERT_OK(Open("WAL_ttl_seconds=1000"));
  ASSERT_OK(Put(0, 700));
  ASSERT_OK(db_->Flush({}));
  ASSERT_OK(Open("WAL_ttl_seconds=1000"));
  ASSERT_OK(Put(700, 1400));
  EXPECT_FALSE(Wals("db/archive").empty());
  std::unique_ptr<rocksdb::TransactionLogIterator> updates;
  ASSERT_OK(db_->GetUpdatesSince(5, &updates));
  EXPECT_EQ(Drain(*updates, 5), 1396);
  ASSERT_OK(Put(1400, 1410));
  updates->Next();
  EXPECT_EQ(Drain(*updates, 1401), 10);
}

TEST_F(Database, OpenWalIsReadToItsEndAfterItIsDeleted) {
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 20'000));
  std::unique_ptr<rocksdb::TransactionLogIterator> updates;
  ASSERT_OK(db_->GetUpdatesSince(1, &updates));
  const std::string wal = Wals().front();
  ASSERT_OK(db_->Flush({}));
  ASSERT_TRUE(Eventually([&] { return !std::filesystem::exists(wal); }));
  EXPECT_EQ(Drain(*updates, 1), 20'000);
  updates.reset();
  EXPECT_TRUE(Eventually([&] { return Partitions() == 1; }));
}

TEST_F(Database, ArchiveKeepsToItsAgeAndItsSize) {
  ASSERT_OK(Open("WAL_ttl_seconds=1000"));
  for (int wal = 0; wal < 6; ++wal) {
    ASSERT_OK(Put(0, 499));
    ASSERT_OK(Put(0, 499));
    ASSERT_OK(db_->Flush({}));
  }
  db_.reset();
  ASSERT_EQ(Wals("db/archive").size(), 6);
  std::filesystem::last_write_time(
      Wals("db/archive")[0], std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
  const std::vector<std::string> before = Wals("db/archive");
  ASSERT_OK(Open("WAL_ttl_seconds=1000"));
  EXPECT_FALSE(std::filesystem::exists(before[0]));
  EXPECT_TRUE(std::filesystem::exists(before[1]));
  // Each has half a MiB.
  ASSERT_OK(Open("WAL_size_limit_MB=1"));
  db_.reset();
  EXPECT_THAT(Wals("db/archive").size(), testing::AnyOf(1, 2));
  EXPECT_EQ(Partitions(), Wals("db/archive").size() + Wals().size());
}

TEST_F(Database, WalThatIsDeletedSlowlyLeavesTheStore) {
  rocksdb::Options options = OptionsFrom("");
  options.sst_file_manager.reset(
      rocksdb::NewSstFileManager(env_.get(), nullptr, "", 1 << 30, true, nullptr, 100, 65536));
  ASSERT_OK(OpenInto(db_, [&](auto* db) { return rocksdb::DB::Open(options, Path("db"), db); }));
  ASSERT_OK(Put(0, 1000));
  ASSERT_OK(db_->Flush({}));
  EXPECT_TRUE(Eventually([&] { return Partitions() == 1; }));
}

// Leaves keys 0 to 1,200 in two WALs, and in no table.
class WithTwoWals : public Database {
 protected:
  void SetUp() override {
    ASSERT_OK(Open());
    ASSERT_OK(Put(0, 600));
    ASSERT_OK(Open("avoid_flush_during_recovery=true"));
    ASSERT_OK(Put(600, 1200));
    ASSERT_EQ(Wals().size(), 2);
  }
};

TEST_F(WithTwoWals, CheckpointStandsAlone) {
  rocksdb::Checkpoint* raw = nullptr;
  ASSERT_OK(rocksdb::Checkpoint::Create(db_.get(), &raw));
  ASSERT_OK(std::unique_ptr<rocksdb::Checkpoint>(raw)->CreateCheckpoint(Path("copy"), 1 << 30));
  EXPECT_EQ(Wals("copy").size(), 2);
  Use("");
  ASSERT_OK(Open("", "copy"));
  EXPECT_EQ(Count(), 1200);
}

TEST_F(WithTwoWals, BackupIsRestoredOverTheDatabaseAndWithoutThePlugIn) {
  rocksdb::BackupEngine* raw = nullptr;
  ASSERT_OK(
      rocksdb::BackupEngine::Open(env_.get(), rocksdb::BackupEngineOptions(Path("backup")), &raw));
  std::unique_ptr<rocksdb::BackupEngine> backups(raw);
  ASSERT_OK(backups->CreateNewBackup(db_.get(), /*flush_before_backup=*/false));
  ASSERT_OK(backups->VerifyBackup(1, /*verify_with_checksum=*/true));
  ASSERT_OK(Put(1200, 1300));
  db_.reset();
  ASSERT_OK(backups->RestoreDBFromLatestBackup(Path("db"), Path("db")));
  ASSERT_OK(backups->RestoreDBFromLatestBackup(Path("copy"), Path("copy")));
  backups.reset();
  EXPECT_EQ(Partitions(), 0);
  ASSERT_OK(Open());
  EXPECT_EQ(Count(), 1200);
  Use("");
  ASSERT_OK(Open("", "copy"));
  EXPECT_EQ(Count(), 1200);
}

TEST_F(Database, ReadOnlyInstanceSeesAllThatAnotherProcessHasWritten) {
  auto host = StartHost();
  ASSERT_EQ(host->Ask("put 0 3000 0"), "OK");
  ASSERT_OK(OpenReadOnly());
  EXPECT_EQ(Count(), 3000);
  ASSERT_EQ(host->Ask("flush"), "OK");
  ASSERT_EQ(host->Ask("put 3000 3005 0"), "OK");
  host.reset();
  const std::string before = ReadFile(Path("store"));
  ASSERT_OK(OpenReadOnly());
  EXPECT_EQ(Count(), 3005);
  EXPECT_TRUE(ReadFile(Path("store")) == before);
}

TEST_F(Database, SecondaryCatchesUpAtOnceThroughFlushesAndRestarts) {
  ASSERT_EQ(StartHost()->Ask("put 0 1 0"), "OK");
  ASSERT_OK(OpenInto(db_, [&](auto* db) {
    return rocksdb::DB::OpenAsSecondary(OptionsFrom("max_open_files=-1"), Path("db"),
                                        Path("secondary"), db);
  }));
  uint64_t count = 1;
  for (int restart = 0; restart < 2; ++restart) {
    auto host = StartHost();
    // The long runs overtake the tail, so the secondary must wait for the store.
    for (const uint64_t more : {1, 5, 4000, 3, 0, 2, 0, 4000}) {
      ASSERT_EQ(host->Ask(more == 0 ? "flush"
                                    : "put " + std::to_string(count) + " " +
                                          std::to_string(count + more) + " 0"),
                "OK");
      count += more;
      ASSERT_OK(db_->TryCatchUpWithPrimary());
      ASSERT_EQ(Count(), count);
    }
  }
}

TEST_F(Database, DatabasesShareOneStoreThroughAnySpellingOfItsPath) {
  constexpr uint64_t kDatabases = 4;
  std::vector<std::jthread> threads;
  for (uint64_t index = 0; index < kDatabases; ++index) {
    threads.emplace_back([&, index] {
      std::shared_ptr<rocksdb::FileSystem> file_system;
      const std::string uri = "barelog://" + Path(index % 2 == 0 ? "store" : "./store");
      ASSERT_OK(rocksdb::FileSystem::CreateFromString({}, uri, &file_system));
      const auto env = rocksdb::NewCompositeEnv(file_system);
      rocksdb::Options options = OptionsFrom("");
      options.env = env.get();
      rocksdb::WriteOptions synced;
      synced.sync = true;
      for (uint64_t number = 0; number < 100 * (index + 1);) {
        std::unique_ptr<rocksdb::DB> db;
        ASSERT_OK(OpenInto(db, [&](auto* place) {
          return rocksdb::DB::Open(options, Path(std::to_string(index)), place);
        }));
        for (const uint64_t end = number + 50; number < end; ++number) {
          ASSERT_OK(db->Put(synced, KeyOf(number), ValueOf(number)));
        }
      }
    });
  }
  threads.clear();
  EXPECT_EQ(Partitions(), kDatabases);
  for (uint64_t index = 0; index < kDatabases; ++index) {
    ASSERT_OK(Open("", std::to_string(index)));
    EXPECT_EQ(Count(), 100 * (index + 1));
  }
}

TEST_F(Database, EncryptedStoreNeedsItsKey) {
  ASSERT_OK(rocksdb::WriteStringToFile(env_.get(), std::string(64, 'a') + "\n", Path("key")));
  Use("store", "key_file=" + Path("key"));
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 10, true));
  EXPECT_THAT(ReadFile(Path("store")), Not(HasSubstr("value-")));
  Use("store");
  EXPECT_ERROR(Open(), "encrypted");
  Use("store", "key_file=" + Path("db/CURRENT"));
  EXPECT_ERROR(Open(), "64 hexadecimal digits");
  Use("store", "key_file=" + Path("key"));
  ASSERT_OK(Open());
  EXPECT_EQ(Count(), 10);
}

TEST_F(Database, NotesOfTheStoreReachTheLog) {
  ASSERT_OK(Open());
  Use("store", "max_size=1G");
  ASSERT_OK(Open());
  db_.reset();
  EXPECT_THAT(ReadFile(Path("db/LOG")), HasSubstr("] barelog: "));
}

TEST_F(Database, UnchangedProgramsRunWithThePlugInPreloaded) {
  const auto run = [&](std::vector<std::string> command) {
    command.insert(command.begin(), {"env", "LD_PRELOAD=" BUILD "/libbarelog_rocksdb.so"});
    command.push_back("--fs_uri=id=barelog://" + Path("store") + ";max_size=1G");
    command.push_back("--db=" + Path("db"));
    std::string output;
    EXPECT_EQ(Child(command).Finish(&output), 0) << output;
    return output;
  };
  run({"db_bench", "--benchmarks=fillseq", "--num=300", "--sync=1"});
  run({"ldb", "put", "espresso", "one"});
  EXPECT_EQ(run({"ldb", "get", "espresso"}), "one\n");
  EXPECT_THAT(run({"ldb", "dump", "--count_only"}), HasSubstr("Keys in range: 301"));
  EXPECT_THAT(ReadFile(Path("store")), HasSubstr("espresso"));
}

}  // namespace
