using System.Security.Cryptography.X509Certificates;
using Barelog.Client;

namespace Barelog.Tests;

/// <summary>
/// Uses every public item, with its type and the names of its parameters. It is compiled and never run: later releases
/// may add to it, and must keep it compiling. `check package` compiles it against the package, where nothing internal shows.
/// </summary>
internal static class PublicApi
{
    public static async Task UseClientAsync(X509Certificate2Collection roots, CancellationToken token)
    {
        var options = new BarelogClientOptions { Token = "", TrustedRoots = roots, Deadline = default, AttemptTimeout = default, ConnectTimeout = default };
        Is<(string?, X509Certificate2Collection?, TimeSpan, TimeSpan, TimeSpan)>(
            (options.Token, options.TrustedRoots, options.Deadline, options.AttemptTimeout, options.ConnectTimeout));
        Is<IAsyncDisposable>(new BarelogClient(roster: ""));
        await using var client = new BarelogClient(roster: "", options: options);
        Is<Partition>(client.GetPartition(name: ""));

        Cluster cluster = client.Cluster.WithDeadline(deadline: TimeSpan.MaxValue);
        Is<Task>(cluster.PingAsync(cancellationToken: token));
        Is<Task<ClusterStatus>>(cluster.GetStatusAsync(cancellationToken: token));
        Is<Task<ClusterOverview>>(cluster.GetOverviewAsync(cancellationToken: token));
        Is<Task<PartitionPage>>(cluster.ListPartitionsAsync(after: null, cancellationToken: token));
        Is<Task<Membership>>(cluster.GetMembersAsync(cancellationToken: token));
        Is<Task<Membership>>(cluster.AddMemberAsync(node: ulong.MaxValue, address: "", cancellationToken: token));
        Is<Task<Membership>>(cluster.RemoveMemberAsync(node: ulong.MaxValue, force: true, cancellationToken: token));
        Is<Task>(cluster.SetDrainingAsync(node: ulong.MaxValue, drains: true, cancellationToken: token));
        Is<Task>(cluster.SetReplicasAsync(replicas: 3, cancellationToken: token));
        Is<Task>(cluster.AdoptVersionAsync(version: 2, cancellationToken: token));
    }

    public static void UsePartition(Partition partition, ReadOnlyMemory<byte> bytes, long offset, CancellationToken token)
    {
        var fetch = new FetchOptions { From = offset, Since = DateTimeOffset.UnixEpoch, Count = offset, MaxBytes = offset, Wait = TimeSpan.Zero };
        var policy = new PartitionPolicy { MaxAge = TimeSpan.Zero, MaxBytes = offset, Compression = Compression.Zstd };
        var timed = new TimedRecord(Time: DateTimeOffset.UnixEpoch, Data: bytes);
        Is<(long?, DateTimeOffset?, long?, long?, TimeSpan)>((fetch.From, fetch.Since, fetch.Count, fetch.MaxBytes, fetch.Wait));
        Is<(TimeSpan?, long?, Compression)>((policy.MaxAge, policy.MaxBytes, policy.Compression));
        Is<(DateTimeOffset, ReadOnlyMemory<byte>)>((timed.Time, timed.Data));
        Is<Compression[]>([Compression.None, Compression.Lz4, Compression.Zstd, Compression.Other]);

        Is<string>(partition.Name);
        Is<Partition>(partition.WithId(id: "").WithDeadline(deadline: TimeSpan.MaxValue));
        Is<Task<long>>(partition.AppendAsync(record: bytes, cancellationToken: token));
        Is<Task<long>>(partition.AppendBatchAsync(records: [bytes], expectedOffset: offset, cancellationToken: token));
        Is<Task>(partition.ImportAsync(offset: offset, records: [timed], cancellationToken: token));
        Is<Task<byte[]?>>(partition.GetRecordAsync(offset: offset, cancellationToken: token));
        Is<Task<FetchResult>>(partition.FetchAsync(options: fetch, cancellationToken: token));
        Is<Task<PartitionInfo>>(partition.GetInfoAsync(cancellationToken: token));
        Is<Task<PartitionDetails>>(partition.GetDetailsAsync(cancellationToken: token));
        Is<Task<PartitionInfo>>(partition.CreateAsync(cancellationToken: token));
        Is<Task<PartitionInfo>>(partition.TrimAsync(before: offset, cancellationToken: token));
        Is<Task>(partition.DeleteAsync(cancellationToken: token));
        Is<Task>(partition.SetPolicyAsync(policy: policy, cancellationToken: token));
        Is<Task<long?>>(partition.GetPositionAsync(consumer: "", cancellationToken: token));
        Is<Task<IReadOnlyDictionary<string, long>>>(partition.GetPositionsAsync(cancellationToken: token));
        Is<Task>(partition.SetPositionAsync(consumer: "", offset: offset, cancellationToken: token));
        Is<Task>(partition.CompareAndSetPositionAsync(consumer: "", expected: null, offset: offset, cancellationToken: token));
        Is<Task>(partition.RemovePositionAsync(consumer: "", cancellationToken: token));
    }

