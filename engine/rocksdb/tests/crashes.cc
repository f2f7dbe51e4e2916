// What a killed process has acknowledged is there at the next open.

#include <rocksdb/utilities/transaction_db.h>

#include <array>
#include <sstream>
#include <thread>

#include "fixture.h"

namespace {

class WithOptions : public Database, public testing::WithParamInterface<std::string> {};

TEST_P(WithOptions, SyncedAndUnsyncedWritesOutliveAKill) {
  const std::string options = GetParam() == "wal_dir" ? "wal_dir=" + Path("wals") : GetParam();
  for (uint64_t first = 0; first < 4000; first += 2000) {
    auto host = StartHost(options);
    const auto put = [&](uint64_t from, uint64_t to, const char* sync) {
      return host->Ask("put " + std::to_string(first + from) + " " + std::to_string(first + to) +
                       " " + sync);
    };
    for (const uint64_t from : {0, 10}) {
      ASSERT_EQ(put(from, from + 10, "0"), "OK");
      ASSERT_EQ(host->Ask("flush"), "OK");
    }
    ASSERT_EQ(put(20, 1900, "0"), "OK");
    ASSERT_EQ(put(1900, 1950, "1"), "OK");
    ASSERT_EQ(put(1950, 1990, "0"), "OK");
    ASSERT_EQ(host->Ask("flush-wal"), "OK");
    host.reset();
    ASSERT_OK(Open(options));
    ASSERT_EQ(Count(), first + 1990);
    ASSERT_OK(Put(first + 1990, first + 2000));
    db_.reset();
  }
  ASSERT_OK(Open(options));
  EXPECT_EQ(Count(), 4000);
  db_.reset();
  EXPECT_EQ(Partitions(), Wals(GetParam() == "wal_dir" ? "wals" : "db").size());
}

INSTANTIATE_TEST_SUITE_P(
    Each, WithOptions,
    testing::Values("wal_recovery_mode=kPointInTimeRecovery",
                    "wal_recovery_mode=kAbsoluteConsistency",
                    "wal_recovery_mode=kTolerateCorruptedTailRecords",
                    "wal_recovery_mode=kSkipAnyCorruptedRecords", "wal_dir",
                    "recycle_log_file_num=2;wal_recovery_mode=kSkipAnyCorruptedRecords",
                    "manual_wal_flush=true", "track_and_verify_wals_in_manifest=true",
                    "wal_compression=kZSTD", "avoid_flush_during_recovery=true",
                    "use_fsync=true;wal_bytes_per_sync=65536;strict_bytes_per_sync=true",
                    "two_write_queues=true;log_readahead_size=1048576"));

TEST_F(Database, PreparedTransactionOutlivesAKillAndFlushes) {
  auto host = StartHost();
  ASSERT_EQ(host->Ask("put 0 100 0"), "OK");
  ASSERT_EQ(host->Ask("prepare kept 100"), "OK");
  ASSERT_EQ(host->Ask("flush"), "OK");
  ASSERT_EQ(host->Ask("prepare dropped 101"), "OK");
  host.reset();
  StartHost().reset();

  rocksdb::TransactionDB* db = nullptr;
  ASSERT_OK(rocksdb::TransactionDB::Open(OptionsFrom(""), {}, Path("db"), &db));
  db_.reset(db);
  EXPECT_EQ(Count(), 100);
  const std::unique_ptr<rocksdb::Transaction> kept(db->GetTransactionByName("kept"));
  const std::unique_ptr<rocksdb::Transaction> dropped(db->GetTransactionByName("dropped"));
  ASSERT_TRUE(kept && dropped);
  ASSERT_OK(kept->Commit());
  ASSERT_OK(dropped->Rollback());
  EXPECT_EQ(Count(), 101);
}

TEST_F(Database, TailThatAPowerCutToreEndsAtAWholeWrite) {
  auto host = StartHost();
  ASSERT_EQ(host->Ask("put 0 10 1"), "OK");
  ASSERT_EQ(host->Ask("put 10 20 0"), "OK");
  host.reset();
  const std::string stub = Wals().back();
  Overwrite(stub, ReadFile(stub).find("value-15:"), "stale");
  ASSERT_OK(Open("wal_recovery_mode=kAbsoluteConsistency"));
  EXPECT_EQ(Count(), 15);
}

TEST_F(Database, SyncedWritesNeedNoTail) {
  ASSERT_EQ(StartHost()->Ask("put 0 10 1"), "OK");
  std::filesystem::resize_file(Wals().back(), kStubSize);
  ASSERT_OK(Open());
  EXPECT_EQ(Count(), 10);
}

TEST_F(Database, LaterWalIsNotStoredBeforeTheEndOfAnEarlierOne) {
  ASSERT_OK(Open("max_write_buffer_number=4"));
  ASSERT_OK(db_->PauseBackgroundWork());
  ASSERT_OK(Put(0, 10));
  rocksdb::FlushOptions switch_only;
  switch_only.wait = false;
  switch_only.allow_write_stall = true;
  ASSERT_OK(db_->Flush(switch_only));
  ASSERT_OK(Put(10, 1000));
  ASSERT_TRUE(
      Eventually([&] { return ReadFile(Path("store")).find("value-10:") != std::string::npos; }));
  EXPECT_NE(ReadFile(Path("store")).find("value-9:"), std::string::npos);
  ASSERT_OK(db_->ContinueBackgroundWork());
}

TEST_F(Database, DeletionThatAKillInterruptedIsFinishedAtTheNextOpen) {
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 10, true));
  // The reader keeps the partition, and a copy of the store is what a kill would leave.
  std::unique_ptr<rocksdb::SequentialFile> reader;
  ASSERT_OK(env_->NewSequentialFile(Wals().front(), &reader, {}));
  ASSERT_OK(db_->Flush({}));
  ASSERT_TRUE(Eventually([&] { return Wals().size() == 1; }));
  ASSERT_EQ(Partitions(), 2);
  std::filesystem::copy_file(Path("store"), Path("killed"));
  reader.reset();
  db_.reset();
  std::filesystem::rename(Path("killed"), Path("store"));
  ASSERT_OK(Open());
  db_.reset();
  EXPECT_EQ(Partitions(), Wals().size());
}

