// A store that is full, damaged or failing.

#include <fstream>

#include "fixture.h"

namespace {

using Severity = rocksdb::Status::Severity;

// A full store, and a database that has met that.
class Full : public Database, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    Use("store", "max_size=16M;wal_size=1M");
    ASSERT_OK(Open());
    // RocksDB syncs old WALs before a flush only if there are several column families.
    rocksdb::ColumnFamilyHandle* family = nullptr;
    ASSERT_OK(db_->CreateColumnFamily({}, "second", &family));
    ASSERT_OK(db_->DestroyColumnFamilyHandle(family));
  }

  rocksdb::Status Fill() {
    rocksdb::Status status;
    while (written_ < 100'000 && (status = Put(written_, written_ + 1, GetParam())).ok()) {
      ++written_;
    }
    return status;
  }

  // Resume is Busy while RocksDB's own attempt at it lasts.
  bool Resumes() {
    return Eventually([&] { return db_->Resume().ok() && Put(written_, written_ + 1).ok(); });
  }

  uint64_t CountAfterReopening() {
    const rocksdb::Options options = OptionsFrom("");
    std::vector<rocksdb::ColumnFamilyHandle*> families;
    const rocksdb::Status status = OpenInto(db_, [&](auto* db) {
      return rocksdb::DB::Open(options, Path("db"), {{"default", options}, {"second", options}},
                               &families, db);
    });
    EXPECT_EQ(status.ToString(), "OK");
    for (rocksdb::ColumnFamilyHandle* family : families) {
      EXPECT_TRUE(db_->DestroyColumnFamilyHandle(family).ok());
    }
    return status.ok() ? Count() : 0;
  }

  uint64_t written_ = 0;
};

TEST_P(Full, ResumesAfterItIsGivenRoom) {
  // The WALs stay, so only room helps.
  ASSERT_OK(db_->DisableFileDeletions());
  ASSERT_TRUE(Fill().IsNoSpace());
  ASSERT_OK(barelog::GrowStore(*file_system_, 0));
  ASSERT_TRUE(Resumes());
  ASSERT_OK(Put(written_, written_ + 10'000));
  EXPECT_EQ(CountAfterReopening(), written_ + 10'000);
}

TEST_P(Full, ResumesByAFlushThatFreesTheWal) {
  ASSERT_TRUE(Fill().IsNoSpace());
  ASSERT_TRUE(Resumes());
  ASSERT_OK(Put(written_, written_ + 400, true));
  EXPECT_EQ(CountAfterReopening(), written_ + 400);
}

INSTANTIATE_TEST_SUITE_P(Sync, Full, testing::Bool());

TEST_F(Database, StoreWithNoRoomAtAllTakesNewWalsAndKeepsTheirTails) {
  Use("store", "max_size=8M;wal_size=1M");
  const rocksdb::EnvOptions wal = env_->OptimizeForLogWrite({}, {});
  std::vector<std::unique_ptr<rocksdb::WritableFile>> files;
  std::string path;
  const auto add = [&] {
    path = Path(std::to_string(files.size() + 1) + ".log");
    return env_->NewWritableFile(path, &files.emplace_back(), wal);
  };
  ASSERT_OK(add());
  while (files[0]->Append(std::string(4096, 'x')).ok()) {
    ASSERT_OK(files[0]->Sync());
  }
  // The watermark is written once the partition is made.
  do {
    ASSERT_LT(files.size(), 900);
    ASSERT_OK(add());
    files.back()->Append(std::string(3000, 'y')).PermitUncheckedError();
    ASSERT_OK(files.back()->Close());
  } while (ReadFile(path).find_first_not_of('\0', 4096) < kStubSize);
  std::string bytes;
  ASSERT_OK(rocksdb::ReadFileToString(env_.get(), path, &bytes));
  EXPECT_EQ(bytes, std::string(3000, 'y'));

  ASSERT_OK(barelog::GrowStore(*file_system_, 0));
  ASSERT_OK(env_->ReopenWritableFile(path, &files.back(), wal));
  ASSERT_OK(files.back()->Append("z"));
  ASSERT_OK(files.back()->Close());
  EXPECT_EQ(std::filesystem::file_size(path), kStubSize);
  ASSERT_OK(rocksdb::ReadFileToString(env_.get(), path, &bytes));
  EXPECT_EQ(bytes, std::string(3000, 'y') + "z");
}

// The store has lost the record that holds key 1,000 of 3,000.
class Damaged : public Database {
 protected:
  void SetUp() override {
    ASSERT_OK(Open());
    ASSERT_OK(Put(0, 3000));
    db_.reset();
    const std::string store = ReadFile(Path("store"));
    ASSERT_NE(store.find("value-1000:"), std::string::npos);
    Overwrite(Path("store"), store.find("value-1000:"), "rot");
  }

  bool Has(uint64_t number) const {
    std::string value;
    return db_->Get({}, KeyOf(number), &value).ok() && value == ValueOf(number);
  }
};

TEST_F(Damaged, FailsTheOpenInEveryMode) {
  for (const char* options :
       {"", "wal_recovery_mode=kTolerateCorruptedTailRecords",
        "wal_recovery_mode=kSkipAnyCorruptedRecords", "paranoid_checks=false"}) {
    EXPECT_ERROR(Open(options), "lose_damaged_writes=true") << options;
  }
}

TEST_F(Damaged, IsLeftToTheRecoveryModeOnRequest) {
  Use("store", "lose_damaged_writes=true");
  EXPECT_TRUE(OpenReadOnly("wal_recovery_mode=kAbsoluteConsistency").IsCorruption());
  ASSERT_OK(OpenReadOnly("wal_recovery_mode=kPointInTimeRecovery"));
  EXPECT_TRUE(Has(100) && !Has(1000) && !Has(2999));
  ASSERT_OK(Open("wal_recovery_mode=kSkipAnyCorruptedRecords"));
  EXPECT_TRUE(Has(100) && !Has(1000) && Has(2999));
}

TEST_F(Database, RunningDatabaseFlushesItsWayPastDamage) {
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 3000));
  ASSERT_OK(db_->SyncWAL());
  Overwrite(Path("store"), ReadFile(Path("store")).find("value-1000:"), "rot");
  std::string bytes;
  EXPECT_ERROR(rocksdb::ReadFileToString(env_.get(), Wals().back(), &bytes), "lose_damaged_writes");
  ASSERT_OK(db_->Flush({}));
  ASSERT_OK(Open());
  EXPECT_EQ(Count(), 3000);
}

// A store on a block device that fails on request. These tests need root.
class Rig : public Database {
 protected:
  void SetUp() override {
    std::ofstream(Path("image")).close();
    std::filesystem::resize_file(Path("image"), 64 << 20);
    disk_ = std::make_unique<Child>(
        std::vector<std::string>{SOURCE "/../../tools/rigs/faulty-disk", Path("image")});
    const std::string device = disk_->Line();
    ASSERT_THAT(device, testing::StartsWith("/dev/loop"));
    std::filesystem::create_symlink(device, Path("disk"));
    Use("disk", "wal_size=1M");
  }

  void TearDown() override {
    Use("");
    std::string output;
    EXPECT_EQ(disk_->Finish(&output), 0) << output;
  }

  std::unique_ptr<Child> disk_;
};

TEST_F(Rig, UnknownOutcomeStopsTheDatabaseUntilItIsReopened) {
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 10, true));
  ASSERT_EQ(disk_->Ask("fail flush lasting"), "ok");
  EXPECT_TRUE(Put(10, 11, true).IsIOError());
  ASSERT_EQ(disk_->Ask("heal"), "ok");
  EXPECT_EQ(db_->Resume().severity(), Severity::kFatalError);
  EXPECT_FALSE(Put(10, 11).ok());
  ASSERT_OK(Open());
  EXPECT_GE(Count(), 10);
  ASSERT_OK(Put(10, 20, true));
}