    public static async Task UseStreamsAsync(Partition partition, ReadOnlyMemory<byte> bytes, CancellationToken token)
    {
        var (producing, consuming) = (new ProducerOptions { BufferBytes = long.MaxValue }, new ConsumerOptions { Name = "", Start = StartAt.First });
        Is<(long, string?, StartAt)>((producing.BufferBytes, consuming.Name, consuming.Start));
        Is<StartAt[]>([StartAt.End, StartAt.Offset(offset: long.MaxValue), StartAt.Time(time: DateTimeOffset.UnixEpoch)]);

        await using Producer producer = partition.CreateProducer(options: producing);
        Receipt receipt = await producer.SendAsync(record: bytes, cancellationToken: token);
        Is<(bool, long)>((receipt.IsCompleted, await receipt.GetOffsetAsync(cancellationToken: token)));
        Is<Task>(producer.FlushAsync(cancellationToken: token));

        await using Consumer consumer = await partition.CreateConsumerAsync(options: consuming, cancellationToken: token);
        StoredRecord record = await consumer.ReadAsync(cancellationToken: token);
        Is<(long, DateTimeOffset, ReadOnlyMemory<byte>)>((record.Offset, record.Time, record.Data));
        Is<StoredRecord>(new(Offset: consumer.Position, Time: record.Time, Data: bytes));
        Is<IReadOnlyList<StoredRecord>>(await consumer.ReadBatchAsync(cancellationToken: token));
        Is<IAsyncEnumerable<StoredRecord>>(consumer.ReadAllAsync(cancellationToken: token));
        Is<Task>(consumer.CommitAsync(cancellationToken: token));
    }

    public static void UseReports(FetchResult range, PartitionDetails details, PartitionPage page, ClusterStatus status, Membership members)
    {
        PartitionInfo info = status.Partitions[0];
        ListedPartition listed = page.Partitions[0];
        Member member = members.Members[0];
        Is<(IReadOnlyList<StoredRecord>, long, long)>((range.Records, range.NextOffset, range.EndOffset));
        Is<(string, ulong?, long, long)>((info.Name, info.Primary, info.FirstOffset, info.NextOffset));
        Is<(string, long, long, PartitionPolicy, IReadOnlyDictionary<string, long>)>(
            (details.Id, details.FirstOffset, details.NextOffset, details.Policy, details.Positions));
        Is<(string?, string, string)>((page.Next, listed.Name, listed.Id));
        Is<(ulong, ulong?, string, int)>((status.Node, status.MetadataPrimary, status.Backend, status.FormatVersion));
        Is<(bool, ulong, string, string?)>((members.Settled, member.Node, member.Address, member.StoreId));
    }

    public static void UseOverview(ClusterOverview all)
    {
        NodeOverview node = all.Nodes[0];
        UnderReplicatedPartition lacking = all.UnderReplicated[0];
        ReplicaMove move = all.Moves[0];
        Is<(int?, long, ulong?, bool, bool, long)>((all.Replicas, all.Partitions, all.MetadataPrimary, all.CanStopOne, all.Settled, all.PlannedMoves));
        Is<IReadOnlyList<string>[]>([all.Unavailable, all.Warnings]);
        Is<(ulong, string, string?, string, string, bool)>((node.Node, node.Address, node.Zone, node.State, node.Duty, node.VotesOnMetadata));
        Is<(long, long, long?, long?, bool)>((node.Replicas, node.Primaries, node.UsedBytes, node.RoomBytes, node.CanStop));
        Is<(string, IReadOnlyList<ulong>, int)>((lacking.Name, lacking.InSync, lacking.Wanted));
        Is<(string, IReadOnlyList<ulong>, IReadOnlyList<ulong>, int)>((move.Name, move.From, move.To, move.Percent));
    }

    public static void UseErrors(BarelogException error, WriteCanceledException canceled)
    {
        Is<(Exception, BarelogErrorKind, bool)>((error, error.Kind, error.IsOutcomeUnknown));
        Is<long?[]>([error.NextOffset, error.FirstOffset, error.Position, error.LostUntil]);
        Is<(OperationCanceledException, bool)>((canceled, canceled.IsOutcomeUnknown));
        Is<BarelogErrorKind[]>(
        [
            BarelogErrorKind.Other,
            BarelogErrorKind.Invalid,
            BarelogErrorKind.Unreachable,
            BarelogErrorKind.Unavailable,
            BarelogErrorKind.Busy,
            BarelogErrorKind.NoAnswer,
            BarelogErrorKind.SessionGone,
            BarelogErrorKind.WrongOffset,
            BarelogErrorKind.WrongPosition,
            BarelogErrorKind.WrongPartition,
            BarelogErrorKind.OutOfRange,
            BarelogErrorKind.Trimmed,
            BarelogErrorKind.NoPartition,
            BarelogErrorKind.NoRecord,
            BarelogErrorKind.NoPosition,
            BarelogErrorKind.Conflict,
            BarelogErrorKind.Full,
            BarelogErrorKind.TooLarge,
            BarelogErrorKind.Damaged,
            BarelogErrorKind.Unauthorized,
            BarelogErrorKind.Tls,
            BarelogErrorKind.Protocol,
            BarelogErrorKind.Closed,
        ]);
    }

    private static void Is<T>(T value) => GC.KeepAlive(value);
}