class Kills : public Database, public testing::WithParamInterface<std::string> {
 protected:
  void Run(int kills) {
    std::minstd_rand random(kills);
    std::array<uint64_t, 4> counts{};
    for (int kill = 0; kill < kills; ++kill) {
      const std::string checker = BUILD "/checker";
      Child writer({checker, "write", Path("store"), Path("db"), GetParam()});
      // One in eight is killed in its recovery.
      size_t lines = kill % 8 == 7 ? 0 : 1 + random() % 2500;
      if (lines == 0) {
        std::this_thread::sleep_for(std::chrono::milliseconds(random() % 150));
        writer.Kill();
      }
      for (std::string line; !(line = writer.Line()).empty();) {
        size_t thread = 0;
        ASSERT_TRUE(std::istringstream(line) >> thread >> counts.at(thread)) << line;
        if (--lines == 0) {
          writer.Kill();
        }
      }
      std::string output;
      ASSERT_EQ(writer.Finish(&output), -1);
      std::vector<std::string> check = {BUILD "/checker", "check", Path("store"), Path("db")};
      for (const uint64_t count : counts) {
        check.push_back(std::to_string(count));
      }
      ASSERT_EQ(Child(check).Finish(&output), 0) << "after kill " << kill << ": " << output;
    }
    EXPECT_GT(counts[0], 10 * kills);
    std::cout << kills << " kills, " << std::accumulate(counts.begin(), counts.end(), 0UL)
              << " acknowledged writes\n";
  }
};

TEST_P(Kills, LoseNothingAcknowledged) { Run(24); }
TEST_P(Kills, DISABLED_soak_TwoHundredLoseNothingAcknowledged) { Run(200); }

INSTANTIATE_TEST_SUITE_P(Sync, Kills, testing::Values("0", "1"));

}  // namespace