TEST_F(Rig, ReadThatFailsOnceStopsARecoveryThatWouldIgnoreIt) {
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 3000));
  db_.reset();
  const size_t place = ReadFile(Path("image")).find("value-1000:");
  ASSERT_EQ(disk_->Ask("fail read once " + std::to_string(place)), "ok");
  // Either the store's own retry has the bytes, or the open fails.
  if (!Open("paranoid_checks=false").ok()) {
    ASSERT_OK(Open("paranoid_checks=false"));
  }
  EXPECT_EQ(Count(), 3000);
}

TEST_F(Rig, RecordThatWasNotStoredIsRetryableAndIsWrittenAgain) {
  std::unique_ptr<rocksdb::FSWritableFile> file;
  const std::string path = Path("000001.log");
  ASSERT_OK(file_system_->NewWritableFile(path, file_system_->OptimizeForLogWrite({}, {}), &file,
                                          nullptr));
  std::string all;
  const auto append = [&](char byte) {
    all.append(200'000, byte);
    const rocksdb::IOStatus status = file->Append(std::string(200'000, byte), {}, nullptr);
    return status.ok() ? file->Sync({}, nullptr) : status;
  };
  rocksdb::IOStatus status = append('a');
  for (char byte = 'b'; status.ok() && byte < 'z'; ++byte) {
    // As a rule, a body goes behind the last one.
    const size_t last = ReadFile(Path("image")).rfind(all.substr(all.size() - 100));
    ASSERT_EQ(disk_->Ask("fail write once " + std::to_string(last + 100'000)), "ok");
    status = append(byte);
  }
  EXPECT_TRUE(status.IsIOError() && status.GetRetryable()) << status.ToString();
  ASSERT_OK(append('z'));
  ASSERT_OK(file->Close({}, nullptr));
  std::string bytes;
  ASSERT_OK(rocksdb::ReadFileToString(env_.get(), path, &bytes));
  EXPECT_TRUE(bytes == all);
}

}  // namespace
